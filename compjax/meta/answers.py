"""What a meta seed's scores show, in words: examples, errors, attention and every prediction."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax import host_progress
from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import END, Pair, Words
from compjax.datasets.text.tokenization import Detokenizer
from compjax.interface.job import Findings
from compjax.meta.data.sources import Sources
from compjax.meta.learners.spec import Arrays
from compjax.scoring import metrics, test_sets
from compjax.scoring.answers import Answer, marker
from compjax.scoring.metrics import Metric

NO_CASE = "(none)"
_ERRORS = 8  # the kinds of error that a result keeps for each seed


class Texts(NamedTuple):
    """What turns a seed's token ids back into the user's text."""

    vocabularies: tuple[Words, Words]  # of commands and of targets, with the test's unknown words
    read: Sources
    order: np.ndarray  # the experiment's test line `i` is the file's line `order[i]`
    metric: str

    def row(self, line: int, predicted: np.ndarray) -> dict[str, str]:
        """Returns a test line as it was written, and its prediction."""
        command, target = self.read.written["test"].pairs[self.order[line]]
        (tokens,) = pairs.to_sequences(predicted[None], self.vocabularies[1])
        prediction = self.read.detokenizer(tokens)
        return {"input": " ".join(command), "target": " ".join(target), "prediction": prediction}


def content_ids(lines: Iterable[Pair]) -> list[str]:
    """Returns each pair's content id."""
    return [test_sets.content_id(*map(" ".join, pair)) for pair in lines]


def describe(
    texts: Texts,
    illustrate: Callable[[list[str], Any], Arrays],
    quotes: bool,
    batches: Sequence[Any],
) -> Findings:
    """Returns examples, errors and illustrations. Unless it `quotes`, they show no test line."""
    (items,), (words, tokens) = batches, texts.vocabularies
    examples = list(map(texts.row, items["line"], items["prediction"])) if quotes else []
    for example, right in zip(examples, items["right"], strict=False):
        if right != (example["prediction"] == example["target"]):
            example["verdict"] = "equivalent" if right else "wrong"

    def name(token: int) -> str | None:
        return None if token == END else tokens[token - 1]

    wrong = Counter((a, b) for a, b in items["difference"][~items["right"]].tolist())
    errors = [
        {"expected": name(a), "predicted": name(b), "count": count}
        for (a, b), count in wrong.most_common(_ERRORS)
    ]
    illustrations = {}
    if items["attention"] is not None and quotes:
        commands, targets = (side[0] for side in items["support"])
        asked = pairs.decode(items["input"][0], words).split()
        illustrations = {
            "command": np.array(asked),
            "attention": items["attention"][0, : len(asked) + 1],
            "support_commands": np.array([pairs.decode(row, words) for row in commands]),
            "support_targets": np.array([pairs.decode(row, tokens) for row in targets]),
        }
    if examples:
        illustrations |= illustrate([example["input"] for example in examples], items)
    return Findings(examples, errors, illustrations, {})


def answers(texts: Texts, batches: Sequence[Any]) -> Iterator[Answer]:
    """Yields the scored test lines with their predictions, in the file's order."""
    (scored,), (written, cases) = batches, texts.read.written["test"]
    places, ids = texts.order[scored["line"]], test_sets.numbered(content_ids(written))
    mark = marker(texts.metric, texts.read.detokenizer.tokenizer.ignores)
    for row in np.argsort(places).tolist():
        place, right = places[row], bool(scored["right"][row])
        shown = texts.row(scored["line"][row], scored["prediction"][row])
        case = {"case": cases[place] or NO_CASE} if cases else {}
        command, target = texts.read.test[place]
        groups = case | {"length": len(command), "target_length": len(target)}
        yield Answer(
            {"id": ids[place], **shown, "correct": right, **case},
            [(kind, group, right) for kind, group in groups.items()],
            mark(shown["prediction"], shown["target"], right),
        )


@dataclasses.dataclass(frozen=True)
class TextJudge:
    """Writes predicted and expected token ids as text, and applies a metric on the host."""

    metric: Metric
    vocabulary: Words
    detokenizer: Detokenizer

    def __call__(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns whether each row is right. An answer that does not end is wrong."""
        host_progress.report("applying the metric")
        answers, expected = (
            map(self.detokenizer, pairs.to_sequences(rows, self.vocabulary))
            for rows in (predicted, targets)
        )
        right = [
            metrics.verdict(self.metric, *each) for each in zip(answers, expected, strict=True)
        ]
        return np.array(right, bool) & (predicted[:, -1] == END)
