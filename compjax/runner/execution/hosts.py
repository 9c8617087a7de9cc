"""Keeps the processes of a run across hosts in step. A single process never communicates.

Process 0 is the *leader*. Only the leader reads and writes the run's folder, so the hosts need no
shared disk. All processes must call `gather`, `largest` and `on_leader` in the same order.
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
# A message is broadcast in pieces of this many bytes. A piece's length must fit in 32 bits.
_SMALLEST_PIECE, _LARGEST_PIECE = 2**12, 2**26


def is_leader() -> bool:
    return jax.process_index() == 0


@contextlib.contextmanager
def _collective() -> Iterator[None]:
    """Turns a failure of communication into a `HostError`, which tells the user how to resume."""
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
    """Returns a pytree of sharded arrays as complete NumPy arrays, on every process."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    with _collective():
        return multihost_utils.process_allgather(tree, tiled=True)


def _maximum(values: np.ndarray) -> np.ndarray:
    """Returns the elementwise maximum of a vector over the processes.

    It uses one device of each process, because processes may have different numbers of devices.
    """
    if jax.process_count() == 1:
        return values
    first_devices = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    mesh = Mesh(np.array(first_devices), ("processes",))
    spread, whole = (NamedSharding(mesh, PartitionSpec(axis)) for axis in ("processes", None))
    with _collective():
        rows = jax.make_array_from_callback(
            (len(first_devices), len(values)), spread, lambda index: values[None]
        )
        largest = jax.jit(jnp.max, static_argnums=1, out_shardings=whole)(rows, 0)
        return np.asarray(largest.addressable_data(0))


def largest(*values: int) -> list[int]:
    """Returns the maximum of each value over the processes."""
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
    # The other processes contribute zeros, so taking the maximum broadcasts the leader's bytes.
    # Each new size needs a compilation, so sizes are powers of two. Unpickling ignores the padding.
    size = min(_LARGEST_PIECE, max(_SMALLEST_PIECE, 2 ** len(message).bit_length()))
    size, count = largest(size, -(-len(message) // size))
    pieces = (message[n * size : (n + 1) * size].ljust(size, b"\0") for n in range(count))
    received = b"".join(_maximum(np.frombuffer(piece, np.uint32)).tobytes() for piece in pieces)
    value, leader_failure = pickle.loads(received)
    if leader_failure is not None:
        raise failure or leader_failure
    return value
