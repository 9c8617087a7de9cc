"""Writes learning curves for TensorBoard while a training runs."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compjax.errors import InputError

Log = Callable[[int, Sequence[Mapping[str, float]]], None]


def writer_class() -> Any:
    """Imports and returns the writer of tensorboardX, which is an optional dependency."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise InputError('To use --tensorboard, run: pip install "compjax[tensorboard]"') from error
    return SummaryWriter


@contextlib.contextmanager
def writers(folders: Sequence[Sequence[Path]], start: int) -> Iterator[Log]:
    """Yields a function `log(step, means)`, which writes each seed's values to that seed's folders.

    TensorBoard is told to hide any points after the step `start`, which a killed run may have left.
    """
    with contextlib.ExitStack() as stack:
        boards = [
            (index, stack.enter_context(writer_class()(str(folder), purge_step=start + 1)))
            for index, seed_folders in enumerate(folders)
            for folder in seed_folders
        ]

        def log(step: int, means: Sequence[Mapping[str, float]]) -> None:
            for index, board in boards:
                for name, value in means[index].items():
                    board.add_scalar(name, value, step)

        yield log
