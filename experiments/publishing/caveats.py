"""What a reader must know about a figure: that it was not blind, or not on an official form."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from compjax.report.runs import Run
from publishing.columns import Column


class Caveat(NamedTuple):
    """A label for crowded tables, and a sentence for the others."""

    label: str
    sentence: str


NOT_BLIND = "not blind"
_CHANGED_AFTER = ("cogs", "cogs-variable-free", "recogs")


def _of_meta(run: Run) -> Iterator[Caveat]:
    learner, split, dataset = (run.config[name] for name in ("learner", "split", "dataset"))
    files = str(run.config["train"])
    if learner == "grammar" and (split or dataset in _CHANGED_AFTER or "mcd1-noise" in files):
        yield Caveat(NOT_BLIND, "Not blind: we designed `grammar` with scores on these test lines.")
    elif learner == "grammar" and "geoquery" in files:
        yield Caveat(
            "shares questions with development sets",
            "We designed `grammar` on GeoQuery's development sets, which share some questions with "
            "its test sets.",
        )
        if run.config.get("model") and "template" in files:
            yield Caveat(
                "test score of `grammar` + T5 seen",
                "We saw a test score before we chose T5's weight.",
            )
    elif learner == "grammar" and "okapi/document" in files:
        yield Caveat(NOT_BLIND, "Not blind: a low test score here led us to change `grammar`.")
    elif learner == "grammar" and (dataset or "okapi" in files):
        yield Caveat(
            "test score seen",
            "We designed `grammar` on this benchmark's development set, but had seen its test "
            "score before the last changes.",
        )
    elif learner in ("align", "fit") and split:
        yield Caveat(NOT_BLIND, f"Not blind: we designed `{learner}` with SCAN in mind.")
    elif dataset == "cogs" and run.config.get("shared_embeddings"):
        yield Caveat(
            NOT_BLIND,
            "Not blind: we tried shared embeddings after seeing the Transformer's test errors.",
        )
    if dataset and dataset.endswith("variable-free"):
        yield Caveat(
            "variable-free form",
            "The targets are not COGS's official logical forms, but variable-free ones, which the "
            "authors of ReCOGS advise against.",
        )
    if dataset == "recogs":
        yield Caveat("positional variant", "This is the easier, positional variant of ReCOGS.")
    if "all-of-scan" in run.folder.name:
        yield Caveat("not an official split", "Not an official split: it trains on all of SCAN.")


def _of_transfer(run: Run) -> Iterator[Caveat]:
    config = run.config
    if run.result["paper"] and config["alpha"]:
        if config["task"] == "words":
            yield Caveat(NOT_BLIND, "Not blind: test scores influenced our interpretation of L2.")
        elif config["variant"] == "proposed":
            yield Caveat(
                "L2 chosen to match the paper",
                "The paper leaves its losses ambiguous. We chose the interpretation that came "
                "nearest its figures on validation data.",
            )
    uses_ridge = config["variant"] in ("ridge", "best")
    if uses_ridge and Path(config["factors"] or "").stem == "pacs":
        yield Caveat(
            NOT_BLIND, f"Not blind: we changed `{config['variant']}` after seeing its score here."
        )
    if Path(config["factors"] or "").stem == "dsprites":
        yield Caveat("reduced dSprites", "A subset of dSprites, at half its resolution.")


def caveats(run: Run) -> list[Caveat]:
    """Returns the caveats of a run's test accuracy."""
    return list(_of_meta(run) if run.method == "meta" else _of_transfer(run))


def sentences(runs: Iterable[Run]) -> str:
    """Returns the caveats of these runs in full, each once."""
    return " ".join(dict.fromkeys(each.sentence for run in runs for each in caveats(run)))


def labels(runs: Iterable[Run]) -> str:
    """Returns the caveats of these runs in a few words, each once."""
    return "; ".join(dict.fromkeys(each.label for run in runs for each in caveats(run)))


def labelled(title: str, runs: Iterable[Run]) -> str:
    """Returns a column's title, followed by the caveats of the runs in that column."""
    return f"{title} ({text})" if (text := labels(runs)) else title


NOTE = Column("Note", lambda run: sentences([run]))
SHORT_NOTE = Column("Note", lambda run: labels([run]))
