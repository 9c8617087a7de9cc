"""Parts of the user's own, which stand in for ours."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.extend import core
from jaxtyping import PyTree

from compjax import methods
from compjax.errors import InputError, nearest
from compjax.experiment import Optimizer, at_rate, trainable
from compjax.keys import seed_key, storable
from compjax.methods import Method, Parts
from compjax.runner.job import Job

_ADDRESS = re.compile(r"( at )?0x[0-9a-f]+")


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


def describe(parts: Parts) -> dict[str, str]:
    def text(part: Any) -> str:
        if isinstance(part, tuple):
            return "an optax optimizer"
        name = getattr(part, "__qualname__", None)
        return name or " ".join(_ADDRESS.sub("", repr(part)).replace("# attributes", "").split())

    return {name: text(part)[:200] for name, part in parts.items()}


def check_given(
    stored: Mapping[str, str], parts: Parts, method: Method, needed: Iterable[str]
) -> None:
    """Code is not stored, so a run that had parts of its own needs them again."""
    for name in needed:
        if name in stored and name not in parts:
            raise InputError(f"This run has its own {name}, {stored[name]}. Pass it in Python.")
        if name in parts and name not in stored and method.parts[name].trains:
            raise InputError(f"This run was trained with the built-in {name}.")


def trace_optimizer(optimizer: Optimizer, weights: PyTree) -> core.ClosedJaxpr:
    """Its first update of weights of these shapes."""

    def update(rate: jax.Array, weights: PyTree) -> Any:
        solver = optax.with_extra_args_support(at_rate(optimizer, rate))
        loss = {"value": rate, "grad": weights, "value_fn": optax.tree.sum}
        return solver.update(weights, solver.init(weights), weights, **loss)

    return jax.make_jaxpr(update)(jax.ShapeDtypeStruct((), jnp.float32), weights)


def fingerprint(job: Job, parts: Parts, method: Method) -> str:
    """A hash of what each part computes, which tells a changed one even under the same name.

    Each is traced alone, so that a change to our own code leaves it as it was.
    """
    hashes = []
    for name, part in parts.items():
        digest = hashlib.sha256()
        traced = None
        if name in job.tracers:
            traced = job.tracers[name](seed_key(0))
        elif method.parts[name].rate:
            state = jax.eval_shape(type(job.experiment).init, job.experiment, seed_key(0))
            traced = trace_optimizer(part, trainable(state.params))
        if traced is not None:
            digest.update(_ADDRESS.sub("", str(traced.jaxpr)).encode())
            for constant in _constants(traced):
                digest.update(np.asarray(storable(constant)).tobytes())
        hashes.append(f"{name}={digest.hexdigest()[:16]}")
    return ",".join(hashes)


def _constants(traced: Any) -> Iterator[Any]:
    """The arrays that a program holds, which its text leaves out, at any depth."""
    yield from getattr(traced, "consts", [])
    for equation in getattr(traced, "jaxpr", traced).eqns:
        yield from (x.val for x in equation.invars if isinstance(x, core.Literal))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from _constants(inner)
