"""Finds metrics by name, and checks them before a run uses them.

A metric takes a prediction and its target as strings, and returns a *verdict*: whether the
prediction is right.
"""

import contextlib
import hashlib
import importlib.util
import inspect
import math
import re
import site
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from compjax.errors import InputError, did_you_mean
from compjax.scoring.clauses import conjuncts
from compjax.scoring.official import okapi, recogs, slog

Metric = Callable[[str, str], bool]
_TRIED_TARGETS = 200  # A built-in metric is tried on at most this many targets before a run.


def exact(prediction: str, target: str) -> bool:
    """Returns whether a prediction has exactly the target's words, in the target's order.

    Args:
        prediction: A model's answer.
        target: The right answer.

    Examples:
        >>> from compjax import scoring
        >>> scoring.exact("JUMP  JUMP", "JUMP JUMP"), scoring.exact("JUMP", "JUMP JUMP")
        (True, False)
    """
    return prediction.split() == target.split()


METRICS: dict[str, Metric] = {x.__name__: x for x in (exact, recogs, slog, okapi, conjuncts)}


def check_name(name: str) -> None:
    """Refuses a name that is neither a built-in metric's nor of the form `module:function`."""
    if name not in METRICS and not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise InputError(
            f"--metric must be {', '.join(METRICS)} or module:function, not {name!r}."
            f"{did_you_mean(name, METRICS)}"
        )


@contextlib.contextmanager
def _current_folder_importable() -> Iterator[None]:
    before = list(sys.path)
    sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = before


def find(name: str) -> Metric:
    """Returns a built-in metric, or imports the user's own, from the current folder if need be."""
    if name in METRICS:
        return METRICS[name]
    module, _, function = name.partition(":")
    try:
        with _current_folder_importable():
            metric = getattr(importlib.import_module(module), function, None)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"--metric {name}: cannot import {module} ({error}).") from error
    if not callable(metric):
        raise InputError(f"--metric {name}: {module} has no function {function}.")
    return metric


def check_stored(name: str) -> None:
    """Refuses a stored run's metric if it comes from the standard library or an installed package.

    People share runs, and scoring another person's run must not call a function of their choice.
    """
    if name in METRICS or (module := name.partition(":")[0].partition(".")[0]) == "__main__":
        return
    with _current_folder_importable():
        spec = importlib.util.find_spec(module)
    libraries = {sys.prefix, sys.base_prefix, site.getuserbase()}
    places = spec and [*(spec.submodule_search_locations or ()), *filter(None, [spec.origin])]
    if module in sys.stdlib_module_names or any(
        Path(place).is_relative_to(folder) for place in places or () for folder in libraries
    ):
        raise InputError(f"This run names the metric {name}. To call that, pass --metric {name}.")


def version(name: str) -> str | None:
    """Hashes the source of a user's metric, so that an edited one counts as another metric."""
    if name in METRICS:
        return None
    try:
        source = inspect.getsource(find(name))
    except (OSError, TypeError):  # A function that is built in or typed at a prompt has no source.
        return None
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def verdict(metric: Metric, prediction: str, target: str) -> bool:
    """Applies a metric. An empty prediction is wrong, and a metric never sees one."""
    result: Any = bool(prediction) and metric(prediction, target)
    if result not in (True, False):
        raise InputError(f"A metric must return True or False, and yours returned {result!r}.")
    return bool(result)


def check_fits(name: str, targets: Sequence[str]) -> None:
    """Tries a metric on the targets, so that one which cannot score them fails before training."""
    metric = find(name)
    if name in METRICS:
        tried = targets[:: math.ceil(len(targets) / _TRIED_TARGETS)]
        rejected = [target for target in tried if not metric(target, target)]
        if 2 * len(rejected) > len(tried):
            raise InputError(
                f"--metric {name} cannot read the notation of these targets: it rejects even a "
                f"perfect answer, such as {rejected[0][:80]!r}. Try --metric conjuncts."
            )
        return
    for prediction in (targets[0], targets[-1]):
        try:
            verdict(metric, prediction, targets[0])
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"--metric {name} must take a prediction and a target, both as strings. On a test "
                f"target it raised {error!r}."
            ) from error
