"""The host's loops over one batch of seeds: training in chunks, and scoring in batches."""

import functools
import logging
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.errors import Interrupted
from compjax.experiment import Scores, State
from compjax.interface.job import Job
from compjax.runner.execution import devices, hosts, progress, stopping, tensorboard
from compjax.runner.execution.devices import Placed, SeedBatch
from compjax.runner.execution.options import RunOptions
from compjax.runner.store import checkpoints, curves
from compjax.runner.store.checkpoints import Snapshot
from compjax.runner.store.directory import RunDir

_KEPT_BATCHES = 10  # of an evaluation, whose items reach `Job.describe`
_log = logging.getLogger(__name__)


class PlannedRun(NamedTuple):
    """A job, and where its result goes."""

    job: Job
    out: RunDir


class Training(NamedTuple):
    """One seed of one training, and the cells that it serves."""

    seed: int
    cells: Sequence[PlannedRun]
    homes: Sequence[RunDir]  # may hold it already: those cells' directories, and finished ones

    @property
    def job(self) -> Job:
        return self.cells[0].job


def title(verb: str, seeds: Sequence[int]) -> str:
    distinct = sorted(set(seeds))
    shown = (
        ", ".join(map(str, distinct)) if len(distinct) < 5 else f"{distinct[0]} to {distinct[-1]}"
    )
    return f"{verb} {'seeds' if len(distinct) > 1 else 'seed'} {shown}"


def save(trainings: Sequence[Training], snapshots: Sequence[Snapshot]) -> None:
    def write() -> None:
        for training, snapshot in zip(trainings, snapshots, strict=True):
            for cell in training.cells:
                checkpoints.save(cell.out.seed_folder(training.seed), snapshot)

    hosts.on_leader(write)


def _status(latest: Sequence[Mapping[str, float]]) -> str:
    """The first few seeds' loss, and their last figures on a development set."""
    names = [name for name in latest[0] if name == "loss" or curves.is_occasional(name)]
    return ", ".join(
        " ".join([name.replace("_", " "), *(f"{x.get(name, np.nan):.3g}" for x in latest[:5])])
        for name in sorted(names, key=curves.is_occasional)
    )


def chunk_size(job: Job) -> int:
    """One that divides the training, so that one program serves, unless that is small."""
    divisor = max(n for n in range(1, job.chunk + 1) if job.steps % n == 0)
    return divisor if 5 * divisor > min(job.chunk, job.steps) else job.chunk


def train(
    seeds: SeedBatch,
    trainings: Sequence[Training],
    snapshots: Sequence[Snapshot],
    stop: int,
    placed: Placed,
    options: RunOptions,
) -> list[Snapshot]:
    """Takes seeds that stand at one step to the step `stop`, with checkpoints on the way."""
    job, step, count = trainings[0].job, snapshots[0].step, len(trainings)
    chunk, states = chunk_size(job), seeds.stack([snapshot.state for snapshot in snapshots])
    sums = [snapshot.curves for snapshot in snapshots]
    latest: list[dict[str, float]] = [{}] * count
    name = title("Training", [training.seed for training in trainings])
    boards = [
        [cell.out.path / "tensorboard" / f"seed-{training.seed}" for cell in training.cells]
        for training in trainings
        if options.tensorboard and hosts.is_leader()
    ]

    def taken_from(step: int) -> int:
        return min(chunk - step % chunk, stop - step)

    @functools.cache
    def compiled(steps: int) -> jax.stages.Compiled:
        lowered = seeds.program(devices.advance, steps).lower(placed, states)
        return stopping.interruptibly(lowered.compile, received)

    def advance(
        now: tuple[State, PyTree] | None,
    ) -> tuple[State, list[PyTree], tuple[State, PyTree] | None]:
        """Finishes the next chunk, which is `now` if it has been started, and may start another."""
        after = step + taken_from(step)
        program = compiled(taken_from(step))
        following = compiled(taken_from(after)) if looks_ahead and after < stop else None

        def work() -> tuple[State, list[PyTree], tuple[State, PyTree] | None]:
            reached, stacked = now or program(placed, states)
            started = following(placed, reached) if following else None
            return reached, seeds.unstack(stacked, count), started

        return stopping.interruptibly(work, received)

    def save_checkpoints() -> list[Snapshot]:
        reached = list(map(Snapshot, seeds.unstack(states, count), sums))
        save(trainings, reached)
        return reached

    # An accelerator works on the next chunk while the host logs and saves this one. A CPU has no
    # time to gain by that, and would only be slower to stop.
    looks_ahead, ahead, saved_at = jax.default_backend() != "cpu", None, time.monotonic()
    with (
        stopping.deferred_signals() as received,
        progress.bar(name, job.steps, step, enabled=options.progress) as bar,
        tensorboard.writers(boards, step) as log,
    ):
        while True:
            try:
                states, infos, ahead = advance(ahead)
            except Interrupted as error:  # the chunk took too long to wait for
                save_checkpoints()
                raise Interrupted(error.signal, step) from None
            taken = taken_from(step)
            for index, (training, info) in enumerate(zip(trainings, infos, strict=True)):
                was_finite = curves.is_finite(sums[index])
                sums[index] = curves.add(sums[index], info, step, job.steps)
                if was_finite and not curves.is_finite(sums[index]):
                    _log.warning("Seed %d has diverged by step %d.", training.seed, step + taken)
            step += taken
            means = list(map(curves.over_chunk, infos))
            log(step, means)
            latest = [old | new for old, new in zip(latest, means, strict=True)]
            bar.set_postfix_str(_status(latest), refresh=False)
            bar.update(taken)
            if job.callback:
                each = zip(trainings, seeds.unstack(states.params, count), means, strict=True)
                for training, params, values in each:
                    job.callback(training.seed, step, params, values)
            is_due = time.monotonic() - saved_at >= options.checkpoint_seconds
            signal, due = hosts.largest(received(), is_due)
            if signal or due or step == stop:
                reached, saved_at = save_checkpoints(), time.monotonic()
                # A signal that came during the last save has no later chunk to be noticed in.
                if signal := max(signal, *hosts.largest(received())):
                    raise Interrupted(signal, step)
                if step == stop:
                    return reached


def score(
    seeds: SeedBatch,
    items: Sequence[tuple[Job, int, Snapshot]],
    placed: Placed,
    options: RunOptions,
) -> list[Scores]:
    """Scores each seed. Shares add up over batches, and the first batches' items are listed."""
    batches = items[0][0].experiment.evaluation_batches
    keys, params = seeds.stack([(each.state.key, each.state.params) for _, _, each in items])
    name = title("Scoring", [seed for _, seed, _ in items])
    total: Scores | None = None
    kept: list[PyTree] = []
    answers: list[PyTree] = []

    def arguments(batch: int) -> tuple[PyTree, ...]:
        return placed, keys, params, seeds.stack([np.int32(batch)])

    def score_batch(batch: int) -> Scores:
        return hosts.gather(program(*arguments(batch)))

    with progress.bar(name, batches, enabled=options.progress) as bar:
        program = stopping.interruptibly(seeds.program(devices.score).lower(*arguments(0)).compile)
        for batch in range(batches):
            scores = stopping.interruptibly(functools.partial(score_batch, batch))
            if batch < _KEPT_BATCHES:
                kept.append(scores.items)
            answers.append(scores.answers)
            shares, finite = scores[:3], scores.finite
            if total is not None:
                shares, finite = jax.tree.map(np.add, total[:3], shares), total.finite & finite
            total = Scores._make([*shares, finite, kept, answers])
            bar.update()
    return [jax.tree.map(lambda x, i=i: x[i], total) for i in range(len(items))]
