"""Stopping within seconds of Ctrl-C or SIGTERM, whatever a run is doing.

Python handles signals only on the main thread, and only between its own instructions. So whatever
may spend long inside XLA runs on another thread, while the main thread waits for it.
"""

import concurrent.futures
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax

from compjax import host_progress
from compjax.errors import Interrupted

T = TypeVar("T")
_GRACE_SECONDS = 2.0  # for which a stopped training still waits for the steps under way
_POLL_SECONDS = 0.1

# JAX logs a traceback for any exception in a callback, and this one is no failure.
logging.getLogger("jax._src.callback").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is host_progress.AbandonedError)
)


@contextlib.contextmanager
def _handled(numbers: list[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    """Calls `handler` for the first of these signals. A second one acts as it did before."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in numbers if is_main}

    def restore() -> None:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)

    def handle(number: int, frame: Any) -> None:
        restore()
        handler(number)

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()


@contextlib.contextmanager
def sigterm_raises() -> Iterator[None]:
    """Turns SIGTERM into `Interrupted`, unless the program has a handler of its own.

    A run across hosts keeps the default, which also ends a process that waits for the others.
    """

    def stop(number: int) -> None:
        raise Interrupted(number)

    host_progress.wait_for_abandoned()
    is_free = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and jax.process_count() == 1
    with _handled([signal.SIGTERM] if is_free else [], stop):
        yield


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Notes a first Ctrl-C or SIGTERM, and yields a function that returns its number, or else 0."""
    received = [0]
    with _handled([signal.SIGINT, signal.SIGTERM], received.append):
        yield lambda: received[-1]


def interruptibly(work: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Returns `work()`, which runs on another thread so that a signal can end the wait.

    Args:
        work: A computation with no effect besides its result, since it may be abandoned.
        received: From `deferred_signals`. If the work has not ended two seconds after a signal,
            this raises `Interrupted`. Across hosts it waits, as all must stop at the same step.
    """
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def carry_out() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    worker, deadline = threading.Thread(target=carry_out, daemon=True), None
    worker.start()
    try:
        while not concurrent.futures.wait([future], _POLL_SECONDS).done:
            if received() and jax.process_count() == 1:
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
                if time.monotonic() > deadline:
                    raise Interrupted(received())
    except BaseException:
        host_progress.abandon(worker)
        raise
    return future.result()
