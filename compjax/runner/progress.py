"""Progress bars, on standard error."""

import sys
from typing import Any

from tqdm import tqdm

from compjax.runner import hosts

_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}, {remaining} left{postfix}]"


def bar(title: str, total: int, start: int = 0, *, enabled: bool) -> "tqdm[Any]":
    """A bar with the time left. In a log file, it prints once in ten seconds."""
    return tqdm(
        desc=title,
        total=total,
        initial=start,
        disable=not (enabled and hosts.is_leader()),
        mininterval=0.2 if sys.stderr.isatty() else 10,
        maxinterval=60,
        dynamic_ncols=True,
        bar_format=_FORMAT,
    )
