"""Stops a run within seconds of Ctrl-C or SIGTERM, whatever it is doing.

Python handles signals only on the main thread, and only between two of its own instructions. So any
call that may spend a long time inside XLA runs on another thread, while the main thread waits.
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
_GRACE_SECONDS = 2.0  # how long a stopped training waits for the chunk that is under way
_POLL_SECONDS = 0.1

# JAX logs a traceback for any exception in a callback, but `AbandonedError` is not a failure.
logging.getLogger("jax._src.callback").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is host_progress.AbandonedError)
)


@contextlib.contextmanager
def _handled(numbers: list[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    """Calls `handler` for the first of these signals, and then restores the previous handlers."""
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
    """Turns SIGTERM into `Interrupted`, unless the user's program has its own handler.

    A run across hosts keeps the default action, because that action can also end a process that is
    blocked waiting for the others.
    """

    def stop(number: int) -> None:
        raise Interrupted(number)

    host_progress.wait_for_abandoned()
    is_free = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and jax.process_count() == 1
    with _handled([signal.SIGTERM] if is_free else [], stop):
        yield


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Records the first Ctrl-C or SIGTERM without stopping, so that the caller can save its work.

    It yields a function that returns the number of the signal, or 0 if none has arrived.
    """
    received = [0]
    with _handled([signal.SIGINT, signal.SIGTERM], received.append):
        yield lambda: received[-1]


def interruptibly(work: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Returns `work()`, which runs on another thread so that a signal can end the wait.

    Args:
        work: A computation without side effects, since it may be abandoned.
        received: The function that `deferred_signals` yields. If the work has not ended two seconds
            after a signal, `Interrupted` is raised. A run across hosts keeps waiting, because all
            its processes must stop at the same step.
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
