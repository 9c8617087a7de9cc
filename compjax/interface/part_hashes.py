"""Descriptions and hashes of a user's own parts, by which a run notices that one was edited."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.extend import core
from jaxtyping import PyTree

import compjax
from compjax.experiment import Optimizer, at_rate, trainable
from compjax.interface.job import Job
from compjax.interface.method import Method, Parts
from compjax.keys import seed_key, storable

_ADDRESS = re.compile(r"( at )?0x[0-9a-f]+")


def describe(parts: Parts) -> dict[str, str]:
    def text(part: Any) -> str:
        if isinstance(part, optax.GradientTransformation):
            return "an optax optimizer"
        name = getattr(part, "__qualname__", None)
        return name or " ".join(_ADDRESS.sub("", repr(part)).replace("# attributes", "").split())

    return {name: text(part)[:200] for name, part in parts.items()}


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


def _constants(traced: Any) -> Iterator[Any]:
    """The arrays that a program holds, which its text leaves out, at any depth."""
    yield from getattr(traced, "consts", [])
    for equation in getattr(traced, "jaxpr", traced).eqns:
        yield from (x.val for x in equation.invars if isinstance(x, core.Literal))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from _constants(inner)
