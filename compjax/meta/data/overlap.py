"""What a test set shares with the training lines, and what it has that they lack."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import Pair
from compjax.meta.data.sources import Sources


def some(words: Sequence[str]) -> str:
    """Lists the first dozen words, and counts the rest."""
    return ", ".join(words[:12]) + (f" and {len(words) - 12:,} more" if len(words) > 12 else "")


def _count_in(lines: Sequence[Pair], others: Sequence[Pair]) -> int:
    return sum(map(set(others).__contains__, lines))


class Overlap(NamedTuple):
    """Counts of lines. Those on training are about the user's lines, and not generated ones."""

    unseen_words: list[str]
    test_in_training: int
    test_generated: int  # test pairs that training lacks, and that augmentation happened to make
    dev_in_training: int
    dev_in_test: int

    @classmethod
    def of(cls, read: Sources, generated: Sequence[Pair]) -> Self:
        """Measures it for a run's lines and for the pairs that were generated from them."""
        unseen = {
            word
            for trained, tested in zip(
                zip(*read.train, strict=True), zip(*read.test, strict=True), strict=True
            )
            for word in set(pairs.vocabulary(tested)) - set(pairs.vocabulary(trained))
        }
        return cls(
            sorted(unseen),
            _count_in(read.test, read.train),
            _count_in(read.test, generated),
            _count_in(read.dev, read.train),
            _count_in(read.dev, read.test),
        )

    def notes(self, read: Sources, trained: str = "training") -> Iterator[str]:
        """Yields a note for each count that is not zero. `trained` names the training lines."""
        if unseen := self.unseen_words:
            yield f"Test words never seen in training: {len(unseen):,} ({some(unseen)})."
        for count, total, what in [
            (self.test_in_training, read.test, f"Test pairs that also appear in {trained}"),
            (self.test_generated, read.test, "Test pairs that augmentation happened to generate"),
            (self.dev_in_training, read.dev, f"Development pairs that also appear in {trained}"),
            (self.dev_in_test, read.dev, "Development pairs that also appear in the test set"),
        ]:
            if count:
                yield f"{what}: {count:,} of {len(total):,}."
