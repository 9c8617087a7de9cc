"""Turns a learner's output into a target, if it copies words or has learned a tree view."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from compjax import host_progress
from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import END, Words
from compjax.meta.notations.base import VIEW_GROWTH, Notation
from compjax.meta.notations.selection import from_json


def copied_words(ids: np.ndarray, vocabulary: Words, command: Words) -> Words:
    """Returns the tokens of one output. An id beyond the vocabulary points into the command."""
    row = [*ids.tolist(), END]
    return pairs.words_of(row[: row.index(END)], vocabulary + command)


def output_ids(answer: Sequence[str], ids: Mapping[str, int], command: Words = ()) -> list[int]:
    """Returns the ids that `copied_words` reads as this answer, given the vocabulary's `ids`."""

    def of_word(word: str) -> list[int]:
        if word in ids:
            return [ids[word]]
        return [len(ids) + 1 + command.index(word)] if word in command else pairs.spelled(word)

    return [each for word in answer for each in of_word(word)]


@dataclasses.dataclass(frozen=True)
class Writer:
    """A function from a learner's output ids to the ids of the targets. It runs on the host.

    Attributes:
        words: The command words, including those that training lacks.
        outputs: The tokens that the learner was trained to write.
        tokens: All target tokens, which include every token that can be copied or written back.
        stored_notation: The notation as JSON, if the learner writes tree views.
    """

    words: Words
    outputs: Words
    tokens: Words
    stored_notation: str | None = None

    @functools.cached_property
    def _notation(self) -> Notation | None:
        return from_json(self.stored_notation) if self.stored_notation else None

    def output_limit(self, limit: int) -> int:
        """Returns how many ids a learner may write, for a target of at most `limit` tokens."""
        return limit * (VIEW_GROWTH if self.stored_notation else 1)

    def __call__(self, commands: np.ndarray, outputs: np.ndarray, limit: int) -> np.ndarray:
        """Returns `limit` ids for each output. An output that did not end gives no end either."""
        host_progress.report("writing the answers")
        ids = pairs.word_ids(self.tokens)
        rows = np.full((len(outputs), limit), END, np.int32)
        for row, command, output in zip(
            rows, pairs.to_sequences(commands, self.words), outputs, strict=True
        ):
            target = copied_words(output, self.outputs, command)
            if target and self._notation and END in output:
                target = self._notation.write(command, target)
            written = output_ids(target, ids)[:limit]
            row[: len(written)] = written
        return rows
