"""One self-contained HTML page from stored runs, with its tables and figures as files too."""

import base64
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from compjax import methods
from compjax.errors import InputError
from compjax.report import charts, drawing, summaries
from compjax.report.drawing import Picture
from compjax.report.runs import Run
from compjax.report.tables import Table
from compjax.runner.files import atomic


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
    """Writes the page, and returns the folder beside it that holds the files."""
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {path}.")
    folder = path.with_name(f"{path.stem}-files")

    def tables(prefix: str, found: Iterable[Table]) -> list[Table]:
        kept = list(found)
        for table in kept:
            store(folder / f"{prefix}{table.name}.md", table.markdown())
            store(folder / f"{prefix}{table.name}.csv", table.csv())
            store(folder / f"{prefix}{table.name}.tex", table.latex())
        return kept

    def pictures(prefix: str, *found: Iterable[Picture]) -> list[tuple[str, bytes]]:
        kept = []
        for picture in itertools.chain(*found):
            kept.append((picture.caption, picture.saved("png")))
            store(folder / f"{prefix}{picture.name}.png", kept[-1][1])
            store(folder / f"{prefix}{picture.name}.pdf", picture.saved("pdf"))
        return kept

    by_method = {
        method: own
        for method in methods.every()
        if (own := [r for r in runs if r.method is method])
    }

    def section(prefix: str, run: Run) -> dict[str, Any]:
        drawn = run.method.run_figures(run, by_method[run.method])
        return {
            "run": run,
            "pictures": pictures(prefix, charts.learning_curves(run), drawn),
            "tables": tables(prefix, [*summaries.details(run), *run.method.run_tables(run)]),
        }

    scored = [run for run in runs if "test_accuracy" in run.result["metrics"]]
    with drawing.style():
        page = render(
            "report.html",
            tables=tables("", (t for method, own in by_method.items() for t in method.tables(own))),
            pictures=pictures(
                "",
                [charts.accuracies(scored)] if scored else [],
                *(method.figures(own) for method, own in by_method.items()),
            ),
            seeds=tables("", [summaries.seeds(runs)]),
            sections=[section(f"run-{n}-", run) for n, run in enumerate(runs, start=1)],
        )
    store(path, page)
    return folder
