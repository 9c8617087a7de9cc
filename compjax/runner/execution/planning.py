"""Works out what a set of runs still needs, has it trained and scored, and writes the results."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from compjax.config import no_effect
from compjax.errors import InputError
from compjax.interface.job import Choice
from compjax.runner.execution import hosts, progress
from compjax.runner.execution.choosing import make_choice
from compjax.runner.execution.group import Group
from compjax.runner.execution.loop import PlannedRun, Training
from compjax.runner.execution.options import RunOptions
from compjax.runner.store import resuming
from compjax.runner.store.directory import RunDir
from compjax.runner.store.figures import Outcome, Result
from compjax.runner.store.locks import locked


def execute(
    cells: Sequence[PlannedRun],
    seeds: Sequence[int],
    options: RunOptions,
    source: RunDir | None = None,
) -> list[Result]:
    """Trains and scores every seed that a cell does not have yet, and returns each cell's result.

    Args:
        cells: The runs to complete. There is one for each cell of a sweep, or else just one.
        seeds: The seeds that every cell should have.
        options: How to carry out the runs.
        source: For `evaluate`, the folder of the stored training. Its final checkpoints are scored,
            and nothing is trained.
    """
    if options.shard and not all(cell.job.can_shard for cell in cells):
        raise InputError(no_effect("shard", "a run that fine-tunes a pretrained --model"))
    _check_processes_agree(cells, seeds)
    with contextlib.ExitStack() as stack:

        def claim() -> list[dict[int, Outcome]]:
            for cell in cells:
                stack.enter_context(locked(cell.out.path))
            return [resuming.claim(cell.out, cell.job, [] if source else seeds) for cell in cells]

        earlier = hosts.on_leader(claim)
        with progress.phase("Choosing from the training data", enabled=options.progress):
            cells = list(_make_choices(cells))
        for trainings in _plan(cells, earlier, seeds):
            Group(trainings, options, source).run()

        def finish() -> list[Result]:
            pairs = zip(cells, earlier, strict=True)
            return [cell.out.finish(cell.job, done, seeds) for cell, done in pairs]

        return hosts.on_leader(finish)


def _check_processes_agree(cells: Sequence[PlannedRun], seeds: Sequence[int]) -> None:
    jobs = [[cell.job.config, cell.job.checksums, cell.job.fingerprint] for cell in cells]
    request = jobs, list(seeds)
    (any_differs,) = hosts.largest(hosts.on_leader(lambda: request) != request)
    if any_differs:
        raise InputError("The processes of this run differ in their settings, seeds or data.")


def _training_settings(cell: PlannedRun) -> tuple[Any, ...]:
    """Returns the values that decide the weights. Cells that agree on them share a training."""
    return tuple(cell.job.config.training.values())


def _make_choices(cells: Sequence[PlannedRun]) -> Iterator[PlannedRun]:
    """Yields the cells with their choices made and stored. Cells that train alike choose once."""
    choices: dict[tuple[Any, ...], Choice | None] = {}
    for cell in cells:
        stored = hosts.on_leader(cell.out.choice) if cell.job.chooser else None
        job = make_choice(cell.job, stored or choices.get(_training_settings(cell)))
        if job.choice:
            choices[_training_settings(cell)] = job.choice
            hosts.on_leader(functools.partial(cell.out.save_choice, job.choice))
        yield cell._replace(job=job)


def _plan(
    cells: Sequence[PlannedRun], earlier: Sequence[Container[int]], seeds: Sequence[int]
) -> list[list[Training]]:
    """Returns the trainings that are still needed, in groups that share their compiled programs.

    `earlier` holds the seeds that each cell has already finished.
    """
    homes, sharing = defaultdict(list), defaultdict(list)
    for cell, finished in zip(cells, earlier, strict=True):
        leaves, structure = jax.tree.flatten(cell.job.experiment)
        # Experiments with the same structure, shapes and dtypes compile to the same program.
        program = structure, tuple((np.shape(x), jax.dtypes.result_type(x)) for x in leaves)
        training = _training_settings(cell)
        homes[training].append(cell.out)
        sharing[program, training].append((cell, finished))
    groups = defaultdict(list)
    for ((program, training), members), seed in itertools.product(sharing.items(), seeds):
        if waiting := [cell for cell, finished in members if seed not in finished]:
            groups[program].append(Training(seed, waiting, homes[training]))
    return list(groups.values())
