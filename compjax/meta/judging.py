"""Judging a learner's answers as text, by any metric."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from compjax import host_work
from compjax.datasets import pairs
from compjax.datasets.pairs import END, Words
from compjax.datasets.tokenization import Detokenizer
from compjax.scoring import metrics
from compjax.scoring.metrics import Metric
from compjax.scoring.test_sets import BY_TOKENIZATION

EMPTY = "empty_answers"
_ACCEPTED = "wrong_but_accepted_by_"
_JOINED = re.compile(r"\bAND\b|;")
# For each lenient metric, what a target must hold for that metric to be worth asking.
_LENIENT = {"recogs": _JOINED, "slog": _JOINED, "conjuncts": re.compile(r"(?i)\band\b|[;&^∧({]")}


@dataclasses.dataclass(frozen=True)
class TextJudge:
    """Writes predicted and expected token ids as text, and applies a metric on the host."""

    metric: Metric
    vocabulary: Words
    detokenizer: Detokenizer

    def __call__(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns whether each row is right. An answer that does not end is wrong."""
        host_work.report("applying the metric")
        answers, expected = (
            map(self.detokenizer, pairs.to_sequences(rows, self.vocabulary))
            for rows in (predicted, targets)
        )
        right = [
            metrics.verdict(self.metric, *each) for each in zip(answers, expected, strict=True)
        ]
        return np.array(right, bool) & (predicted[:, -1] == END)


def marker(metric: str, ignores: Sequence[str]) -> Callable[[str, str, bool], dict[str, bool]]:
    """Returns a function from a prediction, its target and its verdict to the answer's marks."""
    own = metrics.find(metric)

    def marks(prediction: str, target: str, is_right: bool) -> dict[str, bool]:
        found = {EMPTY: not prediction}
        if ignores:
            found[BY_TOKENIZATION] = is_right and not own(prediction, target)
        for name, notation in _LENIENT.items():
            if name != metric and notation.search(target):
                found[_ACCEPTED + name] = not is_right and metrics.METRICS[name](prediction, target)
        return found

    return marks


def remarks(ignores: Sequence[str], counts: Mapping[str, list[int]]) -> Iterator[str]:
    """Words the counts of marks as notes, with one number for each seed."""
    for name, per_seed in counts.items():
        if not any(per_seed):
            continue
        numbers = ", ".join(f"{count:,}" for count in per_seed)
        if name == EMPTY:
            yield f"Test answers that were given up or left empty, and count as wrong: {numbers}."
        elif name == BY_TOKENIZATION:
            what = " and ".join(ignores)
            yield f"Test answers that are right only when ignoring {what}: {numbers}."
        elif name.startswith(_ACCEPTED):
            other = name.removeprefix(_ACCEPTED)
            yield f"Wrong test answers that --metric {other} would accept: {numbers}."
