"""Keeping the processes of one run in step. With one process, all of this is the identity.

Process 0, the leader, alone reads and writes the run's directory, so no shared disk is needed.
"""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from compjax.errors import HostError

T = TypeVar("T")
_PIECE = 2**26  # bytes in one broadcast, whose length must fit 32 bits
_SMALL_PIECE = 2**12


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


def _maximum(values: np.ndarray) -> np.ndarray:
    """Over the processes, through one device of each: they may have different numbers of them."""
    if jax.process_count() == 1:
        return values
    firsts = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    mesh = Mesh(np.array(firsts), ("processes",))
    spread, whole = (NamedSharding(mesh, PartitionSpec(axis)) for axis in ("processes", None))
    with _collective():
        rows = jax.make_array_from_callback(
            (len(firsts), len(values)), spread, lambda index: values[None]
        )
        largest = jax.jit(jnp.max, static_argnums=1, out_shardings=whole)(rows, 0)
        return np.asarray(largest.addressable_data(0))


def largest(*values: int) -> list[int]:
    """The maximum of each value over the processes."""
    return _maximum(np.array(values, np.int32)).tolist()


def on_leader(action: Callable[[], T]) -> T:
    """Runs `action` on the leader, and gives every process its value or its exception."""
    if jax.process_count() == 1:
        return action()
    value, failure, message = None, None, b""
    if is_leader():
        try:
            value = action()
        except Exception as error:
            failure = error
        message = pickle.dumps((value, failure))
    # Each new size compiles, so sizes are powers of two. Unpickling ignores what trails.
    size = min(_PIECE, max(_SMALL_PIECE, 2 ** len(message).bit_length()))
    size, count = largest(size, -(-len(message) // size))
    pieces = (message[n * size : (n + 1) * size].ljust(size, b"\0") for n in range(count))
    received = b"".join(_maximum(np.frombuffer(piece, np.uint32)).tobytes() for piece in pieces)
    value, their_failure = pickle.loads(received)
    if their_failure is not None:
        raise failure or their_failure
    return value
