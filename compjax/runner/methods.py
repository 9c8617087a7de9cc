"""The table of methods by name, to which users can add their own."""

from __future__ import annotations

import pkgutil

from compjax.config import Config
from compjax.errors import InputError
from compjax.interface.method import Method

_METHODS: dict[str, Method | str] = {
    "meta": "compjax.meta.method:META",
    "transfer": "compjax.transfer.method:TRANSFER",
}


def register_method(method: Method) -> None:
    """Adds a method to `build`, `run`, `load_run`, reports and `compjax.cli.main`, in this process.

    Args:
        method: It takes the name `method.config.method`, and replaces any of yours of that name.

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
        raise InputError(f"compjax has a method {name!r} of its own. Choose another name.")
    _METHODS[name] = method


def find(name: str) -> Method:
    if name not in _METHODS:
        raise InputError(f"There is no method {name!r}. If it is yours, register it first.")
    entry = _METHODS[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def of(config: Config) -> Method:
    if not isinstance(config, Config):
        raise InputError(f"Expected a config, such as one from meta_config, not {config!r}.")
    return find(config.method)


def every() -> list[Method]:
    return [find(name) for name in _METHODS]
