"""Parts of the user's own, which stand in for ours."""

from collections.abc import Iterable, Mapping
from typing import Any

from compjax.errors import InputError, nearest
from compjax.interface.method import Method, Parts
from compjax.runner import methods


def checked(given: Mapping[str, Any], method: Method, options: Iterable[str] = ()) -> Parts:
    """The parts among a call's keyword arguments. `options` are those that it has besides."""
    parts = {name: given[name] for name in sorted(given) if given[name] is not None}
    for name in given.keys() - method.parts.keys():
        if not any(name in other.parts for other in methods.every()):
            hint = nearest(name, [*method.parts, *options])
            raise InputError(f"There is no setting or part {name!r} here.{hint}")
        if name in parts:
            taken = ", ".join(method.parts) or "none"
            raise InputError(f"A {method.config.method} run has no {name}. It takes {taken}.")
    for name, part in parts.items():
        if isinstance(part, str | type):
            raise InputError(f"`{name}` must be an object of your own here, not {part!r}.")
        try:
            hash(part)
        except TypeError as error:
            advice = "use a frozen dataclass, with tuples for lists"
            raise InputError(f"`{name}` must be hashable: {advice}.") from error
    return parts


def check_given(
    stored: Mapping[str, str], parts: Parts, method: Method, needed: Iterable[str]
) -> None:
    """Code is not stored, so a run that had parts of its own needs them again."""
    for name in needed:
        if name in stored and name not in parts:
            raise InputError(f"This run has its own {name}, {stored[name]}. Pass it in Python.")
        if name in parts and name not in stored and method.parts[name].trains:
            raise InputError(f"This run was trained with the built-in {name}.")
