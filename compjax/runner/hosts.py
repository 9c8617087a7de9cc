"""Keeping the processes of one run in step. With one process, all of this is the identity.

Process 0, the leader, alone reads and writes the run's directory, so no shared disk is needed.
"""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from compjax.errors import HostError

T = TypeVar("T")


def is_leader() -> bool:
    return jax.process_index() == 0


@contextlib.contextmanager
def _collective() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise
        raise HostError(
            "Another process of this run has stopped. Start them all again to resume. "
            f"({str(error).splitlines()[0]})"
        ) from error


def gather(tree: PyTree) -> PyTree:
    """Sharded arrays, whole, as NumPy arrays on every process."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    with _collective():
        return multihost_utils.process_allgather(tree, tiled=True)


def largest(*values: int) -> list[int]:
    """The maximum of each value over the processes."""
    return list(map(int, gather(np.array([values], np.int32)).max(axis=0)))


def on_leader(action: Callable[[], T]) -> T:
    """Runs `action` on the leader, and gives every process its value or its exception."""
    if jax.process_count() == 1:
        return action()
    value, failure = None, None
    if is_leader():
        try:
            value = action()
        except Exception as error:
            failure = error
    message = pickle.dumps((value, failure))
    (size,) = largest(len(message) if is_leader() else 0)
    # Each new size compiles, so sizes are powers of two. Unpickling ignores what trails.
    words = np.frombuffer(message.ljust(2 ** max(size.bit_length(), 12), b"\0"), np.uint32)
    with _collective():
        message = multihost_utils.broadcast_one_to_all(words).tobytes()
    value, received = pickle.loads(message)
    if received is not None:
        raise failure or received
    return value
