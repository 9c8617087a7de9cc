"""Carrying jobs from wherever their directories stand to their results."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

import jax

from compjax.errors import InputError
from compjax.experiment import Experiment, State
from compjax.keys import seed_data
from compjax.runner import checkpoint, devices, hosts, loop
from compjax.runner.checkpoint import Snapshot
from compjax.runner.devices import SeedBatch
from compjax.runner.loop import PlannedRun, Training
from compjax.runner.options import RunOptions
from compjax.runner.results import Outcome, Result, to_outcome
from compjax.runner.store import RunDir
from compjax.settings import Role

_log = logging.getLogger(__name__)


def execute(
    cells: Sequence[PlannedRun],
    seeds: Sequence[int],
    options: RunOptions,
    source: RunDir | None = None,
) -> list[Result]:
    """Trains and scores whatever the cells still lack.

    Cells may differ only in traced settings, and in the kernels that those imply. With a `source`,
    nothing is trained: the finished checkpoints there are scored.
    """
    with contextlib.ExitStack() as stack:

        def claim() -> list[dict[int, Outcome]]:
            for cell in cells:
                stack.enter_context(cell.out.locked())
            return [cell.out.claim(cell.job, [] if source else seeds) for cell in cells]

        mine = (
            [[cell.job.config, cell.job.checksums, cell.job.fingerprint] for cell in cells],
            list(seeds),
        )
        if hosts.largest(hosts.on_leader(lambda: mine) != mine)[0]:
            raise InputError("The processes of this run differ in their settings, seeds or data.")
        earlier = hosts.on_leader(claim)
        for trainings in _plan(cells, earlier, seeds):
            _Group(trainings, options, source).run()

        def finish() -> list[Result]:
            pairs = zip(cells, earlier, strict=True)
            return [cell.out.finish(cell.job, done, seeds) for cell, done in pairs]

        return hosts.on_leader(finish)


def _plan(
    cells: Sequence[PlannedRun], earlier: Sequence[Container[int]], seeds: Sequence[int]
) -> list[list[Training]]:
    """The trainings still needed, grouped by their kernels. Cells with equal rates share one."""
    sharing = defaultdict(list)
    for cell, finished in zip(cells, earlier, strict=True):
        kernels, settings = (
            jax.tree.structure(cell.job.experiment),
            cell.job.config.select(Role.TRAINING),
        )
        sharing[kernels, tuple(settings.values())].append((cell, finished))
    groups = defaultdict(list)
    for ((kernels, _), members), seed in itertools.product(sharing.items(), seeds):
        if waiting := [cell for cell, finished in members if seed not in finished]:
            groups[kernels].append(Training(seed, waiting, [cell.out for cell, _ in members]))
    return list(groups.values())


@dataclasses.dataclass
class _Group:
    """Trainings that share their compiled kernels and their data."""

    trainings: list[Training]
    options: RunOptions
    source: RunDir | None

    def __post_init__(self) -> None:
        # The plan also counts seeds that an interrupted run had finished. A resumed run then
        # compiles the very programs that the first did, and rounds as they do.
        self.job = self.trainings[0].job
        self.trained_together = SeedBatch.plan(len(self.trainings), self.options.seeds_per_device)
        scored = sum(
            len(training.cells) for training in self.trainings[: self.trained_together.size]
        )
        self.scored_together = SeedBatch.plan(scored, self.options.seeds_per_device)
        self._shared: dict[Any, Experiment] = {}

    def _arrays(self, seeds: SeedBatch) -> Experiment:
        if seeds.mesh not in self._shared:
            self._shared[seeds.mesh] = seeds.share_arrays(self.job.experiment)
        return self._shared[seeds.mesh]

    @functools.cached_property
    def like(self) -> State:
        return jax.eval_shape(devices.init, self.job.experiment, seed_data(0))

    def run(self) -> None:
        for trainings in self.trained_together.split(hosts.on_leader(self._unfinished)):
            self._finish([self.trainings[index] for index in trainings])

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
        folders = filter(checkpoint.files, (home.seed_folder(training.seed) for home in homes))
        found = filter(None, (checkpoint.load(folder, self.like) for folder in folders))
        snapshot = max(found, key=lambda snapshot: snapshot.step, default=None)
        if self.source and (step := snapshot.step if snapshot else 0) < self.job.steps:
            raise self.source.unfinished(training.seed, step, self.job.steps)
        return snapshot

    def _start(self, trainings: Sequence[Training]) -> list[Snapshot]:
        stored = hosts.on_leader(lambda: [self._load(training) for training in trainings])
        if all(stored):
            return list(filter(None, stored))
        keys = self.trained_together.stack([seed_data(training.seed) for training in trainings])
        experiments = [training.job.experiment for training in trainings]
        placed = self.trained_together.place(experiments, self._arrays(self.trained_together))
        states = self.trained_together.program(devices.init)(placed, keys)
        fresh = self.trained_together.unstack(states, len(trainings))
        return [old or Snapshot(state, {}) for old, state in zip(stored, fresh, strict=True)]

    def _train(self, trainings: Sequence[Training], snapshots: list[Snapshot]) -> None:
        """Seeds that are behind catch up first, since a batch of them moves in step."""
        for training, snapshot in zip(trainings, snapshots, strict=True):
            if snapshot.step:
                _log.info("Seed %d resumes from step %d.", training.seed, snapshot.step)
            # A cell that joins a sweep late gets its own copy of a finished training.
            if snapshot.step == self.job.steps and len(training.homes) > 1:
                loop.save([training], [snapshot])
        while (start := min(snapshot.step for snapshot in snapshots)) < self.job.steps:
            stop = min((s.step for s in snapshots if s.step > start), default=self.job.steps)
            behind = [index for index, snapshot in enumerate(snapshots) if snapshot.step == start]
            chosen = [trainings[i] for i in behind], [snapshots[i] for i in behind]
            reached = loop.train(
                self.trained_together,
                *chosen,
                stop,
                self._arrays(self.trained_together),
                self.options,
            )
            for index, snapshot in zip(behind, reached, strict=True):
                snapshots[index] = snapshot

    def _finish(self, trainings: Sequence[Training]) -> None:
        snapshots = self._start(trainings)
        resumed = [0 if self.source else snapshot.step for snapshot in snapshots]
        if not self.source:
            self._train(trainings, snapshots)
        items = [
            (cell, training.seed, snapshot, step)
            for training, snapshot, step in zip(trainings, snapshots, resumed, strict=True)
            for cell in training.cells
        ]
        for batch in self.scored_together.split(items):
            seeds = [(cell.job, seed, snapshot) for cell, seed, snapshot, _ in batch]
            scored = loop.score(
                self.scored_together, seeds, self._arrays(self.scored_together), self.options
            )
            for (cell, seed, snapshot, step), scores in zip(batch, scored, strict=True):
                found = to_outcome(cell.job, snapshot, scores, step, self.options.kernels)
                hosts.on_leader(functools.partial(cell.out.save_seed, seed, *found))
