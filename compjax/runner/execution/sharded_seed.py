"""Trains one seed on all devices at once.

Every device has all parameters, a part of the batch, and a part of the optimizer's state, as in
stage 1 of ZeRO (Rajbhandari et al. 2020). JAX's compiler adds the communication between them.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import PyTree

from compjax.experiment import Experiment
from compjax.ops import sharding
from compjax.runner.execution.devices import SeedBatch


@dataclasses.dataclass(frozen=True)
class ShardedSeed(SeedBatch):
    """A batch of one seed, whose work is divided among the devices of `mesh`."""

    @classmethod
    def on_all_devices(cls) -> Self:
        return cls(Mesh(np.array(jax.devices()), (sharding.AXIS,)), 1)

    @property
    def size(self) -> int:
        return 1

    def layout(self, stacked: PyTree) -> PyTree:
        def spec(path: tuple, x: Any) -> PartitionSpec:
            if jax.tree_util.GetAttrKey("opt_state") not in path:
                return PartitionSpec()
            return sharding.along_first_fitting_axis(x.shape, self.mesh.size)

        return jax.tree.map_with_path(spec, stacked)

    def on_devices(self, function: Callable[[Experiment, tuple], PyTree]) -> Callable[..., PyTree]:
        def sharded(shared: Experiment, per_seed: tuple) -> PyTree:
            with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
                results = function(shared, per_seed)
                return jax.lax.with_sharding_constraint(results, self.layout(results))

        return sharded
