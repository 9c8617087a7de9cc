"""Turns a meta seed's predicted ids into text: examples, errors, attention and all its answers."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax import host_progress
from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import END, Words
from compjax.datasets.text.tokenization import Detokenizer
from compjax.interface.job import Findings
from compjax.meta.data.sources import Sources
from compjax.meta.learners.base import ANSWERERS
from compjax.meta.learners.spec import Arrays
from compjax.scoring import metrics, test_sets
from compjax.scoring.answers import NO_CASE, Answer, make_marker
from compjax.scoring.metrics import Metric

_ERRORS = 8  # A result keeps this many of each seed's commonest errors.


class Texts(NamedTuple):
    """Everything that is needed to turn a seed's token ids back into the user's text.

    Attributes:
        vocabularies: The command words and the target tokens, including those that training lacks.
        sources: The run's lines as they were read.
        order: The position in the test file of each of the experiment's test lines.
        metric: The name of the metric.
    """

    vocabularies: tuple[Words, Words]
    sources: Sources
    order: np.ndarray
    metric: str

    def row(self, line: int, predicted: np.ndarray) -> dict[str, str]:
        """Returns a test line as it was written, and its prediction as text."""
        command, target = self.sources.written["test"].pairs[self.order[line]]
        (tokens,) = pairs.to_sequences(predicted[None], self.vocabularies[1])
        prediction = self.sources.detokenizer(tokens)
        return {"input": " ".join(command), "target": " ".join(target), "prediction": prediction}


def describe(
    texts: Texts,
    illustrate: Callable[[list[str], Any], Arrays],
    may_quote: bool,
    batches: Sequence[Any],
) -> Findings:
    """Returns one seed's example predictions, commonest errors and illustrations.

    Args:
        texts: The test set's text.
        illustrate: The function that returns the learner's illustrations for some test commands.
        may_quote: Whether test lines may be shown. If not, only the errors are returned.
        batches: The `Scores.items` of the evaluation's only batch.
    """
    (items,) = batches
    errors = _commonest_errors(items, texts.vocabularies[1])
    if not may_quote:
        return Findings([], errors, {}, {})
    examples = list(map(texts.row, items["line"], items["prediction"]))
    for example, right in zip(examples, items["right"], strict=False):
        # The verdict is shown only where comparing the two texts would suggest the opposite.
        if right != (example["prediction"] == example["target"]):
            example["verdict"] = "equivalent" if right else "wrong"
    illustrations = {} if items["attention"] is None else _attention(items, *texts.vocabularies)
    illustrations |= illustrate([example["input"] for example in examples], items)
    return Findings(examples, errors, illustrations, {})


def _commonest_errors(items: Mapping[str, Any], tokens: Words) -> list[dict[str, Any]]:
    """Counts wrong answers by their first wrong token. None stands for the end of a sequence."""

    def name(token: int) -> str | None:
        if token >= pairs.SPELLED:
            return "(a new word)"
        return None if token == END else tokens[token - 1]

    differences = np.minimum(items["difference"][~items["right"]], pairs.SPELLED)
    counts = Counter(map(tuple, differences.tolist()))
    return [
        {"expected": name(expected), "predicted": name(predicted), "count": count}
        for (expected, predicted), count in counts.most_common(_ERRORS)
    ]


def _attention(items: Mapping[str, Any], words: Words, tokens: Words) -> dict[str, np.ndarray]:
    """Returns the first example's command, its support, and its attention over that support."""
    support_commands, support_targets = (side[0] for side in items["support"])
    command = pairs.decode(items["input"][0], words).split()
    return {
        "command": np.array(command),
        "attention": items["attention"][0, : len(command) + 1],
        "support_commands": np.array([pairs.decode(row, words) for row in support_commands]),
        "support_targets": np.array([pairs.decode(row, tokens) for row in support_targets]),
    }


def answers(texts: Texts, batches: Sequence[Any]) -> Iterator[Answer]:
    """Yields the scored test lines with their predictions, in the test file's order."""
    (scored,) = batches
    written, cases = texts.sources.written["test"]
    positions, ids = texts.order[scored["line"]], test_sets.item_ids(test_sets.pair_ids(written))
    mark = make_marker(texts.metric, texts.sources.detokenizer.tokenizer.ignores)
    sources = scored.get("answered_by")
    for index in np.argsort(positions).tolist():
        position, right = positions[index], bool(scored["right"][index])
        row = texts.row(scored["line"][index], scored["prediction"][index])
        case = {"case": cases[position] or NO_CASE} if cases else {}
        source = {"answered_by": ANSWERERS[sources[index]]} if sources is not None else {}
        command, target = texts.sources.test[position]
        groups = case | {"length": len(command), "target_length": len(target)}
        yield Answer(
            {"id": ids[position], **row, "correct": right, **case, **source},
            [(kind, group, right) for kind, group in groups.items()],
            mark(row["prediction"], row["target"], right),
        )


@dataclasses.dataclass(frozen=True)
class TextMetric:
    """A metric on text, wrapped as a function of token ids. It runs on the host."""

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
