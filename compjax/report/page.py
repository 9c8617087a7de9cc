"""One self-contained HTML page from stored runs, with its tables and figures as files too."""

import base64
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from compjax.errors import InputError
from compjax.report import charts, drawing, plates, summaries
from compjax.report.drawing import Picture
from compjax.report.runs import Run
from compjax.report.tables import Table
from compjax.runs.files import atomic


def render(template: str, **values: Any) -> str:
    """Every value is escaped."""
    loader = jinja2.PackageLoader("compjax.report")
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

    def section(prefix: str, run: Run) -> dict[str, Any]:
        drawn = charts.learning_curves(run), charts.search(run, runs)
        return {
            "run": run,
            "pictures": pictures(prefix, *drawn, plates.everything(run.illustrations)),
            "tables": tables(prefix, summaries.details(run)),
        }

    with drawing.style():
        page = render(
            "report.html",
            tables=tables("", summaries.overview(runs)),
            pictures=pictures("", [charts.accuracies(runs)], charts.memory_sweeps(runs)),
            seeds=tables("", [summaries.seeds(runs)]),
            sections=[section(f"run-{n}-", run) for n, run in enumerate(runs, start=1)],
        )
    store(path, page)
    return folder
