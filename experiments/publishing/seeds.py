"""The appendix, which lists the test accuracy of every seed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cells import Cell
from studies import STUDIES

from publishing import benchmarks, caveats
from publishing.columns import filled, finished, read, study, without
from publishing.meta import distinct_rows

Row = tuple[str, Mapping[int, float | None], str]
"""A name, the accuracy of each seed, and a note."""

# For each study, its title in the appendix and the section that discusses it.
_SECTIONS = {
    "align": ("`align` on the meta paper's rows", "our-results.md#align-and-fit"),
    "fit": ("`fit` on the meta paper's rows", "our-results.md#align-and-fit"),
    "longer": ("`align` with longer training", "our-results.md#align-and-fit"),
    "controls": ("Controls for the meta learners", "our-results.md#controls"),
    "languages": ("Invented languages", "our-results.md#other-languages"),
    "splits": ("SCAN's other splits", "our-results.md#other-splits"),
    "baselines": ("The baselines", "our-results.md#grammar-and-the-baselines"),
    "baseline-checks": ("Checks of the baselines", "our-results.md#grammar-and-the-baselines"),
    "geca-settings": ("GECA with other settings", "baselines.md#geca-on-mcd-1"),
    "rare-words": ("The Transformer with other defaults", "baselines.md#rare-words"),
    "grammar": ("The grammar learner", "our-results.md#grammar-and-the-baselines"),
    "grammar-ablations": ("Ablations of `grammar`", "our-results.md#ablations-of-grammar"),
    "pretrained": ("T5, alone and with a grammar", "pretrained.md#results"),
    "several-tasks": ("Rows D and G with four tasks per step", "differences.md#row-g"),
    "hold-out": (
        "The meta rows when training excludes only the identity permutation",
        "differences.md#row-h",
    ),
    "one-task": ("Rows I and 5 with one task per step", "differences.md#rows-i-and-6"),
    "larger-model": ("Row I with a larger model", "differences.md#rows-i-and-6"),
    "distinct-lines": ("Row I on the distinct training lines", "differences.md#rows-i-and-6"),
    "unfitted": ("Rows 5 and K with short training", "differences.md#row-5"),
    "every-word": ("Row J with longer training", "differences.md#row-j"),
    "ablations": ("Lake's ablations", "differences.md#lakes-ablations"),
    "lakes-pool": ("Lake's ablations on all of SCAN", "differences.md#lakes-ablations"),
    "colored-mixed": ("Two ablations on `colored`", "results.md#table-1"),
    "readings": ("Interpretations of L2", "differences.md#the-interpretations-of-l2"),
    "noise": ("`no-noise` without the hidden penalty", "differences.md#no-noise"),
    "recombine": ("`best`, `recombine` and `ceiling`", "our-results.md#best-and-recombine"),
    "beyond-sums": (
        "Transfer on data whose components do not simply add up",
        "our-results.md#parts-that-do-not-add-up",
    ),
    "elsewhere": ("`best` on other data", "our-results.md#other-data"),
    "recombine-ablations": ("Ablations of `recombine`", "our-results.md#ablations-of-recombine"),
    "pose-extractor": ("`PoseExtractor` on dSprites", "our-results.md#parts-that-do-not-add-up"),
    "real-data": ("Real pictures and recordings", "ridge.md#results"),
    "ridge-ablations": ("Ablations of `ridge`", "ridge.md#ablation"),
    "synthetic-probes": ("Probes on synthetic data", "ridge.md#where-recombination-is-better"),
}
_ROWS_LINK = "results.md#tables-2-and-3"


def _section(title: str, link: str, commands: Iterable[str], rows: Sequence[Row]) -> str:
    """Returns a heading and a table of the rows that have several seeds, if any do."""
    rows = [row for row in rows if len(row[1]) > 1]
    seeds = sorted({seed for _, values, _ in rows for seed in values})

    def text(values: Mapping[int, float | None], seed: int) -> str:
        value = values.get(seed)
        return f"{value:.1f}" if value is not None else "diverged" if seed in values else ""

    lines = [[name, *(text(values, seed) for seed in seeds), note] for name, values, note in rows]
    made_by = " and ".join(f"`python experiments/{command}`" for command in commands)
    table = filled(["Run", *(f"Seed {seed}" for seed in seeds), "Note"], lines)
    return f"## {title}\n\nTo make [these results]({link}), run {made_by}.\n\n{table}" * bool(rows)


def _of_cells(cells: Iterable[Cell]) -> list[Row]:
    return [
        (
            run.name,
            dict(
                zip(
                    run.result["seeds"],
                    run.result["metrics"]["test_accuracy"]["per_seed"],
                    strict=True,
                )
            ),
            caveats.labels([run]),
        )
        for run in finished(cells)
    ]


def _before_search(table1: Iterable[Cell]) -> list[Row]:
    return [
        (
            f"{run.name}, before the search",
            dict(zip(run.result["seeds"], share["per_seed"], strict=True)),
            caveats.labels([run]),
        )
        for run in finished(cell for cell in table1 if cell.title.endswith("proposed"))
        if (share := run.share("test_accuracy_before_search"))
    ]


def _grammar_cases() -> list[Row]:
    return [
        (
            f"{run.config['dataset']}, {name.split(':')[0]}",
            dict(zip(run.result["seeds"], values, strict=True)),
            caveats.labels([run]),
        )
        for run in finished(study("grammar"))
        for name, values in benchmarks.by_case(run).items()
    ]


def _shown_alone() -> list[Row]:
    queries = {"with the verb": "queries with `walk`", "without it": "queries without `walk`"}
    supports = {
        "as in training": "usual support",
        "only alone": "support with `walk` only by itself",
    }
    return [
        (f"{queries[kind]}, {supports[shown]}", dict(enumerate(values)), "")
        for kind, each in read("shown-alone.json")["accuracy"].items()
        for shown, values in each.items()
    ]


def _sections(
    quick: Sequence[Cell], paper: Sequence[Cell], table1: Sequence[Cell]
) -> Iterator[str]:
    scripts = ["meta_table2.py", "meta_table3.py"]
    yield _section("The meta paper's rows", _ROWS_LINK, scripts, _of_cells(distinct_rows(quick)))
    yield _section(
        "The meta paper's rows, with a model of the paper's size",
        "results.md#at-the-papers-size",
        [f"{script} --preset paper" for script in scripts],
        _of_cells(distinct_rows(paper)),
    )
    rows = _of_cells(table1) + _before_search(table1)
    yield _section(
        "The transfer paper's table 1", "results.md#table-1", ["transfer_table1.py"], rows
    )

    shown = [*quick, *paper, *table1]
    assert _SECTIONS.keys() == STUDIES.keys(), "Every study needs a section in the appendix."
    for name, (title, link) in _SECTIONS.items():
        cells = without(study(name), shown)
        shown += cells
        cells = distinct_rows(cells) if name in ("align", "fit") else cells
        yield _section(title, link, [f"study.py {name}"], _of_cells(cells))
        if name == "grammar":
            link = "our-results.md#accuracy-by-case"
            yield _section(f"{title}, by case", link, [f"study.py {name}"], _grammar_cases())
        if name == "one-task":
            title = "Row I when the support shows a verb only by itself"
            yield _section(title, link, ["study.py shown-alone"], _shown_alone())


def appendix(quick: Sequence[Cell], paper: Sequence[Cell], table1: Sequence[Cell]) -> str:
    """Returns all sections, given the cells that repeat the papers' own tables."""
    return "\n\n".join(filter(None, _sections(quick, paper, table1)))
