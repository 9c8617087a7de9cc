"""Initializes or resumes, trains and scores a group of trainings that share compiled programs."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.experiment import Experiment, State
from compjax.keys import seed_data
from compjax.runner.execution import devices, hosts, loop, progress, stopping
from compjax.runner.execution.devices import Placed, SeedBatch
from compjax.runner.execution.loop import Training
from compjax.runner.execution.options import RunOptions
from compjax.runner.execution.sharded_seed import ShardedSeed
from compjax.runner.store import checkpoints
from compjax.runner.store.checkpoints import Snapshot
from compjax.runner.store.directory import RunDir
from compjax.runner.store.outcomes import to_outcome

_log = logging.getLogger(__name__)


def _has_checkpoint(training: Training) -> bool:
    return any(checkpoints.files(cell.out.seed_folder(training.seed)) for cell in training.cells)


@dataclasses.dataclass
class Group:
    """Trainings whose experiments have the same structure and the same shapes.

    A *training* trains one configuration from one seed. A *cell* is one combination of settings in
    a sweep, and cells that differ only in evaluation share their trainings. An *outcome* is the
    stored result of one seed in one cell.

    Attributes:
        trainings: The trainings in the group. One that several cells share is listed only once.
        options: How to carry them out.
        source: For `evaluate`, the folder from which the trained weights are read. If it is given,
            the trainings are only scored.
    """

    trainings: list[Training]
    options: RunOptions
    source: RunDir | None

    def __post_init__(self) -> None:
        self.job = self.trainings[0].job
        experiments = [cell.job.experiment for each in self.trainings for cell in each.cells]
        self._common = devices.common(experiments)
        self._shared: dict[Any, Experiment] = {}  # the common arrays, as placed on each mesh

    def run(self) -> None:
        """Trains and scores the unfinished trainings batch by batch, and stores their outcomes."""
        waiting = hosts.on_leader(self._unfinished)
        if not waiting:
            return
        # The batch size also counts the seeds that an interrupted run had finished. A resumed run
        # then compiles the same programs as the first attempt, and so it rounds in the same way.
        count = len(self.trainings)
        if self.source:
            self.training_batch = SeedBatch.plan(count, self.options.seeds_per_device)
        elif self.options.shard:
            self.training_batch = ShardedSeed.on_all_devices()
        else:
            self.training_batch = self._largest_batch(count, self._lower_training)
        scored = sum(len(each.cells) for each in self.trainings[: self.training_batch.size])
        self.scoring_batch = self._largest_batch(scored, self._lower_scoring)
        for indexes in self.training_batch.split(waiting):
            self._train_and_score([self.trainings[index] for index in indexes])

    @functools.cached_property
    def state_shapes(self) -> State:
        """The shapes and dtypes of one seed's state."""
        return jax.eval_shape(devices.init, self.job.experiment, seed_data(0))

    def _place(self, seeds: SeedBatch, experiments: Sequence[Experiment]) -> Placed:
        """Puts experiments on the devices. The arrays that they share are transferred only once."""
        if seeds.mesh not in self._shared:
            self._shared[seeds.mesh] = seeds.share(self._common)
        return seeds.place(experiments, self._shared[seeds.mesh])

    def _lower(self, seeds: SeedBatch, program: Any, *shapes: PyTree) -> jax.stages.Lowered:
        placed = self._place(seeds, [self.job.experiment])
        return program.lower(placed, *seeds.stacked_shapes(shapes))

    def _lower_training(self, seeds: SeedBatch, shapes: State | None = None) -> jax.stages.Lowered:
        program = seeds.program(devices.advance, loop.chunk_size(self.job))
        return self._lower(seeds, program, shapes or self.state_shapes)

    def _lower_scoring(self, seeds: SeedBatch) -> jax.stages.Lowered:
        arguments = self.state_shapes.key, self.state_shapes.params, np.int32(0)
        return self._lower(seeds, seeds.program(devices.score), *arguments)

    def _largest_batch(
        self, count: int, lower: Callable[[SeedBatch], jax.stages.Lowered]
    ) -> SeedBatch:
        """Plans the largest batch, of up to `count` seeds, whose program fits in a device's memory.

        The option `seeds_per_device` overrides this search.
        """
        seeds = SeedBatch.plan(count, self.options.seeds_per_device)
        limit = None if self.options.seeds_per_device else devices.memory_limit()
        while limit and seeds.width > 1:
            with progress.phase("Compiling", enabled=self.options.progress):
                needed = devices.memory_needed(stopping.interruptibly(lower(seeds).compile))
            if needed <= limit:
                break
            seeds = SeedBatch.plan(count, max(1, seeds.width * limit // needed))
        return seeds

    def _unfinished(self) -> list[int]:
        """Returns the indexes of the trainings for which some cell has no outcome yet.

        Any outcome already on disk was left by an interrupted run. Unless this group only scores,
        such an outcome is marked as resumed from the last step, if it has no resume step yet.
        """
        indexes = []
        for index, (seed, cells, _) in enumerate(self.trainings):
            outcomes = [cell.out.outcome(seed) for cell in cells]
            if not all(outcomes):
                indexes.append(index)
            for cell, outcome in zip(cells, outcomes, strict=True):
                if outcome and not outcome.resumed_from_step and not self.source:
                    cell.out.save_outcome(seed, outcome._replace(resumed_from_step=self.job.steps))
        return indexes

    def _load(self, training: Training) -> Snapshot | None:
        """Returns the most advanced checkpoint of a training, or None if it has no checkpoint."""
        homes = [self.source] if self.source else training.homes
        folders = filter(checkpoints.files, (home.seed_folder(training.seed) for home in homes))
        loaded = filter(None, (checkpoints.load(folder, self.state_shapes) for folder in folders))
        snapshot = max(loaded, key=lambda snapshot: snapshot.step, default=None)
        if self.source and (step := snapshot.step if snapshot else 0) < self.job.steps:
            raise self.source.unfinished_error(training.seed, step, self.job.steps)
        return snapshot

    def _start(self, trainings: Sequence[Training]) -> list[Snapshot]:
        """Returns each training's checkpoint, or a newly initialized state if it has none."""
        stored = hosts.on_leader(lambda: [self._load(training) for training in trainings])
        if all(stored):
            return list(filter(None, stored))
        seeds = self.training_batch
        keys = seeds.stack([seed_data(training.seed) for training in trainings])
        placed = self._place(seeds, [training.job.experiment for training in trainings])
        program, arguments = seeds.program(devices.init), [placed, keys]
        if self.job.start:
            program = seeds.program(devices.start)
            arguments.append(seeds.stack([each.job.start[each.seed] for each in trainings]))
        init = program.lower(*arguments)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), init.out_info)
        # Tracing and compiling mostly use one core. So a second thread compiles the initialization
        # while this thread compiles the training step.
        background = ThreadPoolExecutor(1)
        compiling = background.submit(init.compile)
        background.shutdown(wait=False)
        stopping.interruptibly(self._lower_training(seeds, shapes).compile)
        initialize = compiling.result()
        fresh = stopping.interruptibly(
            lambda: seeds.unstack(initialize(*arguments), len(trainings))
        )
        return [old or Snapshot(state, {}) for old, state in zip(stored, fresh, strict=True)]

    def _train(self, trainings: Sequence[Training], snapshots: list[Snapshot]) -> None:
        """Trains a batch to its last step, and updates `snapshots` in place.

        The seeds in one program must all be at the same step, so any that are behind catch up
        first.
        """
        for training, snapshot in zip(trainings, snapshots, strict=True):
            if snapshot.step:
                _log.info("Seed %d resumes from step %d.", training.seed, snapshot.step)
            # If another cell has already finished this training, as when a sweep is extended, its
            # final checkpoint is copied into the folders of the cells that still need it.
            if snapshot.step == self.job.steps and len(training.homes) > 1:
                loop.save([training], [snapshot])
        seeds = self.training_batch
        while (start := min(snapshot.step for snapshot in snapshots)) < self.job.steps:
            stop = min((s.step for s in snapshots if s.step > start), default=self.job.steps)
            behind = [index for index, snapshot in enumerate(snapshots) if snapshot.step == start]
            batch, current = [trainings[i] for i in behind], [snapshots[i] for i in behind]
            placed = self._place(seeds, [training.job.experiment for training in batch])
            reached = loop.train(seeds, batch, current, stop, placed, self.options)
            for index, snapshot in zip(behind, reached, strict=True):
                snapshots[index] = snapshot

    def _train_and_score(self, trainings: Sequence[Training]) -> None:
        """Trains one batch, scores it for each of its cells, and stores the outcomes."""
        with progress.phase("Compiling", enabled=self.options.progress):
            snapshots = self._start(trainings)
        had_checkpoints = hosts.on_leader(lambda: list(map(_has_checkpoint, trainings)))
        # A seed does not count as resumed if it only reuses another cell's final checkpoint.
        resumed = [
            snapshot.step if had_checkpoint or snapshot.step < self.job.steps else 0
            for snapshot, had_checkpoint in zip(snapshots, had_checkpoints, strict=True)
        ]
        if not self.source:
            self._train(trainings, snapshots)
        items = [
            (cell, training.seed, snapshot, step)
            for training, snapshot, step in zip(trainings, snapshots, resumed, strict=True)
            for cell in training.cells
        ]
        for batch in self.scoring_batch.split(items):
            seeds = [(cell.job, seed, snapshot) for cell, seed, snapshot, _ in batch]
            placed = self._place(self.scoring_batch, [job.experiment for job, *_ in seeds])
            scored = loop.score(self.scoring_batch, seeds, placed, self.options)
            for (cell, seed, snapshot, step), scores in zip(batch, scored, strict=True):
                outcome, findings, lines = to_outcome(
                    cell.job, seed, snapshot, scores, step, self.options.kernels
                )
                hosts.on_leader(
                    functools.partial(cell.out.save_seed, seed, outcome, findings, lines)
                )
