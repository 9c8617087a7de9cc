"""Reading a finished seed's parameters."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, PyTree

from compjax.errors import InputError
from compjax.runs import checkpoint
from compjax.runs.loop import seed_key
from compjax.runs.store import RunDir
from compjax.training import State


def load_params(source: RunDir, seed: int, steps: int, init: Callable[[Array], PyTree]) -> PyTree:
    """`init` gives the shapes, and is never run."""
    like = jax.eval_shape(lambda key: State(key, np.int32(0), init(key), ()), seed_key(seed))  # type: ignore[arg-type]
    snapshot = checkpoint.load(source.seed_folder(seed), like)
    if snapshot is None:
        raise InputError(f"Seed {seed} in {source.path} has no whole checkpoint for this model.")
    if snapshot.step < steps:
        raise source.unfinished(seed, snapshot.step, steps)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.state.params)):
        raise InputError(f"Seed {seed} in {source.path} has diverged.")
    return jax.device_put(snapshot.state.params)
