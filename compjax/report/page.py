"""One self-contained HTML page from stored runs, with its tables and figures as files too."""

import base64
import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jinja2

from compjax.errors import InputError
from compjax.output_files import atomic, replace_files
from compjax.report import charts, drawing, sections, summaries
from compjax.report.drawing import Picture
from compjax.report.runs import Run
from compjax.runner import methods
from compjax.tables import Table

T = TypeVar("T")
_TITLE = b"<title>compjax report</title>"
_LONGEST_STEM = 60  # letters, of up to four bytes each
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_log = logging.getLogger(__name__)


def render(template: str, package: str | None = None, **values: Any) -> str:
    """A template from the `templates` of this package, or of another. Every value is escaped."""
    packages = filter(None, [package, __package__])
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in packages])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["png"] = lambda png: (
        "data:image/png;base64," + base64.b64encode(png).decode()
    )
    return environment.get_template(template).render(values)


def store(path: Path, content: str | bytes) -> None:
    with atomic(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def write(runs: Sequence[Run], path: Path) -> Path:
    """Writes the page, and returns the folder beside it that holds the files.

    It replaces an earlier report whole, and nothing else. A run that cannot be shown is named.
    """
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {path}.")
    if path.exists() and _TITLE not in path.read_bytes():
        raise InputError(
            f"{path} is not a report of compjax. Move it away, or choose another --out."
        )
    files: dict[str, bytes] = {}
    faults = []

    def stem(name: str, kind: str) -> str:
        """Fit for any file system, and not yet taken."""
        base = re.sub(r"[\W_]+", "-", name.casefold()).strip("-")
        if len(base) > _LONGEST_STEM:  # it starts with the method, and ends with what it holds
            half = _LONGEST_STEM // 2
            base = f"{base[: half - 1].rsplit('-', 1)[0]}-{base[-half:].split('-', 1)[-1]}"
        stems = itertools.chain([base], (f"{base}-{n}" for n in itertools.count(2)))
        return next(each for each in stems if f"{each}.{kind}" not in files)

    def tables(prefix: str, found: Iterable[Table]) -> list[tuple[str, Table]]:
        kept = []
        for table in found:
            name = stem(prefix + table.name, "csv")
            texts = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
            files.update(
                {f"{name}.{kind}": x.encode(errors="replace") for kind, x in texts.items()}
            )
            kept.append((name, table))
        return kept

    def pictures(prefix: str, *found: Iterable[Picture]) -> list[tuple[str, bytes]]:
        kept = []
        for picture in itertools.chain(*found):
            name = stem(prefix + picture.name, "png")
            files.update({f"{name}.{kind}": picture.saved(kind) for kind in ("png", "pdf")})
            kept.append((picture.caption, files[f"{name}.png"]))
        return kept

    def attempt(run: Run, what: str, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except _MALFORMED as error:
            faults.append(f"{run.folder}: {what} left out, since its files are damaged ({error}).")
            _log.warning("%s", faults[-1])
            return None

    def main_tables(run: Run) -> list[Table]:
        return [summaries.seeds([run]), *summaries.breakdowns([run]), *sections.tables([run])]

    runs = [run for run in runs if attempt(run, "the run is", functools.partial(main_tables, run))]
    if not runs:
        raise InputError(" ".join(faults))
    by_method = {
        method: own
        for method in (each.config.method for each in methods.every())
        if (own := [run for run in runs if run.method == method])
    }

    def section(prefix: str, run: Run) -> dict[str, Any]:
        def draw() -> list[tuple[str, bytes]]:
            own = sections.run_figures(run, by_method[run.method])
            return pictures(prefix, charts.learning_curves(run), own)

        def tabulate() -> list[tuple[str, Table]]:
            return tables(prefix, sections.run_tables(run))

        return {
            "run": run,
            "pictures": attempt(run, "its figures are", draw) or [],
            "tables": attempt(run, "its examples are", tabulate) or [],
        }

    scored = [run for run in runs if "test_accuracy" in run.result["metrics"]]
    with drawing.style():
        page = render(
            "report.html",
            overview=tables("", [summaries.overview(scored)] if scored else []),
            chart=pictures("", [charts.accuracies(scored)] if scored else []),
            tables=tables("", (t for own in by_method.values() for t in sections.tables(own))),
            pictures=pictures("", *map(sections.figures, by_method.values())),
            breakdowns=tables("", summaries.breakdowns(runs)),
            seeds=tables("", [summaries.seeds(runs)]),
            sections=[section(f"{run.name}-", run) for run in runs],
            faults=faults,
        )
    folder = path.with_name(f"{path.stem}-files")
    replace_files(folder, files)
    store(path, page)
    return folder
