"""Saves and loads one seed's checkpoints, which are `step-N.npz` files of named arrays."""

import logging
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.experiment import State
from compjax.output_files import atomic
from compjax.runner.store import migrations
from compjax.runner.store.curves import Sums

_CURVES = "curves/"
_log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    """One seed's training state and learning curves, as NumPy arrays. Keys are held as raw data."""

    state: State
    curves: Sums

    @property
    def step(self) -> int:
        return int(self.state.step)


def named(state: PyTree) -> dict[str, np.ndarray]:
    """Returns the leaves of a pytree by their paths, such as `params/decoder/bias_0`."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def files(folder: Path) -> list[Path]:
    """Returns the checkpoints in a seed's folder, with the oldest first."""
    return sorted(folder.glob("step-*.npz"))


def path_at(folder: Path, step: int) -> Path:
    return folder / f"step-{step:010d}.npz"


def save(folder: Path, snapshot: Snapshot) -> None:
    """Writes a checkpoint, and then removes all earlier ones except the latest of them."""
    path = path_at(folder, snapshot.step)
    curves = {_CURVES + name: curve for name, curve in snapshot.curves.items()}
    # Every draft has the same name, so killed processes leave at most one behind.
    with atomic(path, ".partial") as file:
        np.savez(file, allow_pickle=False, **named(snapshot.state), **curves)
    for old in [other for other in files(folder) if other < path][:-1]:
        old.unlink()


def load(folder: Path, like: State) -> Snapshot | None:
    """Returns the newest checkpoint that is intact and has the shapes of `like`, or else None."""
    for path in reversed(files(folder)):
        try:
            return _read(path, like)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError) as error:
            _log.warning("The checkpoint %s is damaged, and is skipped (%s).", path, error)
    return None


def _read(path: Path, like: State) -> Snapshot:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        arrays = dict(stored)  # reading verifies the checksum of each array
    expected = named(like)
    arrays = migrations.checkpoint(arrays, expected)
    for name, leaf in expected.items():
        if (arrays[name].shape, arrays[name].dtype) != (leaf.shape, leaf.dtype):
            raise ValueError(f"{name} should be {leaf.dtype} of shape {leaf.shape}")
    state = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in expected])
    curves = {k.removeprefix(_CURVES): v for k, v in arrays.items() if k.startswith(_CURVES)}
    return Snapshot(state, curves)
