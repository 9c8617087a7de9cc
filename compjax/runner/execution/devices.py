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
from compjax.ops.batching import map_over
from compjax.runner.execution import hosts, process

T = TypeVar("T")
_SEEDS, _SHARED = PartitionSpec("seeds"), PartitionSpec()
_USABLE_MEMORY = 0.8  # the rest is for fragmentation, and for the libraries' own workspaces


class Placed(NamedTuple):
    """Experiments on devices. Each tree has None where the other has the leaf."""

    own: Experiment  # rates, weights and whatever else differs, with one for each seed
    shared: Experiment  # the data, once on each device


def _is_none(x: Any) -> bool:
    return x is None


def common(experiments: Sequence[Experiment]) -> Experiment:
    """The arrays that are the same in all. Scalars and other arrays are None."""
    distinct = {id(each): each for each in experiments}.values()

    def same(first: Any, *others: Any) -> Any:
        is_shared = np.ndim(first) and all(np.array_equal(first, other) for other in others)
        return first if is_shared else None

    return jax.tree.map(same, *distinct)


def memory_limit() -> int | None:
    """The bytes that a program may take on an accelerator. A CPU tells of none."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit and int(_USABLE_MEMORY * limit)


def memory_needed(compiled: Any) -> int:
    """On one device, with room for the outputs of two calls, since the next starts early."""
    sizes = compiled.memory_analysis()
    return sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + 2 * sizes.output_size_in_bytes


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

    def stacked_shapes(self, tree: PyTree) -> PyTree:
        """Those that `stack` makes of one seed's."""
        sharding = NamedSharding(self.mesh, _SEEDS)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype, sharding=sharding), tree
        )

    def place(self, experiments: Sequence[Experiment], shared: Experiment) -> Placed:
        """One experiment for each seed. `shared` is what they have in `common`, on the devices."""
        own = [
            jax.tree.map(lambda x, y: y if x is None else None, shared, each, is_leaf=_is_none)
            for each in experiments
        ]
        return Placed(self.stack(own), shared)

    def program(self, function: Callable[..., Any], *static: Hashable) -> Any:
        """Jits `function(experiment, *per_seed, *static)`, to take a `Placed` and `*per_seed`."""
        return _spread(self, function, *static)


def init(experiment: Experiment, key: Array) -> State:
    return storable(experiment.init(from_data(key)))


def start(experiment: Experiment, key: Array, params: PyTree) -> State:
    return storable(experiment.start(from_data(key), params))


def advance(experiment: Experiment, state: State, steps: int) -> tuple[State, dict[str, Array]]:
    like = jax.eval_shape(type(experiment).init, experiment, from_data(state.key))
    return storable(experiment.advance(restored(state, like), steps))


def score(experiment: Experiment, key: Array, params: PyTree, batch: Array) -> Scores:
    scores = experiment.score(from_data(key), params, batch)
    return jax.tree.map(jax.numpy.asarray, scores)


@functools.lru_cache(maxsize=64)
def _spread(seeds: SeedBatch, function: Callable[..., Any], *static: Hashable) -> Any:
    def on_device(shared: Experiment, per_seed: tuple) -> PyTree:
        def one(own: Experiment, *arguments: Any) -> PyTree:
            experiment = jax.tree.map(
                lambda x, y: y if x is None else x, own, shared, is_leaf=_is_none
            )
            with jax.default_matmul_precision(experiment.matmul_precision):
                return function(experiment, *arguments, *static)

        return map_over(one, *per_seed)

    sharded = jax.shard_map(
        on_device, mesh=seeds.mesh, in_specs=(_SHARED, _SEEDS), out_specs=_SEEDS, check_vma=False
    )

    def spread(placed: Placed, *per_seed: Any) -> PyTree:
        return sharded(placed.shared, (placed.own, *per_seed))

    return jax.jit(spread, compiler_options=_compiler_options(len(seeds.mesh.local_devices)))


def _compiler_options(devices: int) -> dict[str, Any]:
    """For a program on so many devices of this host: those that `XLA_FLAGS` leaves to us."""
    options: dict[str, Any] = {}
    if jax.default_backend() == "cpu":
        # LLVM's higher levels lengthen compilation by half, and these kernels run no faster for it.
        options["xla_backend_optimization_level"] = 1
        options["xla_cpu_prefer_vector_width"] = 512  # where the processor has it, as in matmuls
        if devices >= process.cores():
            # Every core has a seed, so work that is handed to another thread only waits there.
            options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
            options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    elif jax.default_backend() == "gpu" and jax.process_count() > 1:
        # Only process 0 writes the compilation cache. Where it alone then finds a program there,
        # the others would wait for its share of the autotuning.
        options["xla_gpu_shard_autotuning"] = False
    return {name: x for name, x in options.items() if name not in os.environ.get("XLA_FLAGS", "")}
