"""Parts of the user's own, which stand in for ours."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from compjax.errors import InputError
from compjax.runs.job import Job
from compjax.runs.loop import scalars, seed_key
from compjax.training import storable

Parts = Mapping[str, Any]
NAMES = {
    "meta": ("learner", "optimizer"),
    "transfer": (
        *("extractor", "predictor", "decoder", "composition", "is_seen"),
        *("optimizer", "inference_optimizer"),
    ),
}
_ADDRESS = re.compile(r"( at )?0x[0-9a-f]+")


def take(given: dict[str, Any], method: str) -> Parts:
    """Removes the parts from a call's keyword arguments, and returns them."""
    every = {name for names in NAMES.values() for name in names}
    parts = {name: given.pop(name) for name in sorted(given.keys() & every)}
    parts = {name: part for name, part in parts.items() if part is not None}
    for name, part in parts.items():
        if name not in NAMES[method]:
            raise InputError(f"A {method} run has no {name}. It takes {', '.join(NAMES[method])}.")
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


def check_given(stored: Mapping[str, str], parts: Parts, needed: tuple[str, ...]) -> None:
    """Code is not stored, so a run that had parts of its own needs them again."""
    for name in needed:
        if name in stored and name not in parts:
            raise InputError(f"This run has its own {name}, {stored[name]}. Pass it in Python.")
        if name in parts and name not in stored and name != "inference_optimizer":
            raise InputError(f"This run was trained with the built-in {name}.")


def fingerprint(job: Job) -> str:
    """A hash of the traced kernels, which tells a changed part even where its name is the same."""

    def whole(key: Any, train: Any, evaluation: Any) -> Any:
        state, _ = job.trainer.step(job.trainer.init(key, *train), *train)
        return state, job.evaluator(key, state.params, evaluation[0], evaluation[1], state.step)

    data = (job.train_data, scalars(job.train_hyper)), (job.eval_data, scalars(job.eval_hyper))
    traced = jax.make_jaxpr(whole)(seed_key(0), *data)
    digest = hashlib.sha256(_ADDRESS.sub("", str(traced.jaxpr)).encode())
    for constant in traced.consts:
        digest.update(np.asarray(storable(constant)).tobytes())
    return digest.hexdigest()
