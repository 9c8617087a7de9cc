"""Calling any Flax module: telling it whether it trains, with dropout and batch statistics."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
from jaxtyping import PRNGKeyArray, PyTree

from compjax.errors import InputError
from compjax.experiment import BATCH_STATS
from compjax.keys import stream

# The names under which Flax code asks for its mode, each with its value in training.
_MODE_NAMES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def _is_nnx(module: nn.Module) -> bool:
    """Whether it came from `nnx.bridge.to_linen`. Importing NNX to ask would slow every start."""
    return hasattr(module, "nnx_class")


def definition(module: nn.Module) -> Any:
    """The class that has its methods."""
    return module.nnx_class if _is_nnx(module) else type(module)


def _mode_arguments(function: Callable[..., Any], train: bool) -> dict[str, bool]:
    taken = inspect.signature(function).parameters
    return {name: value == train for name, value in _MODE_NAMES.items() if name in taken}


def _mode_attributes(module: nn.Module, train: bool) -> dict[str, Any]:
    """Flax takes a mode as an attribute or as an argument, so one that is None is left alone."""
    fields = {f.name for f in dataclasses.fields(module) if getattr(module, f.name) is not None}
    return {name: value == train for name, value in _MODE_NAMES.items() if name in fields}


def has_modes(module: nn.Module) -> bool:
    """Whether it can act otherwise in training than in evaluation."""
    asks = _mode_attributes(module, True) or _mode_arguments(module.__call__, True)
    return bool(asks) or _is_nnx(module)


def _in_mode(module: nn.Module, method: str, train: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The module, and the keyword arguments of its `init` or `apply`, for one mode."""
    if _is_nnx(module):

        def call(model: Any, *arguments: Any, **named: Any) -> Any:
            (model.train if train else model.eval)()
            function = getattr(model, method)
            return function(*arguments, **named, **_mode_arguments(function, train))

        return module, {"nnx_method": call}
    attributes = _mode_attributes(module, train)
    arguments = _mode_arguments(getattr(module, method), train)
    mode = {name: value for name, value in arguments.items() if name not in attributes}
    return module.clone(**attributes) if attributes else module, mode | {"method": method}


def initialize(
    module: nn.Module, key: PRNGKeyArray, /, *arguments: Any, method: str = "__call__", **named: Any
) -> tuple[Any, Mapping[str, Any]]:
    """Its output and its variables. It is run as in training, where it may use more layers."""
    module, mode = _in_mode(module, method, train=True)
    rngs = {"params": key, "dropout": stream(key, "dropout")}
    return module.init_with_output(rngs, *arguments, **named, **mode)


def split_variables(name: str, variables: Mapping[str, Any]) -> tuple[PyTree, PyTree]:
    """A module's parameters, and its batch statistics or None."""
    for collection in variables.keys() - {"params", BATCH_STATS}:
        raise InputError(f"The {name} may keep params and batch_stats, and has {collection}.")
    return variables.get("params", {}), variables.get(BATCH_STATS) or None


def call_in_training(
    module: nn.Module,
    variables: Mapping[str, Any],
    key: PRNGKeyArray,
    /,
    *arguments: Any,
    method: str = "__call__",
    **named: Any,
) -> tuple[Any, PyTree]:
    """Its output, and its new batch statistics or None."""
    module, mode = _in_mode(module, method, train=True)
    # Flax serves a stream of any other name from `params`.
    rngs = {"dropout": key, "params": stream(key, "other streams")}
    output, updated = module.apply(
        variables, *arguments, rngs=rngs, mutable=[BATCH_STATS], **named, **mode
    )
    return output, updated.get(BATCH_STATS) or None


def call_in_evaluation(
    module: nn.Module, variables: Mapping[str, Any], *arguments: Any, method: str = "__call__"
) -> Any:
    module, mode = _in_mode(module, method, train=False)
    return module.apply(variables, *arguments, **mode)
