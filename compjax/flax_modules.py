"""Calls any Flax module in training or evaluation mode, with dropout and batch statistics.

Flax has no single convention for the mode. A Linen module may take a flag such as `train` or
`deterministic`, either as an argument or as an attribute, and an NNX module has the methods `train`
and `eval`. These functions detect what a module expects, so that a user's module runs unchanged.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
from jaxtyping import PRNGKeyArray, PyTree

from compjax.errors import InputError
from compjax.experiment import BATCH_STATS
from compjax.keys import stream

# Flax code uses these names for the flag that selects its mode. Each has its value in training.
_MODE_NAMES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def _is_nnx(module: nn.Module) -> bool:
    """Returns whether a module came from `nnx.bridge.to_linen`, without the slow import of NNX."""
    return hasattr(module, "nnx_class")


def definition(module: nn.Module) -> Any:
    """Returns the class that defines a module's methods. For a wrapper, that is the NNX class."""
    return module.nnx_class if _is_nnx(module) else type(module)


def _mode_arguments(function: Callable[..., Any], train: bool) -> dict[str, bool]:
    """Returns the keyword arguments that tell a function its mode."""
    parameters = inspect.signature(function).parameters
    return {name: value == train for name, value in _MODE_NAMES.items() if name in parameters}


def _mode_attributes(module: nn.Module, train: bool) -> dict[str, Any]:
    """Returns the attributes that tell a module its mode.

    An attribute that is None is left out, because Flax then expects the flag as an argument.
    """
    fields = {f.name for f in dataclasses.fields(module) if getattr(module, f.name) is not None}
    return {name: value == train for name, value in _MODE_NAMES.items() if name in fields}


def has_modes(module: nn.Module) -> bool:
    """Returns whether a module can behave differently in training and in evaluation."""
    flags = _mode_attributes(module, True) or _mode_arguments(module.__call__, True)
    return bool(flags) or _is_nnx(module)


def _in_mode(module: nn.Module, method: str, train: bool) -> tuple[nn.Module, dict[str, Any]]:
    """Returns the module in one mode, and the keyword arguments for its `init` or `apply`."""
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
    """Returns a module's output and its initial variables.

    The module runs in training mode, because some of its layers may be used only in training.
    """
    module, mode = _in_mode(module, method, train=True)
    rngs = {"params": key, "dropout": stream(key, "dropout")}
    return module.init_with_output(rngs, *arguments, **named, **mode)


def split_variables(name: str, variables: Mapping[str, Any]) -> tuple[PyTree, PyTree]:
    """Returns a module's parameters and its batch statistics, which may be None.

    `name` says what the module is, for the error message.
    """
    for collection in variables.keys() - {"params", BATCH_STATS}:
        raise InputError(
            f"The {name} has the variable collection {collection!r}, but only params and "
            "batch_stats are supported."
        )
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
    """Returns a module's output in training mode, and its new batch statistics or None."""
    module, mode = _in_mode(module, method, train=True)
    # If the module asks for a random stream of any other name, Flax falls back on `params`.
    rngs = {"dropout": key, "params": stream(key, "other streams")}
    output, updated = module.apply(
        variables, *arguments, rngs=rngs, mutable=[BATCH_STATS], **named, **mode
    )
    return output, updated.get(BATCH_STATS) or None


def call_in_evaluation(
    module: nn.Module, variables: Mapping[str, Any], *arguments: Any, method: str = "__call__"
) -> Any:
    """Returns a module's output in evaluation mode."""
    module, mode = _in_mode(module, method, train=False)
    return module.apply(variables, *arguments, **mode)
