"""The registry of methods by name. It holds `meta` and `transfer`, and users can add to it."""

from __future__ import annotations

import pkgutil

from compjax.config import Config
from compjax.errors import InputError
from compjax.interface.method import Method

# A built-in method is listed by its import path, and is imported when it is first needed.
_METHODS: dict[str, Method | str] = {
    "meta": "compjax.meta.method:META",
    "transfer": "compjax.transfer.method:TRANSFER",
}


def register_method(method: Method) -> None:
    """Makes a method known to `build`, `run`, `load_run`, reports and `compjax.cli.main`.

    The registration lasts until this process ends.

    Args:
        method: The method, whose name is `method.config.method`. It replaces any method that you
            have registered under that name, but cannot replace a built-in method.

    Examples:
        >>> import compjax
        >>> class ToyConfig(compjax.Config):
        ...     method = "toy"
        >>> class Toy(compjax.Method):
        ...     config, summary = ToyConfig, "Do nothing yet."
        >>> compjax.register_method(Toy())
    """
    name = method.config.method
    if isinstance(_METHODS.get(name), str):
        raise InputError(f"{name!r} is the name of a built-in method. Choose another name.")
    _METHODS[name] = method


def find(name: str) -> Method:
    """Returns the method that has this name."""
    if name not in _METHODS:
        raise InputError(
            f"There is no method {name!r}. If it is yours, call `register_method` first."
        )
    entry = _METHODS[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def of(config: Config) -> Method:
    """Returns the method to which a config belongs."""
    if not isinstance(config, Config):
        raise InputError(
            f"The config must come from a function like meta_config, but is {config!r}."
        )
    return find(config.method)


def every() -> list[Method]:
    """Returns all methods, with the built-in ones first."""
    return [find(name) for name in _METHODS]
