"""Carrying jobs from wherever their directories stand to their results."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from compjax.errors import InputError
from compjax.interface.job import Choice
from compjax.runner.execution import hosts, progress
from compjax.runner.execution.choosing import settled
from compjax.runner.execution.group import Group
from compjax.runner.execution.loop import PlannedRun, Training
from compjax.runner.execution.options import RunOptions
from compjax.runner.store.directory import RunDir
from compjax.runner.store.outcomes import Outcome, Result


def execute(
    cells: Sequence[PlannedRun],
    seeds: Sequence[int],
    options: RunOptions,
    source: RunDir | None = None,
) -> list[Result]:
    """Trains and scores whatever the cells still lack.

    With a `source`, nothing is trained: the finished checkpoints there are scored.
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
        with progress.phase("Choosing from the training data", enabled=options.progress):
            cells = list(_settled(cells))
        for trainings in _plan(cells, earlier, seeds):
            Group(trainings, options, source).run()

        def finish() -> list[Result]:
            pairs = zip(cells, earlier, strict=True)
            return [cell.out.finish(cell.job, done, seeds) for cell, done in pairs]

        return hosts.on_leader(finish)


def _training(cell: PlannedRun) -> tuple[Any, ...]:
    return tuple(cell.job.config.training.values())


def _settled(cells: Sequence[PlannedRun]) -> Iterator[PlannedRun]:
    """Each training chooses once, and its directories keep the choice."""
    choices: dict[tuple[Any, ...], Choice | None] = {}
    for cell in cells:
        stored = hosts.on_leader(cell.out.choice) if cell.job.chooser else None
        job = settled(cell.job, stored or choices.get(_training(cell)))
        if job.choice:
            choices[_training(cell)] = job.choice
            hosts.on_leader(functools.partial(cell.out.keep_choice, job.choice))
        yield cell._replace(job=job)


def _plan(
    cells: Sequence[PlannedRun], earlier: Sequence[Container[int]], seeds: Sequence[int]
) -> list[list[Training]]:
    """The trainings still needed, grouped by their programs. Cells that train alike share one."""
    homes, sharing = defaultdict(list), defaultdict(list)
    for cell, finished in zip(cells, earlier, strict=True):
        leaves, structure = jax.tree.flatten(cell.job.experiment)
        program = structure, tuple((np.shape(x), jax.dtypes.result_type(x)) for x in leaves)
        training = _training(cell)
        homes[training].append(cell.out)
        sharing[program, training].append((cell, finished))
    groups = defaultdict(list)
    for ((program, training), members), seed in itertools.product(sharing.items(), seeds):
        if waiting := [cell for cell, finished in members if seed not in finished]:
            groups[program].append(Training(seed, waiting, homes[training]))
    return list(groups.values())
