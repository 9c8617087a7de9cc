"""The errors that end a run with a message."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """A setting, a file or a run directory cannot be used. The message names the cause.

    Examples:
        >>> import compjax
        >>> compjax.meta_config(episode=10)
        Traceback (most recent call last):
        compjax.errors.InputError: There is no setting 'episode'. Did you mean 'episodes'?
    """


class HostError(RuntimeError):
    """Another process of the run is gone."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run. If it was training, `step` is that of its last checkpoint."""

    def __init__(self, signal: int, step: int | None = None) -> None:
        where = "" if step is None else f" at step {step}"
        super().__init__(f"Stopped{where}. Run the same command again to resume.")
        self.signal = signal


class Faults:
    """Gathers the errors of checks that do not depend on each other, to give them all at once."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._messages[str(error)] = None

    def raise_any(self) -> None:
        if self._messages:
            raise InputError(" ".join(self._messages))


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing where none is near."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[matches[0]]!r}?" if matches else ""
