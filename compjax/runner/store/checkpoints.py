"""One seed's checkpoints: a folder of `step-N.npz` files of named arrays."""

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
    """One seed's training, on the host, with its keys as their data."""

    state: State
    curves: Sums

    @property
    def step(self) -> int:
        return int(self.state.step)


def named(state: PyTree) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def files(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-*.npz"))


def path_at(folder: Path, step: int) -> Path:
    return folder / f"step-{step:010d}.npz"


def save(folder: Path, snapshot: Snapshot) -> None:
    """Adds a checkpoint, and then removes all but it and the one before."""
    path = path_at(folder, snapshot.step)
    curves = {_CURVES + name: curve for name, curve in snapshot.curves.items()}
    with atomic(path, ".partial") as file:  # one name, so that kills leave no pile of drafts
        np.savez(file, allow_pickle=False, **named(snapshot.state), **curves)
    for old in [other for other in files(folder) if other < path][:-1]:
        old.unlink()


def load(folder: Path, like: State) -> Snapshot | None:
    """The newest checkpoint that is whole and has the shapes of `like`."""
    for path in reversed(files(folder)):
        try:
            return _read(path, like)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError) as error:
            _log.warning("Passing over %s, which is damaged (%s).", path, error)
    return None


def _read(path: Path, like: State) -> Snapshot:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        arrays = dict(stored)  # reading checks each member's CRC
    expected = named(like)
    arrays = migrations.checkpoint(arrays, expected)
    for name, leaf in expected.items():
        if (arrays[name].shape, arrays[name].dtype) != (leaf.shape, leaf.dtype):
            raise ValueError(f"{name} should be {leaf.dtype} of shape {leaf.shape}")
    state = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in expected])
    curves = {k.removeprefix(_CURVES): v for k, v in arrays.items() if k.startswith(_CURVES)}
    return Snapshot(state, curves)
