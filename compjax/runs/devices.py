"""Kernels written for one seed, vmapped on each device and sharded over devices."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from compjax.runs import hosts
from compjax.runs.job import Evaluator, Trainer
from compjax.training import Hyper, Scores, State

T = TypeVar("T")
_SEEDS, _SHARED = PartitionSpec("seeds"), PartitionSpec()


@dataclasses.dataclass(frozen=True)
class Wave:
    """The seeds that run at one time: `width` on each device. Devices never communicate."""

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
        """A copy on every device."""
        return jax.tree.map(lambda x: self._place(np.asarray(x), _SHARED), tree)

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """One tree for each seed. Repeats of the last fill the wave, and are never read."""
        filled = [*trees, *[trees[-1]] * (self.size - len(trees))]
        return jax.tree.map(lambda *leaves: self._place(np.stack(leaves), _SEEDS), *filled)

    def unstack(self, tree: PyTree, count: int) -> list[PyTree]:
        whole = hosts.gather(tree)
        return [jax.tree.map(lambda x, seed=seed: x[seed, ...], whole) for seed in range(count)]

    def init(self, trainer: Trainer, keys: Array, hyper: Hyper, data: PyTree) -> State:
        return _spread(self, _init, trainer)((keys, hyper), (data,))

    def advance(
        self, trainer: Trainer, steps: int, states: State, hyper: Hyper, data: PyTree
    ) -> tuple[State, dict[str, Array]]:
        return _spread(self, _advance, trainer, steps)((states, hyper), (data,))

    def score(
        self, evaluator: Evaluator, seeds: tuple[Array, PyTree, Hyper], data: PyTree, part: Array
    ) -> Scores:
        return _spread(self, _score, evaluator)(seeds, (data, part))


def _init(trainer: Trainer, key: Array, hyper: Hyper, data: PyTree) -> State:
    return trainer.init(key, data, hyper)


def _advance(
    trainer: Trainer, steps: int, state: State, hyper: Hyper, data: PyTree
) -> tuple[State, dict[str, Array]]:
    return lax.scan(lambda state, _: trainer.step(state, data, hyper), state, length=steps)


def _score(
    evaluator: Evaluator, key: Array, params: PyTree, hyper: Hyper, data: PyTree, part: Array
) -> Scores:
    return evaluator(key, params, data, hyper, part)


@functools.lru_cache(maxsize=64)
def _spread(wave: Wave, function: Callable[..., Any], *static: Hashable) -> Callable[..., Any]:
    """Compiles `function(*static, *per_seed, *shared)` as a function of those two tuples."""
    kernel = functools.partial(function, *static)

    def on_device(per_seed: tuple, shared: tuple) -> PyTree:
        if wave.width > 1:
            return jax.vmap(lambda args: kernel(*args, *shared))(per_seed)
        # The same as a vmap over one seed, without its batch axis on every matmul.
        output = kernel(*jax.tree.map(lambda x: x[0], per_seed), *shared)
        return jax.tree.map(lambda y: y[None], output)

    sharded = jax.shard_map(
        on_device, mesh=wave.mesh, in_specs=(_SEEDS, _SHARED), out_specs=_SEEDS, check_vma=False
    )
    # LLVM's higher levels lengthen compilation by half, and these kernels run no faster for it.
    level = "xla_backend_optimization_level"
    lowers = jax.default_backend() == "cpu" and level not in os.environ.get("XLA_FLAGS", "")
    return jax.jit(sharded, compiler_options={level: 1} if lowers else None)
