"""An experiment's functions, vmapped over the seeds on each device and sharded over devices."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from compjax.experiment import Experiment, Scores, State
from compjax.keys import from_data, restored, storable
from compjax.runner import hosts

T = TypeVar("T")
_SEEDS, _SHARED = PartitionSpec("seeds"), PartitionSpec()


class Placed(NamedTuple):
    """Experiments on devices. Each tree has None where the other has the leaf."""

    scalars: Experiment  # rates and weights, with one for each seed
    arrays: Experiment  # the data, once on each device


@dataclasses.dataclass(frozen=True)
class SeedBatch:
    """The seeds that run at one time: `width` on each device. Devices never communicate.

    Keys go in and out as their data, which can be gathered and stored.
    """

    mesh: Mesh
    width: int

    @classmethod
    def plan(cls, count: int, width: int | None) -> Self:
        """Room for `count` seeds, at up to `width` to a device."""
        devices = jax.devices()[:count] if jax.process_count() == 1 else jax.devices()
        needed = -(-count // len(devices))
        # A CPU core gains nothing from a second seed's arithmetic, and loses its cache to it.
        default = 1 if jax.default_backend() == "cpu" else needed
        return cls(Mesh(np.array(devices), ("seeds",)), min(width or default, needed))

    @property
    def size(self) -> int:
        return self.mesh.size * self.width

    def split(self, items: Sequence[T]) -> list[Sequence[T]]:
        return [items[start : start + self.size] for start in range(0, len(items), self.size)]

    def _place(self, x: np.ndarray, spec: PartitionSpec) -> Array:
        sharding = NamedSharding(self.mesh, spec)
        return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])

    def share(self, tree: PyTree) -> PyTree:
        """A copy on every device. An array that stands in the tree twice is copied once."""
        distinct = {id(x): x for x in jax.tree.leaves(tree)}
        placed = {key: self._place(np.asarray(x), _SHARED) for key, x in distinct.items()}
        return jax.tree.map(lambda x: placed[id(x)], tree)

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """One tree for each seed. Repeats of the last fill the batch, and are never read."""
        filled = [*trees, *[trees[-1]] * (self.size - len(trees))]
        return jax.tree.map(lambda *leaves: self._place(np.stack(leaves), _SEEDS), *filled)

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        whole = hosts.gather(tree)
        return [jax.tree.map(lambda x, seed=seed: x[seed, ...], whole) for seed in range(count)]

    def share_arrays(self, experiment: Experiment) -> Experiment:
        return self.share(jax.tree.map(lambda x: x if np.ndim(x) else None, experiment))

    def place(self, experiments: Sequence[Experiment], arrays: Experiment) -> Placed:
        """One experiment for each seed. They differ only in scalars, and have these arrays."""
        scalars = jax.tree.map(lambda x: None if np.ndim(x) else x, list(experiments))
        return Placed(self.stack(scalars), arrays)

    def program(self, function: Callable[..., Any], *static: Hashable) -> Any:
        """Jits `function(experiment, *per_seed, *static)`, to take a `Placed` and `*per_seed`."""
        return _spread(self, function, *static)


def init(experiment: Experiment, key: Array) -> State:
    return storable(experiment.init(from_data(key)))


def advance(experiment: Experiment, state: State, steps: int) -> tuple[State, dict[str, Array]]:
    like = jax.eval_shape(type(experiment).init, experiment, from_data(state.key))
    return storable(experiment.advance(restored(state, like), steps))


def score(experiment: Experiment, key: Array, params: PyTree, batch: Array) -> Scores:
    scores = experiment.score(from_data(key), params, batch)
    return jax.tree.map(jax.numpy.asarray, scores)


@functools.lru_cache(maxsize=64)
def _spread(seeds: SeedBatch, function: Callable[..., Any], *static: Hashable) -> Any:
    def on_device(arrays: Experiment, per_seed: tuple) -> PyTree:
        def one(scalars: Experiment, *arguments: Any) -> PyTree:
            experiment = jax.tree.map(
                lambda x, y: y if x is None else x, scalars, arrays, is_leaf=lambda x: x is None
            )
            with jax.default_matmul_precision(experiment.matmul_precision):
                return function(experiment, *arguments, *static)

        if seeds.width > 1:
            return jax.vmap(one)(*per_seed)
        # The same as a vmap over one seed, without its batch axis on every matmul.
        return jax.tree.map(lambda y: y[None], one(*jax.tree.map(lambda x: x[0], per_seed)))

    sharded = jax.shard_map(
        on_device, mesh=seeds.mesh, in_specs=(_SHARED, _SEEDS), out_specs=_SEEDS, check_vma=False
    )

    def spread(placed: Placed, *per_seed: Any) -> PyTree:
        return sharded(placed.arrays, (placed.scalars, *per_seed))

    # LLVM's higher levels lengthen compilation by half, and these kernels run no faster for it.
    level = "xla_backend_optimization_level"
    lowers = jax.default_backend() == "cpu" and level not in os.environ.get("XLA_FLAGS", "")
    return jax.jit(spread, compiler_options={level: 1} if lowers else None)
