"""Runs an experiment's functions for many seeds at once.

A function is written for one seed. It is vmapped over the seeds on each device, and `shard_map`
spreads the seeds over the devices. Seeds are independent, so the devices never communicate.
"""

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
_USABLE_MEMORY = 0.8  # the rest is left for fragmentation, and for the workspaces of libraries


class Placed(NamedTuple):
    """The experiments of a batch of seeds, on the devices, split into two complementary pytrees.

    Each tree has None wherever the other one has the leaf.

    Attributes:
        varying: The leaves that may differ between seeds, such as rates and loss weights, stacked
            along a new first axis.
        shared: The arrays that all seeds have in common, such as the data, with one copy on each
            device.
    """

    varying: Experiment
    shared: Experiment


def _is_none(x: Any) -> bool:
    return x is None


def common(experiments: Sequence[Experiment]) -> Experiment:
    """Returns the arrays that all experiments share, with None for scalars and for other arrays."""
    distinct = {id(each): each for each in experiments}.values()

    def same(first: Any, *others: Any) -> Any:
        is_shared = np.ndim(first) and all(np.array_equal(first, other) for other in others)
        return first if is_shared else None

    return jax.tree.map(same, *distinct)


def memory_limit() -> int | None:
    """Returns the bytes that a program may use on an accelerator, or None on a CPU."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit and int(_USABLE_MEMORY * limit)


def memory_needed(compiled: Any) -> int:
    """Returns the bytes that a compiled program needs on one device.

    The outputs count twice, because the next chunk starts while those of the last are still in use.
    """
    sizes = compiled.memory_analysis()
    return sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + 2 * sizes.output_size_in_bytes


@dataclasses.dataclass(frozen=True)
class SeedBatch:
    """The layout of the seeds that run at the same time: `width` on each device of `mesh`.

    Random keys enter and leave its programs as raw data, which NumPy can gather and store.
    """

    mesh: Mesh
    width: int

    @classmethod
    def plan(cls, count: int, width: int | None) -> Self:
        """Plans a batch for up to `count` seeds, with at most `width` seeds on each device."""
        devices = jax.devices()[:count] if jax.process_count() == 1 else jax.devices()
        needed = -(-count // len(devices))
        # On a CPU core, vmapping a second seed saves no arithmetic, and competes for the cache.
        default = 1 if jax.default_backend() == "cpu" else needed
        return cls(Mesh(np.array(devices), ("seeds",)), min(width or default, needed))

    @property
    def size(self) -> int:
        """The number of seeds in a full batch."""
        return self.mesh.size * self.width

    def split(self, items: Sequence[T]) -> list[Sequence[T]]:
        """Cuts a sequence into pieces that each fit in one batch."""
        return [items[start : start + self.size] for start in range(0, len(items), self.size)]

    def _place(self, x: np.ndarray, spec: PartitionSpec) -> Array:
        sharding = NamedSharding(self.mesh, spec)
        return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])

    def share(self, tree: PyTree) -> PyTree:
        """Copies a pytree to every device. An array that appears twice is copied only once."""
        distinct = {id(x): x for x in jax.tree.leaves(tree)}
        placed = {key: self._place(np.asarray(x), _SHARED) for key, x in distinct.items()}
        return jax.tree.map(lambda x: placed[id(x)], tree)

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """Stacks one pytree for each seed, and shards the result over the devices.

        A batch that is not full is padded with copies of the last tree, whose results are never
        read.
        """
        filled = [*trees, *[trees[-1]] * (self.size - len(trees))]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *filled)
        return jax.tree.map(self._place, stacked, self.layout(stacked))

    def layout(self, stacked: PyTree) -> PyTree:
        """Returns how each array of a stacked pytree is divided among the devices."""
        return jax.tree.map(lambda _: _SEEDS, stacked)

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        """Brings a stacked pytree to the host, and returns the trees of its first `count` seeds."""
        whole = hosts.gather(tree)
        return [jax.tree.map(lambda x, seed=seed: x[seed, ...], whole) for seed in range(count)]

    def stacked_shapes(self, tree: PyTree) -> PyTree:
        """Returns the shapes and shardings that `stack` would produce from one seed's pytree."""
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((self.size, *x.shape), x.dtype), tree)
        return jax.tree.map(
            lambda x, spec: x.update(sharding=NamedSharding(self.mesh, spec)),
            shapes,
            self.layout(shapes),
        )

    def place(self, experiments: Sequence[Experiment], shared: Experiment) -> Placed:
        """Puts one experiment for each seed on the devices.

        `shared` holds their `common` arrays, which `share` has already put there.
        """
        varying = [
            jax.tree.map(lambda x, y: y if x is None else None, shared, each, is_leaf=_is_none)
            for each in experiments
        ]
        return Placed(self.stack(varying), shared)

    def program(self, function: Callable[..., Any], *static: Hashable) -> Any:
        """Jits `function(experiment, *per_seed, *static)` for the whole batch.

        The result takes a `Placed`, followed by the stacked `per_seed` arguments.
        """
        return _spread(self, function, *static)

    def on_devices(self, function: Callable[[Experiment, tuple], PyTree]) -> Callable[..., PyTree]:
        """Spreads a function of the shared arrays and of some seeds' arrays over the devices."""
        specs = {"in_specs": (_SHARED, _SEEDS), "out_specs": _SEEDS}
        return jax.shard_map(function, mesh=self.mesh, check_vma=False, **specs)  # type: ignore[call-overload]


# The next four functions are the ones that `SeedBatch.program` compiles. Each handles one seed, and
# takes and returns keys as raw data.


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
    """Implements `SeedBatch.program`. It is cached, so that equal requests share a compilation."""

    def on_device(shared: Experiment, per_seed: tuple) -> PyTree:
        def one_seed(varying: Experiment, *arguments: Any) -> PyTree:
            experiment = jax.tree.map(
                lambda x, y: y if x is None else x, varying, shared, is_leaf=_is_none
            )
            with jax.default_matmul_precision(experiment.matmul_precision):
                return function(experiment, *arguments, *static)

        return map_over(one_seed, *per_seed)

    sharded = seeds.on_devices(on_device)

    def spread(placed: Placed, *per_seed: Any) -> PyTree:
        return sharded(placed.shared, (placed.varying, *per_seed))

    options = compiler_options(len(seeds.mesh.local_devices), seeds.mesh.devices.flat[0].platform)
    return jax.jit(spread, compiler_options=options)


def compiler_options(devices: int, platform: str) -> dict[str, Any]:
    """Returns XLA's options for this many local devices, except any that `XLA_FLAGS` sets."""
    options: dict[str, Any] = {}
    if platform == "cpu":
        # LLVM's higher levels take 50% longer to compile, and do not make these kernels faster.
        options["xla_backend_optimization_level"] = 1
        # Use 512-bit vectors if the processor has them, as the matmuls already do.
        options["xla_cpu_prefer_vector_width"] = 512
        if devices >= process.cores():
            # Every core is busy with a seed, so handing work to other threads only delays it.
            options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
            options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    elif platform == "gpu" and jax.process_count() > 1:
        # Only process 0 writes the compilation cache. If it alone finds a program there, it skips
        # compiling, and the others would wait in vain for its share of the autotuning.
        options["xla_gpu_shard_autotuning"] = False
    return {name: x for name, x in options.items() if name not in os.environ.get("XLA_FLAGS", "")}
