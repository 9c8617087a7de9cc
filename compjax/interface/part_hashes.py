"""Describes and hashes the user's parts, so that a run notices when one has been edited.

A *part* is an object of the user's own, such as a network or an optimizer. A run cannot store its
code, and its name stays the same after an edit. So each part is traced by itself, and the text and
the constants of its jaxpr are hashed. A run's *fingerprint* lists these hashes, as in
`versions=1f0c…,learner=9ab2…`.

A jaxpr also depends on the library versions and on the backend, which the entry `versions` hashes.
If that entry has changed, a different hash does not prove that the part is different.
"""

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
from compjax.experiment import Optimizer, trainable, with_learning_rate
from compjax.interface.job import Job
from compjax.interface.method import Method, Parts
from compjax.keys import seed_key, storable

_ADDRESS = re.compile(r"( at )?0x[0-9a-f]+")  # memory addresses differ between processes


def describe(parts: Parts) -> dict[str, str]:
    """Returns a short text for each part, for results and messages."""

    def text(part: Any) -> str:
        if isinstance(part, optax.GradientTransformation):
            return "an optax optimizer"
        name = getattr(part, "__qualname__", None)
        return name or " ".join(_ADDRESS.sub("", repr(part)).replace("# attributes", "").split())

    return {name: text(part)[:200] for name, part in parts.items()}


def fingerprint(job: Job, parts: Parts, method: Method) -> str:
    """Returns the hashes of all the parts of a job, joined into one string."""

    def trace_on_weights(optimizer: Optimizer, key: Any) -> core.ClosedJaxpr:
        state = jax.eval_shape(type(job.experiment).init, job.experiment, key)
        return trace_optimizer(optimizer, trainable(state.params))

    optimizers = {
        name: functools.partial(trace_on_weights, part)
        for name, part in parts.items()
        if method.parts[name].rate
    }
    digests = hashes(optimizers | dict(job.tracers), parts)
    return ",".join(f"{name}={digest}" for name, digest in digests.items())


def parse_fingerprint(text: str | None) -> dict[str, str]:
    """Splits a fingerprint into its hashes, by name."""
    return dict(entry.split("=") for entry in (text or "").split(",") if "=" in entry)


def changed_parts(
    stored: Mapping[str, str], current: Mapping[str, str], names: Iterable[str]
) -> list[str] | None:
    """Returns the `names` whose hashes differ, or None if a change of versions may be the cause."""
    differing = [name for name in names if stored.get(name) != current.get(name)]
    return None if differing and stored.get("versions") != current.get("versions") else differing


def hashes(tracers: Mapping[str, Callable[[Any], Any]], names: Iterable[str]) -> dict[str, str]:
    """Returns a hash of what each named part computes, and the entry `versions`.

    `tracers` is as in `Job.tracers`. A part that has no tracer is skipped.
    """
    versions = [compjax.__version__, jax.__version__, flax.__version__, optax.__version__]
    digests = {"versions": hashlib.sha256(repr([versions, jax.default_backend()]).encode())}
    for name in names:
        if name in tracers:
            traced = tracers[name](seed_key(0))
            digests[name] = hashlib.sha256(_ADDRESS.sub("", str(traced.jaxpr)).encode())
            for constant in _constants(traced):
                digests[name].update(np.asarray(storable(constant)).tobytes())
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}


def trace_optimizer(optimizer: Optimizer, weights: PyTree) -> core.ClosedJaxpr:
    """Returns the jaxpr of an optimizer's first update, for weights of these shapes."""

    def update(rate: jax.Array, weights: PyTree) -> Any:
        solver = optax.with_extra_args_support(with_learning_rate(optimizer, rate))
        # Some optimizers, such as line searches, also ask for the loss. Any stand-in will do.
        loss = {"value": rate, "grad": weights, "value_fn": optax.tree.sum}
        return solver.update(weights, solver.init(weights), weights, **loss)

    return jax.make_jaxpr(update)(jax.ShapeDtypeStruct((), jnp.float32), weights)


def _constants(traced: Any) -> Iterator[Any]:
    """Yields the constants of a jaxpr and of all nested jaxprs, since its text omits arrays."""
    yield from getattr(traced, "consts", [])
    for equation in getattr(traced, "jaxpr", traced).eqns:
        yield from (x.val for x in equation.invars if isinstance(x, core.Literal))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from _constants(inner)
