"""How a long Python loop on the host, such as grammar induction, reports progress and is stopped.

The loop calls `report` now and then. The runner shows the latest report, and after a signal it
makes the next report raise. A kernel's result never depends on any of this.
"""

import dataclasses
import threading


class AbandonedError(RuntimeError):
    """The run that wanted this work has been stopped."""


@dataclasses.dataclass
class _Shared:
    status: str = ""
    abandoned: threading.Thread | None = None


_SHARED = _Shared()


def report(status: str) -> None:
    """Says what the host is doing, or raises if nobody waits for the work any more."""
    if _SHARED.abandoned and _SHARED.abandoned.is_alive():
        raise AbandonedError("A run was stopped, and its last computation has not ended yet.")
    _SHARED.status = status


def take_status() -> str:
    """Returns what was last reported since the previous call, or an empty string."""
    status, _SHARED.status = _SHARED.status, ""
    return status


def abandon(worker: threading.Thread) -> None:
    """Makes `report` raise until this thread has ended."""
    _SHARED.abandoned = worker


def wait_for_abandoned() -> None:
    """Returns once any abandoned work has ended, so that new work can start."""
    if _SHARED.abandoned:
        _SHARED.abandoned.join()
