"""Checks the parts that a user passes.

A *part* is an object of the user's own, such as a network or an optimizer, that replaces a built-in
one. It is passed as a keyword argument, as in `run(config, optimizer=optax.sgd(0.1))`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from compjax.errors import InputError, did_you_mean
from compjax.interface.method import Method, Parts
from compjax.runner import methods


def select_parts(given: Mapping[str, Any], method: Method, options: Iterable[str] = ()) -> Parts:
    """Returns the keyword arguments that are not None, after checking that each is a valid part.

    `options` names the caller's other arguments, which an error may suggest for a misspelt keyword.
    """
    parts = {name: given[name] for name in sorted(given) if given[name] is not None}
    for name in given.keys() - method.parts.keys():
        if not any(name in other.parts for other in methods.every()):
            hint = did_you_mean(name, [*method.parts, *options])
            raise InputError(f"There is no setting or part {name!r} here.{hint}")
        if name in parts:
            accepted = ", ".join(method.parts) or "no parts"
            raise InputError(f"A {method.config.method} run has no {name}. It takes {accepted}.")
    for name, part in parts.items():
        if isinstance(part, str | type):
            raise InputError(f"`{name}` must be an object of your own here, not {part!r}.")
        try:
            hash(part)
        except TypeError as error:
            advice = "use a frozen dataclass, with tuples for lists"
            raise InputError(f"`{name}` must be hashable: {advice}.") from error
    return parts


def require_stored_parts(
    stored: Mapping[str, str], parts: Parts, method: Method, needed: Iterable[str]
) -> None:
    """Refuses to use a stored run unless the user passes the same kinds of parts that it had.

    `stored` holds the run's descriptions of its parts. Only the parts in `needed` are checked.
    """
    for name in needed:
        if name in stored and name not in parts:
            raise InputError(
                f"This run was made with its own {name}, {stored[name]}. A run stores no code, so "
                f"call compjax from Python, and pass the same `{name}` again."
            )
        if name in parts and name not in stored and method.parts[name].trains:
            raise InputError(f"This run was trained with the built-in {name}. Pass no `{name}`.")
