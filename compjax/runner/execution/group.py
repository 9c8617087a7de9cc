"""Trainings that share their programs: from their checkpoints, or from nothing, to their scores."""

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
from compjax.runner.store import checkpoints
from compjax.runner.store.checkpoints import Snapshot
from compjax.runner.store.directory import RunDir
from compjax.runner.store.outcomes import to_outcome

_log = logging.getLogger(__name__)


def _has_checkpoint(training: Training) -> bool:
    return any(checkpoints.files(cell.out.seed_folder(training.seed)) for cell in training.cells)


@dataclasses.dataclass
class Group:
    """Their experiments have one structure and one shape. With a `source`, they are only scored."""

    trainings: list[Training]
    options: RunOptions
    source: RunDir | None

    def __post_init__(self) -> None:
        self.job = self.trainings[0].job
        experiments = [cell.job.experiment for each in self.trainings for cell in each.cells]
        self._common, self._shared = devices.common(experiments), dict[Any, Experiment]()

    def run(self) -> None:
        waiting = hosts.on_leader(self._unfinished)
        if not waiting:
            return
        # The plan also counts seeds that an interrupted run had finished. A resumed run then
        # compiles the very programs that the first did, and rounds as they do.
        count = len(self.trainings)
        self.trained_together = (
            SeedBatch.plan(count, self.options.seeds_per_device)
            if self.source
            else self._fitted(count, self._lower_training)
        )
        scored = sum(len(each.cells) for each in self.trainings[: self.trained_together.size])
        self.scored_together = self._fitted(scored, self._lower_scoring)
        for indexes in self.trained_together.split(waiting):
            self._finish([self.trainings[index] for index in indexes])

    @functools.cached_property
    def like(self) -> State:
        """One seed's state, as shapes."""
        return jax.eval_shape(devices.init, self.job.experiment, seed_data(0))

    def _place(self, seeds: SeedBatch, experiments: Sequence[Experiment]) -> Placed:
        if seeds.mesh not in self._shared:
            self._shared[seeds.mesh] = seeds.share(self._common)
        return seeds.place(experiments, self._shared[seeds.mesh])

    def _lower(self, seeds: SeedBatch, program: Any, *like: PyTree) -> jax.stages.Lowered:
        placed = self._place(seeds, [self.job.experiment])
        return program.lower(placed, *seeds.stacked_shapes(like))

    def _lower_training(self, seeds: SeedBatch, like: State | None = None) -> jax.stages.Lowered:
        program = seeds.program(devices.advance, loop.chunk_size(self.job))
        return self._lower(seeds, program, like or self.like)

    def _lower_scoring(self, seeds: SeedBatch) -> jax.stages.Lowered:
        arguments = self.like.key, self.like.params, np.int32(0)
        return self._lower(seeds, seeds.program(devices.score), *arguments)

    def _fitted(self, count: int, lower: Callable[[SeedBatch], jax.stages.Lowered]) -> SeedBatch:
        """As many seeds at a time as a device's memory holds, unless the options say how many."""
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
        """Also marks the seeds that an interrupted run had finished as resumed."""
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
        homes = [self.source] if self.source else training.homes
        folders = filter(checkpoints.files, (home.seed_folder(training.seed) for home in homes))
        found = filter(None, (checkpoints.load(folder, self.like) for folder in folders))
        snapshot = max(found, key=lambda snapshot: snapshot.step, default=None)
        if self.source and (step := snapshot.step if snapshot else 0) < self.job.steps:
            raise self.source.unfinished(training.seed, step, self.job.steps)
        return snapshot

    def _start(self, trainings: Sequence[Training]) -> list[Snapshot]:
        stored = hosts.on_leader(lambda: [self._load(training) for training in trainings])
        if all(stored):
            return list(filter(None, stored))
        seeds = self.trained_together
        keys = seeds.stack([seed_data(training.seed) for training in trainings])
        placed = self._place(seeds, [training.job.experiment for training in trainings])
        program, arguments = seeds.program(devices.init), [placed, keys]
        if self.job.start:
            program = seeds.program(devices.start)
            arguments.append(seeds.stack([each.job.start[each.seed] for each in trainings]))
        init = program.lower(*arguments)
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), init.out_info)
        # Tracing, and most of compiling, take one core. Another can compile the start meanwhile.
        background = ThreadPoolExecutor(1)
        compiling = background.submit(init.compile)
        background.shutdown(wait=False)
        stopping.interruptibly(self._lower_training(seeds, like).compile)
        initialize = compiling.result()
        fresh = stopping.interruptibly(
            lambda: seeds.unstack(initialize(*arguments), len(trainings))
        )
        return [old or Snapshot(state, {}) for old, state in zip(stored, fresh, strict=True)]

    def _train(self, trainings: Sequence[Training], snapshots: list[Snapshot]) -> None:
        """Seeds that are behind catch up first, since a batch of them moves in step."""
        for training, snapshot in zip(trainings, snapshots, strict=True):
            if snapshot.step:
                _log.info("Seed %d resumes from step %d.", training.seed, snapshot.step)
            # A cell that joins a sweep late gets its own copy of a finished training.
            if snapshot.step == self.job.steps and len(training.homes) > 1:
                loop.save([training], [snapshot])
        seeds = self.trained_together
        while (start := min(snapshot.step for snapshot in snapshots)) < self.job.steps:
            stop = min((s.step for s in snapshots if s.step > start), default=self.job.steps)
            behind = [index for index, snapshot in enumerate(snapshots) if snapshot.step == start]
            chosen = [trainings[i] for i in behind], [snapshots[i] for i in behind]
            placed = self._place(seeds, [training.job.experiment for training in chosen[0]])
            reached = loop.train(seeds, *chosen, stop, placed, self.options)
            for index, snapshot in zip(behind, reached, strict=True):
                snapshots[index] = snapshot

    def _finish(self, trainings: Sequence[Training]) -> None:
        with progress.phase("Compiling", enabled=self.options.progress):
            snapshots = self._start(trainings)
        is_own = hosts.on_leader(lambda: [_has_checkpoint(training) for training in trainings])
        # A finished training that comes from another cell's folder has not been resumed.
        resumed = [
            snapshot.step if own or snapshot.step < self.job.steps else 0
            for snapshot, own in zip(snapshots, is_own, strict=True)
        ]
        if not self.source:
            self._train(trainings, snapshots)
        items = [
            (cell, training.seed, snapshot, step)
            for training, snapshot, step in zip(trainings, snapshots, resumed, strict=True)
            for cell in training.cells
        ]
        for batch in self.scored_together.split(items):
            seeds = [(cell.job, seed, snapshot) for cell, seed, snapshot, _ in batch]
            placed = self._place(self.scored_together, [job.experiment for job, *_ in seeds])
            scored = loop.score(self.scored_together, seeds, placed, self.options)
            for (cell, seed, snapshot, step), scores in zip(batch, scored, strict=True):
                found = to_outcome(cell.job, seed, snapshot, scores, step, self.options.kernels)
                hosts.on_leader(functools.partial(cell.out.save_seed, seed, *found))
