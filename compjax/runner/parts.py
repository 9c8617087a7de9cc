"""Parts of the user's own, which stand in for ours."""

import functools
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.extend import core
from jaxtyping import PyTree

import compjax
from compjax import methods
from compjax.errors import InputError, nearest
from compjax.experiment import Optimizer, at_rate, trainable
from compjax.keys import seed_key, storable
from compjax.methods import Method, Parts
from compjax.runner.job import Job
from compjax.runner.replay import repeats_curve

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
        if isinstance(part, optax.GradientTransformation):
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


def hashes(tracers: Mapping[str, Callable[[Any], Any]], names: Iterable[str]) -> dict[str, str]:
    """Of what each part computes, which tells a changed one even under the same name.

    Each is traced alone. `versions` stands for all else that a trace depends on.
    """
    versions = [compjax.__version__, jax.__version__, flax.__version__, optax.__version__]
    found = {"versions": hashlib.sha256(repr([versions, jax.default_backend()]).encode())}
    for name in filter(tracers.__contains__, names):
        traced = tracers[name](seed_key(0))
        found[name] = hashlib.sha256(_ADDRESS.sub("", str(traced.jaxpr)).encode())
        for constant in _constants(traced):
            found[name].update(np.asarray(storable(constant)).tobytes())
    return {name: digest.hexdigest()[:16] for name, digest in found.items()}


def fingerprint(job: Job, parts: Parts, method: Method) -> str:
    def trace_on_weights(optimizer: Optimizer, key: Any) -> core.ClosedJaxpr:
        state = jax.eval_shape(type(job.experiment).init, job.experiment, key)
        return trace_optimizer(optimizer, trainable(state.params))

    optimizers = {
        name: functools.partial(trace_on_weights, part)
        for name, part in parts.items()
        if method.parts[name].rate
    }
    return ",".join(map("=".join, hashes(optimizers | dict(job.tracers), parts).items()))


def parsed(fingerprint: str | None) -> dict[str, str]:
    return dict(entry.split("=") for entry in (fingerprint or "").split(",") if "=" in entry)


def changed(
    stored: Mapping[str, str], now: Mapping[str, str], names: Iterable[str]
) -> list[str] | None:
    """Those of `names` whose hashes differ; None where other versions make that meaningless."""
    differing = [name for name in names if stored.get(name) != now.get(name)]
    return None if differing and stored.get("versions") != now.get("versions") else differing


def are_same(job: Job, stored: Mapping[str, Any], folder: Path, names: Collection[str]) -> bool:
    """Whether a manifest or a result was made with these parts of the job.

    Under other versions, they must have the same descriptions, and repeat a stored learning curve.
    """
    if stored["parts"].keys() & names != job.parts.keys() & names:
        return False
    own = job.parts.keys() & names
    fingerprint = stored.get("environment", stored)["fingerprint"]
    differing = changed(parsed(fingerprint), parsed(job.fingerprint), own)
    if differing is not None:
        return not differing
    return all(stored["parts"][name] == job.parts[name] for name in own) and repeats_curve(
        job, folder
    )


def _constants(traced: Any) -> Iterator[Any]:
    """The arrays that a program holds, which its text leaves out, at any depth."""
    yield from getattr(traced, "consts", [])
    for equation in getattr(traced, "jaxpr", traced).eqns:
        yield from (x.val for x in equation.invars if isinstance(x, core.Literal))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from _constants(inner)
