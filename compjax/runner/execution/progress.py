"""Shows progress on standard error, and keeps it updated while a single call takes long."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from compjax import host_progress
from compjax.runner.execution import hosts

_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}, {remaining} left{postfix}]"
_LOG_SECONDS = 10.0  # the time between two updates, when standard error is not a terminal
_PATIENCE_SECONDS = 3.0  # the time before a phase without a bar prints its first line


@contextlib.contextmanager
def _repeating(action: Callable[[], None], first: float, interval: float) -> Iterator[None]:
    """Calls `action` on another thread after `first` seconds, and then at each `interval`."""
    done = threading.Event()

    def repeat() -> None:
        pause = first
        while not done.wait(pause):
            action()
            pause = interval

    host_progress.take_status()  # discards any status that earlier work has left
    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def bar(title: str, total: int, start: int = 0, *, enabled: bool) -> Iterator["tqdm[Any]"]:
    """Shows a bar with the time left. If the bar is not moving, it says what the host is doing."""
    interval = 1.0 if sys.stderr.isatty() else _LOG_SECONDS
    shown = tqdm(
        desc=title,
        total=total,
        initial=start,
        disable=not (enabled and hosts.is_leader()),
        mininterval=0.2 if sys.stderr.isatty() else interval,
        maxinterval=60,
        dynamic_ncols=True,
        bar_format=_FORMAT,
    )
    last_seen: list[float] = [start]

    def refresh() -> None:
        status = host_progress.take_status()
        if shown.n == last_seen[0]:
            if status:
                shown.set_postfix_str(status, refresh=False)
            shown.refresh()
        last_seen[0] = shown.n

    with shown, _repeating(refresh, interval, interval):
        yield shown


@contextlib.contextmanager
def phase(title: str, *, enabled: bool) -> Iterator[None]:
    """Prints the elapsed time now and then, during slow work whose length is not known."""
    started, is_shown = time.monotonic(), enabled and hosts.is_leader()

    def show() -> None:
        line = f"{title}, {time.monotonic() - started:.0f} s so far"
        if is_shown:
            print(": ".join(filter(None, [line, host_progress.take_status()])), file=sys.stderr)

    with _repeating(show, _PATIENCE_SECONDS, _LOG_SECONDS):
        yield
