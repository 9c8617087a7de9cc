"""Counts the pairs that a run's data sets share, and the test words that training lacks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import Pair
from compjax.meta.data.notes import list_words
from compjax.meta.data.sources import Sources


def _count_in(lines: Sequence[Pair], others: Sequence[Pair]) -> int:
    distinct = set(others)
    return sum(line in distinct for line in lines)


def _words_on(side: int, lines: Sequence[Pair]) -> set[str]:
    return set(pairs.vocabulary(pair[side] for pair in lines))


class Overlap(NamedTuple):
    """What a run's data sets have in common. "Training" means the lines before any augmentation.

    Attributes:
        unseen_words: The command words and target tokens that appear in the test set but not in
            training.
        test_in_training: The number of test lines that also appear in training.
        test_generated: The number of test lines that training lacks, and that augmentation happened
            to generate.
        dev_in_training: The number of development lines that also appear in training.
        dev_in_test: The number of development lines that also appear in the test set.
    """

    unseen_words: list[str]
    test_in_training: int
    test_generated: int
    dev_in_training: int
    dev_in_test: int

    @classmethod
    def measure(cls, sources: Sources, generated: Sequence[Pair]) -> Self:
        """Compares a run's lines with each other, and with the generated training pairs."""
        train, test, dev = sources.train, sources.test, sources.dev
        words, tokens = (_words_on(side, test) - _words_on(side, train) for side in (0, 1))
        return cls(
            unseen_words=sorted(words | tokens),
            test_in_training=_count_in(test, train),
            test_generated=_count_in(test, generated),
            dev_in_training=_count_in(dev, train),
            dev_in_test=_count_in(dev, test),
        )

    def notes(self, sources: Sources, training_includes_generated: bool) -> Iterator[str]:
        """Yields a note for each count that is not zero."""
        if unseen := self.unseen_words:
            yield f"Test words never seen in training: {len(unseen):,} ({list_words(unseen)})."
        training = "training"
        if training_includes_generated:
            training += " or among the generated pairs"
        test, dev = sources.test, sources.dev
        for count, lines, description in [
            (self.test_in_training, test, f"Test pairs that also appear in {training}"),
            (self.test_generated, test, "Test pairs that augmentation happened to generate"),
            (self.dev_in_training, dev, f"Development pairs that also appear in {training}"),
            (self.dev_in_test, dev, "Development pairs that also appear in the test set"),
        ]:
            if count:
                yield f"{description}: {count:,} of {len(lines):,}."
