"""The loops on the host that train and score one batch of seeds.

Training advances in *chunks*, each of which is one compiled `lax.scan` over some steps. Between two
chunks, the host updates the learning curves, reports progress, saves checkpoints and reacts to
signals.
"""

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

_DESCRIBED_BATCHES = 10  # `Job.describe` is given the items of this many evaluation batches
_log = logging.getLogger(__name__)

_Chunk = tuple[State, PyTree]
"""The states after a chunk of steps, and the curves' values at those steps, on the devices."""


class PlannedRun(NamedTuple):
    """A job, together with the folder `out` that receives its result.

    The code calls a planned run a *cell*, because a sweep has one for each combination of its
    values. A single run is treated as a sweep with one cell.
    """

    job: Job
    out: RunDir


class Training(NamedTuple):
    """The training of one seed, which several cells share if they differ only in evaluation.

    Attributes:
        seed: The number of the seed.
        cells: The cells that still need this seed. Each of them gets a copy of the checkpoints.
        homes: The folders that may already hold a checkpoint of this training. They belong to all
            cells with the same training settings, including those that have finished this seed.
    """

    seed: int
    cells: Sequence[PlannedRun]
    homes: Sequence[RunDir]

    @property
    def job(self) -> Job:
        """The first cell's job, which trains in the same way as those of the other cells."""
        return self.cells[0].job


def _title(verb: str, seeds: Sequence[int]) -> str:
    """Returns the title of a progress bar, such as `Training seeds 0 to 9`."""
    distinct = sorted(set(seeds))
    shown = (
        ", ".join(map(str, distinct)) if len(distinct) < 5 else f"{distinct[0]} to {distinct[-1]}"
    )
    return f"{verb} {'seeds' if len(distinct) > 1 else 'seed'} {shown}"


def save(trainings: Sequence[Training], snapshots: Sequence[Snapshot]) -> None:
    """Writes each training's checkpoint into the folders of all its cells."""

    def write() -> None:
        for training, snapshot in zip(trainings, snapshots, strict=True):
            for cell in training.cells:
                checkpoints.save(cell.out.seed_folder(training.seed), snapshot)

    hosts.on_leader(write)


def _status(latest: Sequence[Mapping[str, float]]) -> str:
    """Returns the text beside the bar: the loss and development scores of the first five seeds."""
    names = [name for name in latest[0] if name == "loss" or curves.is_occasional(name)]
    return ", ".join(
        " ".join([name.replace("_", " "), *(f"{x.get(name, np.nan):.3g}" for x in latest[:5])])
        for name in sorted(names, key=curves.is_occasional)
    )


def chunk_size(job: Job) -> int:
    """Returns the number of steps in a chunk, which is at most `job.chunk`.

    A shorter last chunk needs a second compilation. So this picks a divisor of the number of steps,
    unless the largest divisor would make the chunks very short.
    """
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
    """Trains a batch of seeds up to the step `stop`, and returns their snapshots at that step.

    Args:
        seeds: How the batch is spread over the devices.
        trainings: One training for each seed in the batch.
        snapshots: The current state of each training. All must be at the same step.
        stop: The step to reach.
        placed: The trainings' experiments, on the devices.
        options: The options for checkpoints, progress and TensorBoard.

    Raises:
        Interrupted: Ctrl-C or SIGTERM arrived. A checkpoint has been saved.
    """
    job, step, count = trainings[0].job, snapshots[0].step, len(trainings)
    chunk, states = chunk_size(job), seeds.stack([snapshot.state for snapshot in snapshots])
    sums = [snapshot.curves for snapshot in snapshots]
    latest: list[dict[str, float]] = [{}] * count
    name = _title("Training", [training.seed for training in trainings])
    log_folders = [
        [cell.out.path / "tensorboard" / f"seed-{training.seed}" for cell in training.cells]
        for training in trainings
        if options.tensorboard and hosts.is_leader()
    ]

    def steps_from(step: int) -> int:
        """Returns the length of the chunk that starts at `step`."""
        return min(chunk - step % chunk, stop - step)

    @functools.cache
    def compiled(steps: int) -> jax.stages.Compiled:
        lowered = seeds.program(devices.advance, steps).lower(placed, states)
        return stopping.interruptibly(lowered.compile, received)

    def advance(under_way: _Chunk | None) -> tuple[State, list[PyTree], _Chunk | None]:
        """Finishes the next chunk, which may be `under_way` already, and may start the one after.

        It returns the new states, each seed's curves over the chunk, and any chunk that it started.
        """
        after = step + steps_from(step)
        program = compiled(steps_from(step))
        following = compiled(steps_from(after)) if looks_ahead and after < stop else None

        def work() -> tuple[State, list[PyTree], _Chunk | None]:
            reached, stacked = under_way or program(placed, states)
            started = following(placed, reached) if following else None
            return reached, seeds.unstack(stacked, count), started

        return stopping.interruptibly(work, received)

    def save_checkpoints() -> list[Snapshot]:
        reached = list(map(Snapshot, seeds.unstack(states, count), sums))
        save(trainings, reached)
        return reached

    # An accelerator works on the next chunk while the host logs and saves this one. A CPU would
    # gain no time in that way, and would only be slower to stop.
    looks_ahead, ahead, saved_at = jax.default_backend() != "cpu", None, time.monotonic()
    with (
        stopping.deferred_signals() as received,
        progress.bar(name, job.steps, step, enabled=options.progress) as bar,
        tensorboard.writers(log_folders, step) as log,
    ):
        while True:
            try:
                states, chunk_curves, ahead = advance(ahead)
            except Interrupted as error:  # a signal came, and the chunk did not finish in time
                save_checkpoints()
                raise Interrupted(error.signal, step) from None
            taken = steps_from(step)
            for index, (training, series) in enumerate(zip(trainings, chunk_curves, strict=True)):
                was_finite = curves.is_finite(sums[index])
                sums[index] = curves.add(sums[index], series, step, job.steps)
                if was_finite and not curves.is_finite(sums[index]):
                    _log.warning("Seed %d has diverged by step %d.", training.seed, step + taken)
            step += taken
            means = list(map(curves.over_chunk, chunk_curves))
            log(step, means)
            latest = [old | new for old, new in zip(latest, means, strict=True)]
            bar.set_postfix_str(_status(latest), refresh=False)
            bar.update(taken)
            if job.callback:
                all_params = seeds.unstack(states.params, count)
                for training, params, values in zip(trainings, all_params, means, strict=True):
                    job.callback(training.seed, step, params, values)
            is_due = time.monotonic() - saved_at >= options.checkpoint_seconds
            # All processes must save or stop at the same step, if any of them has reason to.
            signal, is_any_due = hosts.largest(received(), is_due)
            if signal or is_any_due or step == stop:
                reached, saved_at = save_checkpoints(), time.monotonic()
                # Look again: after the last save, no later chunk would notice a new signal.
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
    """Scores a batch of seeds, each of which is given as its job, its number and its snapshot.

    The counts are summed over the batches of the evaluation. In the returned `Scores`, `answers` is
    a list with an entry for every evaluation batch, and `items` is such a list for the first few.
    """
    batches = items[0][0].experiment.evaluation_batches
    keys, params = seeds.stack([(saved.state.key, saved.state.params) for *_, saved in items])
    name = _title("Scoring", [seed for _, seed, _ in items])
    total: Scores | None = None
    described: list[PyTree] = []
    answers: list[PyTree] = []

    def arguments(batch: int) -> tuple[PyTree, ...]:
        return placed, keys, params, seeds.stack([np.int32(batch)])

    def score_batch(batch: int) -> Scores:
        return hosts.gather(program(*arguments(batch)))

    with progress.bar(name, batches, enabled=options.progress) as bar:
        program = stopping.interruptibly(seeds.program(devices.score).lower(*arguments(0)).compile)
        for batch in range(batches):
            scores = stopping.interruptibly(functools.partial(score_batch, batch))
            if batch < _DESCRIBED_BATCHES:
                described.append(scores.items)
            answers.append(scores.answers)
            shares, finite = scores[:3], scores.finite  # `counts`, `analysis` and `search`
            if total is not None:
                shares, finite = jax.tree.map(np.add, total[:3], shares), total.finite & finite
            total = Scores._make([*shares, finite, described, answers])
            bar.update()
    return [jax.tree.map(lambda x, i=i: x[i], total) for i in range(len(items))]
