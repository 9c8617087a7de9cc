"""Tests that experiments can be vmapped over seeds, rows and rates, and agree with `run`."""

import re
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, tiny_meta, tiny_words

import compjax

KEY = jax.random.key(0)
README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(
            tiny_meta(learner="seq2seq", episodes=30, eval_samples=200, learning_rate=0.1),
            marks=pytest.mark.slow,
        ),
        tiny_words(variant="standard", steps=30),
    ],
    ids=["meta", "transfer"],
)
def test_the_vmap_in_the_readme_gives_the_seeds_of_a_run(config, monkeypatch):
    monkeypatch.setattr(compjax, "meta_config", lambda **settings: config)
    program = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    exec(program.replace("test_accuracy", "train_accuracy"), scope := {})
    expected = compjax.run(config, seeds=5, progress=False)["metrics"]["train_accuracy"]["per_seed"]
    assert len(set(expected)) > 1
    assert scope["accuracy"].tolist() == pytest.approx(expected, abs=0.6)


def losses(experiment):
    return experiment.train(KEY)[1]["loss"]


@pytest.mark.slow
def test_rows_stack_and_each_trains_as_it_does_alone():
    rows = [
        compjax.build(tiny_meta(row=row, memory=False, attention=False), kernels="plain")
        for row in "ABCDEFGH"
    ]
    together = jax.vmap(losses)(compjax.stack(rows))
    assert len(np.unique(together, axis=0)) == 8
    assert_close(together[3], losses(rows[3]))


def test_rates_and_weights_are_leaves():
    settings = [{"learning_rate": 0.01}, {"beta": 2.0}, {"alpha": 0.5, "eta": 0.1}]
    grid = [compjax.build(tiny_words(steps=3, **each)) for each in settings]
    together = jax.vmap(losses)(compjax.stack(grid))
    assert len(np.unique(together, axis=0)) == 3
    assert_close(together, np.stack([losses(each) for each in grid]))


def test_experiments_of_other_shapes_do_not_stack():
    with pytest.raises(compjax.InputError, match="structure of learner, train_support"):
        compjax.stack([compjax.build(tiny_meta()), compjax.build(tiny_meta(row="J", width=9))])


@pytest.mark.parametrize(
    ("config", "scored"),
    [(tiny_meta(), ["test", "catalogues"]), (tiny_words(), ["seen_data", "unseen_data"])],
    ids=["meta", "transfer"],
)
def test_training_never_reads_what_is_scored(config, scored):
    without_test_data = compjax.build(config, kernels="plain").replace(**dict.fromkeys(scored))
    state, curves = jax.eval_shape(without_test_data.train, KEY)
    chex.assert_shape([state.step, curves["loss"]], [(), (without_test_data.steps,)])


def test_a_diverged_seed_has_no_accuracy():
    experiment = compjax.build(tiny_words())
    params = experiment.init(KEY).params
    assert np.isfinite(list(experiment.evaluate(KEY, params).values())).all()
    params["decoder"]["dense3_0"]["bias"] += jnp.inf
    assert np.isnan(list(experiment.evaluate(KEY, params).values())).all()
