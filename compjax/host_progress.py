"""Lets a long Python loop on the host report its progress, and lets the runner stop that loop.

The loop calls `report` now and then, and the runner displays the latest report. After a signal such
as Ctrl-C, the runner calls `abandon`, which makes the loop's next report raise an error. No
computed result depends on this module.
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
    """Records what the host is doing, or raises `AbandonedError` if the run has been stopped."""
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
