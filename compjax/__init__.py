"""Compositional generalization in JAX: meta seq2seq, and latents optimized at inference time.

Only the names in `__all__` are public. They load on first use, so importing is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compjax.api import evaluate, run, sweep
    from compjax.config import meta_config, transfer_config
    from compjax.errors import InputError
    from compjax.latents import LatentResult, manifold_distance, optimize_latents
    from compjax.meta.corpus import Examples, Sequences
    from compjax.meta.episodes import Episode
    from compjax.meta.train import Learner, Prediction
    from compjax.runs.process import setup
    from compjax.sampler import episode_sampler
    from compjax.trained import load_run
    from compjax.transfer.compositions import Composition

__version__ = "0.1.0"
__all__ = [
    "Composition",
    "Episode",
    "Examples",
    "InputError",
    "LatentResult",
    "Learner",
    "Prediction",
    "Sequences",
    "episode_sampler",
    "evaluate",
    "load_run",
    "manifold_distance",
    "meta_config",
    "optimize_latents",
    "run",
    "setup",
    "sweep",
    "transfer_config",
]

_HOMES = {
    "api": ["evaluate", "run", "sweep"],
    "config": ["meta_config", "transfer_config"],
    "errors": ["InputError"],
    "latents": ["LatentResult", "manifold_distance", "optimize_latents"],
    "meta.corpus": ["Examples", "Sequences"],
    "meta.episodes": ["Episode"],
    "meta.train": ["Learner", "Prediction"],
    "runs.process": ["setup"],
    "sampler": ["episode_sampler"],
    "trained": ["load_run"],
    "transfer.compositions": ["Composition"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
