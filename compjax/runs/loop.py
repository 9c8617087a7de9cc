"""The host's loops over one wave of seeds: training in chunks, and scoring in parts."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.config import RunOptions
from compjax.errors import Interrupted
from compjax.runs import checkpoint, curves, hosts, progress, tensorboard
from compjax.runs.checkpoint import Snapshot
from compjax.runs.devices import Wave
from compjax.runs.job import Job
from compjax.runs.store import RunDir
from compjax.training import Scores

_KEPT_PARTS = 10
_log = logging.getLogger(__name__)


class Cell(NamedTuple):
    """A job, and where its result goes."""

    job: Job
    out: RunDir


class Training(NamedTuple):
    """One seed of one training, and the cells that it serves."""

    seed: int
    cells: Sequence[Cell]
    homes: Sequence[RunDir]  # may hold it already: those cells' directories, and finished ones

    @property
    def job(self) -> Job:
        return self.cells[0].job


def scalars(values: Mapping[str, float]) -> dict[str, np.generic]:
    return {k: np.int32(v) if isinstance(v, int) else np.float32(v) for k, v in values.items()}


def seed_key(seed: int) -> np.ndarray:
    """The data of `jax.random.key(seed)`, which can be stored and gathered as it is."""
    return np.array([0, seed], np.uint32)


def title(verb: str, seeds: Sequence[int]) -> str:
    distinct = sorted(set(seeds))
    shown = (
        ", ".join(map(str, distinct)) if len(distinct) < 5 else f"{distinct[0]} to {distinct[-1]}"
    )
    return f"{verb} seed{'s' * (len(distinct) > 1)} {shown}"


@contextlib.contextmanager
def _deferred_signals() -> Iterator[Callable[[], int]]:
    """Notes a first Ctrl-C or SIGTERM rather than dying of it. A second acts at once."""
    received = [0]
    names = [signal.SIGINT, signal.SIGTERM] * (
        threading.current_thread() is threading.main_thread()
    )
    before = {name: signal.getsignal(name) for name in names}

    def restore() -> None:
        for name, handler in before.items():
            signal.signal(name, signal.SIG_DFL if handler is None else handler)

    def note(number: int, frame: Any) -> None:
        received[0] = number
        restore()

    for name in names:
        signal.signal(name, note)
    try:
        yield lambda: received[0]
    finally:
        restore()


def save(trainings: Sequence[Training], snapshots: Sequence[Snapshot]) -> None:
    def write() -> None:
        for training, snapshot in zip(trainings, snapshots, strict=True):
            for cell in training.cells:
                checkpoint.save(cell.out.seed_folder(training.seed), snapshot)

    hosts.on_leader(write)


def train(
    wave: Wave,
    trainings: Sequence[Training],
    snapshots: Sequence[Snapshot],
    stop: int,
    data: PyTree,
    options: RunOptions,
) -> list[Snapshot]:
    """Takes seeds that stand at one step to the step `stop`, with checkpoints on the way."""
    job, step, count = trainings[0].job, snapshots[0].step, len(trainings)
    # Chunks divide the training, so that one compiled scan serves from start to end.
    chunk = math.gcd(max(n for n in range(1, job.chunk + 1) if job.steps % n == 0), step, stop)
    states = wave.stack([snapshot.state for snapshot in snapshots])
    hyper = wave.stack([scalars(training.job.train_hyper) for training in trainings])
    sums = [snapshot.curves for snapshot in snapshots]
    name = title("Training", [training.seed for training in trainings])
    boards = [
        [cell.out.path / "tensorboard" / f"seed-{training.seed}" for cell in training.cells]
        for training in trainings
        if options.tensorboard and hosts.is_leader()
    ]
    saved_at = time.monotonic()
    with (
        _deferred_signals() as received,
        progress.bar(name, job.steps, step, enabled=options.progress) as bar,
        tensorboard.writers(boards, step) as log,
    ):
        while True:
            states, stacked = wave.advance(job.trainer, chunk, states, hyper, data)
            infos = wave.unstack(stacked, count)
            for index, (training, info) in enumerate(zip(trainings, infos, strict=True)):
                was_finite = curves.is_finite(sums[index])
                sums[index] = curves.add(sums[index], info, step, job.steps)
                if was_finite and not curves.is_finite(sums[index]):
                    _log.warning("Seed %d has diverged by step %d.", training.seed, step + chunk)
            step += chunk
            log(step, infos)
            losses = [sum(info["loss"].tolist()) / chunk for info in infos[:5]]
            bar.set_postfix_str("loss " + " ".join(f"{x:.3g}" for x in losses), refresh=False)
            bar.update(chunk)
            is_due = time.monotonic() - saved_at >= options.checkpoint_seconds
            stopping, due = hosts.largest(received(), is_due)
            if stopping or due or step == stop:
                reached = list(map(Snapshot, wave.unstack(states, count), sums))
                save(trainings, reached)
                saved_at = time.monotonic()
                # A signal that came during the last save has no later chunk to be noticed in.
                if stopping := max(stopping, *hosts.largest(received())):
                    raise Interrupted(stopping, step)
                if step == stop:
                    return reached


def score(
    wave: Wave,
    items: Sequence[tuple[Job, int, Snapshot]],
    data: PyTree,
    options: RunOptions,
) -> list[Scores]:
    """Scores each seed. Shares add up over parts, and the first parts' items are listed."""
    evaluator = items[0][0].evaluator
    seeds = wave.stack([(s.state.key, s.state.params, scalars(j.eval_hyper)) for j, _, s in items])
    name = title("Scoring", [seed for _, seed, _ in items])
    total: Scores | None = None
    kept: list[PyTree] = []
    with progress.bar(name, evaluator.parts, enabled=options.progress) as bar:
        for part in range(evaluator.parts):
            scores = hosts.gather(wave.score(evaluator, seeds, data, wave.share(np.int32(part))))
            kept += [scores.items] * (part < _KEPT_PARTS)
            shares, finite = scores[:3], scores.finite
            if total is not None:
                shares, finite = jax.tree.map(np.add, total[:3], shares), total.finite & finite
            total = Scores._make([*shares, finite, kept])
            bar.update()
    return [jax.tree.map(lambda x, i=i: x[i], total) for i in range(len(items))]
