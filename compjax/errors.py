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
    """Another process of a multi-host run has died or stopped responding."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run. If the run was training, `step` is that of its last checkpoint."""

    def __init__(self, signal: int, step: int | None = None) -> None:
        where = "" if step is None else f" at step {step}"
        super().__init__(f"Stopped{where}. Run the same command again to resume.")
        self.signal = signal


class ErrorCollector:
    """A collector of the errors of independent checks, so that the user sees them all at once."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}  # The keys serve as an ordered set.

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Records an `InputError` that the block raises, and continues after the block."""
        try:
            yield
        except InputError as error:
            self._messages[str(error)] = None

    def raise_if_any(self) -> None:
        """Raises one `InputError` with all the recorded messages, if there are any."""
        if self._messages:
            raise InputError(" ".join(self._messages))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns " Did you mean ...?" with the closest known word, or "" if no word is close."""
    spellings = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[matches[0]]!r}?" if matches else ""
