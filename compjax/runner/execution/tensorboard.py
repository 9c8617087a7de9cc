"""Learning curves for TensorBoard, while a training runs."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compjax.errors import InputError

Log = Callable[[int, Sequence[Mapping[str, float]]], None]


def writer_class() -> Any:
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise InputError('--tensorboard needs: pip install "compjax[tensorboard]"') from error
    return SummaryWriter


@contextlib.contextmanager
def writers(folders: Sequence[Sequence[Path]], start: int) -> Iterator[Log]:
    """A function that logs each seed's means over the last chunk, to each of that seed's folders.

    Points after `start`, which a killed run may have left, are hidden.
    """
    with contextlib.ExitStack() as stack:
        boards = [
            (index, stack.enter_context(writer_class()(str(folder), purge_step=start + 1)))
            for index, each in enumerate(folders)
            for folder in each
        ]

        def log(step: int, infos: Sequence[Mapping[str, float]]) -> None:
            for index, board in boards:
                for name, value in infos[index].items():
                    board.add_scalar(name, value, step)

        yield log
