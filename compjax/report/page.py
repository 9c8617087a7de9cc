"""Writes a self-contained HTML page about stored runs, and its tables and figures as files."""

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
_TITLE = b"<title>compjax report</title>"  # This marks a file that a new report may replace.
_LONGEST_STEM = 60  # At up to four bytes a character, this fits a file name of 255 bytes.
# Reading a damaged result can raise any of these errors.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_log = logging.getLogger(__name__)


def render(template: str, package: str | None = None, **values: Any) -> str:
    """Renders a template from the `templates` folder of `package` or of ours, escaping values."""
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
    """Writes a file atomically."""
    with atomic(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


class _Files:
    """Collects a report's tables and figures as files, and gives each a unique name."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}

    def _new_stem(self, name: str, suffix: str) -> str:
        """Turns a name into a file name's stem that suits any file system and is not yet taken."""
        base = re.sub(r"[\W_]+", "-", name.casefold()).strip("-")
        if len(base) > _LONGEST_STEM:
            # The start names the run and the end names the content, so the middle is dropped.
            half = _LONGEST_STEM // 2
            base = f"{base[: half - 1].rsplit('-', 1)[0]}-{base[-half:].split('-', 1)[-1]}"
        stems = itertools.chain([base], (f"{base}-{n}" for n in itertools.count(2)))
        return next(stem for stem in stems if f"{stem}.{suffix}" not in self.contents)

    def add_tables(self, tables: Iterable[Table], prefix: str = "") -> list[tuple[str, Table]]:
        """Adds tables as Markdown, CSV and LaTeX, and returns each with the stem of its files."""
        added = []
        for table in tables:
            stem = self._new_stem(prefix + table.name, "csv")
            texts = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
            self.contents |= {f"{stem}.{k}": x.encode(errors="replace") for k, x in texts.items()}
            added.append((stem, table))
        return added

    def add_pictures(
        self, pictures: Iterable[Picture], prefix: str = ""
    ) -> list[tuple[str, bytes]]:
        """Adds figures as PNG and PDF, and returns each figure's caption and PNG."""
        added = []
        for picture in pictures:
            stem = self._new_stem(prefix + picture.name, "png")
            self.contents |= {f"{stem}.{kind}": picture.saved(kind) for kind in ("png", "pdf")}
            added.append((picture.caption, self.contents[f"{stem}.png"]))
        return added


def write(runs: Sequence[Run], path: Path) -> Path:
    """Writes the report to `path`, and returns the folder beside it that holds its files.

    It replaces an earlier report, but refuses to overwrite any other file. If a run's files are
    damaged, the page says so, and leaves out what it cannot show.
    """
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {path}.")
    if path.exists() and _TITLE not in path.read_bytes():
        raise InputError(
            f"{path} is not a report of compjax. Move it away, or choose another --out."
        )
    files, faults = _Files(), []

    def attempt(run: Run, subject: str, action: Callable[[], T]) -> T | None:
        """Returns `action()`, or notes a fault and returns None if the run's files are damaged."""
        try:
            return action()
        except _MALFORMED as error:
            faults.append(
                f"{run.folder}: {subject} left out, since its files are damaged ({error})."
            )
            _log.warning("%s", faults[-1])
            return None

    def main_tables(run: Run) -> list[Table]:
        return [summaries.seeds([run]), *summaries.breakdowns([run]), *sections.tables([run])]

    # Each run is first tabulated alone, so that a damaged run cannot break a table of all runs.
    runs = [run for run in runs if attempt(run, "the run is", functools.partial(main_tables, run))]
    if not runs:
        raise InputError(" ".join(faults))
    by_method = {
        name: of_method
        for name in (method.config.method for method in methods.every())
        if (of_method := [run for run in runs if run.method == name])
    }

    def section(run: Run) -> dict[str, Any]:
        prefix = f"{run.name}-"

        def draw() -> list[tuple[str, bytes]]:
            figures = sections.run_figures(run, by_method[run.method])
            return files.add_pictures([*charts.learning_curves(run), *figures], prefix)

        def tabulate() -> list[tuple[str, Table]]:
            return files.add_tables(sections.run_tables(run), prefix)

        return {
            "run": run,
            "pictures": attempt(run, "its figures are", draw) or [],
            "tables": attempt(run, "its examples are", tabulate) or [],
        }

    scored = [run for run in runs if "test_accuracy" in run.result["metrics"]]
    with drawing.style():
        page = render(
            "report.html",
            overview=files.add_tables([summaries.overview(scored)] if scored else []),
            chart=files.add_pictures([charts.accuracies(scored)] if scored else []),
            tables=files.add_tables(itertools.chain(*map(sections.tables, by_method.values()))),
            pictures=files.add_pictures(
                itertools.chain(*map(sections.figures, by_method.values()))
            ),
            breakdowns=files.add_tables(summaries.breakdowns(runs)),
            seeds=files.add_tables([summaries.seeds(runs)]),
            sections=[section(run) for run in runs],
            faults=faults,
        )
    folder = path.with_name(f"{path.stem}-files")
    replace_files(folder, files.contents)
    store(path, page)
    return folder
