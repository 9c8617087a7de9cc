"""What every notation offers."""

from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

from compjax.datasets.text.pairs import Pair, Words

T = TypeVar("T")

VIEW_GROWTH = 2
"""A learner may write this many times as many tokens of a tree view as a target may have."""
VERBATIM = "≡"
"""The first token of a view that is its target unchanged, because the notation cannot read it."""


class Notation:
    """A way of writing targets, with functions from a target to its *tree view* and back.

    The tree view says the same as the target, but follows the order of the command, and has no
    variables. So each phrase of the command has a fixed, contiguous translation in it, which
    makes it easier to learn. `find_notation` selects and fits a notation.

    Attributes:
        name: What the notation is called in a result's notes.

    Examples:
        >>> from compjax import meta
        >>> pairs = [
        ...     (f"{noun} {verb}", f"{noun} ( x0 ) AND {verb} ( x1 ) AND agent ( x1 , x0 )")
        ...     for noun in ("cats", "dogs") for verb in ("run", "sleep")
        ... ]
        >>> notation = meta.find_notation(pairs)
        >>> command, target = (tuple(side.split()) for side in pairs[0])
        >>> view = notation.read(command, target)
        >>> " ".join(view), notation.write(command, view) == target
        ('agent ( cats ) run', True)
    """

    name: ClassVar[str]

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self | None:
        """Returns the notation as these training pairs use it, or None if they plainly do not."""
        raise NotImplementedError

    def read(self, command: Words, target: Words) -> Words:
        """Returns the tree view of a command's target.

        If the notation cannot represent the target, the view is `≡` followed by the target itself.
        """
        raise NotImplementedError

    def write(self, command: Words, view: Words) -> Words:
        """Returns the target that a view stands for. Any tokens give some target.

        Each token of the result is a token of a training target, of the view, of the command, or of
        `variable_tokens(len(command) + len(view) + 2)`.
        """
        raise NotImplementedError

    def is_well_formed(self, command: Words, view: Words) -> bool:
        """Returns whether a view stands for a target that the notation could read again.

        A view with two names for one node is not well formed, for example.
        """
        return VERBATIM in view or VERBATIM not in self.read(command, self.write(command, view))

    def variable_tokens(self, count: int) -> Words:
        """Returns every token that `write` can produce for the first `count` variables."""
        return ()


def verbatim(target: Words) -> Words:
    """Returns the view of a target that a notation cannot represent."""
    return (VERBATIM, *target)


def from_verbatim(view: Words) -> Words:
    """Removes the first `VERBATIM` from a view. Any later one belongs to the target."""
    place = view.index(VERBATIM)
    return (*view[:place], *view[place + 1 :])


def sample(items: Sequence[T], count: int) -> Sequence[T]:
    """Returns at most `count` evenly spaced items."""
    return items[:: max(1, -(-len(items) // count))]
