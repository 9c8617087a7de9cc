"""Lets one seed's training step run across several devices, along a mesh axis named `shards`."""

import jax
from jax.sharding import PartitionSpec
from jaxtyping import PyTree

AXIS = "shards"


def is_active() -> bool:
    """Returns whether the current mesh, as `jax.set_mesh` sets it, has that axis."""
    return AXIS in jax.sharding.get_abstract_mesh().axis_names


def split_batch(batch: PyTree) -> PyTree:
    """Asks JAX to divide the first axis of each array among the devices, if there is a mesh."""
    return jax.lax.with_sharding_constraint(batch, PartitionSpec(AXIS)) if is_active() else batch


def along_first_fitting_axis(shape: tuple[int, ...], devices: int) -> PartitionSpec:
    """Divides the first axis whose size is a multiple of `devices`. If none is, it copies."""
    axis = next((axis for axis, size in enumerate(shape) if size % devices == 0), None)
    return PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, AXIS)
