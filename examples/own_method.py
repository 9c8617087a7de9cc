"""Adds a method of your own to compjax, which gives it seeds, checkpoints, sweeps and reports.

This toy method fits the slope of a line. It needs a `Config` with its settings, an `Experiment`
that trains and scores, and a `Method` that makes the experiment from the config. Run it like this:

    python examples/own_method.py line --seeds 5 --out runs/line
    python examples/own_method.py report runs/line
"""

import dataclasses
import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax

import compjax
from compjax.cli import main


@dataclasses.dataclass(frozen=True, kw_only=True)
class LineConfig(compjax.Config):
    method = "line"

    steps: int = compjax.setting(200, "the number of training steps", at_least=1)
    learning_rate: float = compjax.setting(0.05, "the learning rate")
    tolerance: float = compjax.setting(
        0.1, "a smaller error than this counts as right", compjax.Config.Role.EVALUATION
    )


def draw(key: jax.Array, noise: float) -> tuple[jax.Array, jax.Array]:
    """Draws 100 points from the line y = 2x, with noise on y."""
    x, error = jax.random.normal(key, (2, 100))
    return x, 2 * x + noise * error


class LineExperiment(compjax.Experiment, kw_only=True):
    learning_rate: float
    tolerance: float

    def init(self, key: jax.Array) -> compjax.State:
        return compjax.State.start(key, jnp.zeros(()), optax.sgd(self.learning_rate))

    def step(self, state: compjax.State) -> tuple[compjax.State, dict[str, jax.Array]]:
        x, y = draw(compjax.stream(state.key, "batches", state.step), noise=0.5)

        def loss_fn(slope: jax.Array) -> jax.Array:
            return jnp.mean((slope * x - y) ** 2)

        loss, grads = jax.value_and_grad(loss_fn)(state.params)
        return state.update(optax.sgd(self.learning_rate), loss_fn, loss, grads), {"loss": loss}

    def score(self, key: jax.Array, params: jax.Array, batch: Any) -> compjax.Scores:
        x, y = draw(compjax.stream(key, "test"), noise=0)
        right = jnp.abs(params * x - y) < self.tolerance
        return compjax.Scores({"test_accuracy": (right.sum(), right.size)})


class Line(compjax.Method):
    config = LineConfig
    summary = "Fit a slope."

    def prepare(self, config: LineConfig, kernels: str, parts: Any, manifest: Any) -> compjax.Job:
        experiment = LineExperiment(
            steps=config.steps, learning_rate=config.learning_rate, tolerance=config.tolerance
        )
        return compjax.Job(config, experiment)


compjax.register_method(Line())

if __name__ == "__main__":
    sys.exit(main())
