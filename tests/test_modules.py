"""Tests users' Flax modules that have dropout and batch statistics, in Linen and in NNX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_close, tiny_meta, tiny_words

import compjax

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def allow_rank_promotion():
    with jax.numpy_rank_promotion("allow"):
        yield


class Extractor(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, momentum=0.5)(x.reshape(len(x), -1))
        return nn.DenseGeneral((2, 8))(nn.Dropout(0.2, deterministic=not train)(x))


class NNXExtractor(nnx.Module):
    def __init__(self, inputs, rngs):
        self.norm = nnx.BatchNorm(inputs, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.dense = nnx.LinearGeneral(inputs, (2, 8), rngs=rngs)

    def __call__(self, x):
        return self.dense(self.dropout(self.norm(x.reshape(len(x), -1))))


EXTRACTORS = {"linen": Extractor(), "nnx": nnx.bridge.to_linen(NNXExtractor, 18 * 27)}


@pytest.mark.parametrize("kind", EXTRACTORS)
def test_statistics_follow_the_batches_and_dropout_is_only_in_training(kind):
    config = tiny_words(variant="standard", learning_rate=0.0)
    experiment = compjax.build(config, extractor=EXTRACTORS[kind], optimizer=optax.adamw)
    start = experiment.init(KEY)
    state, _ = experiment.step(start)
    x, _ = experiment.batch(compjax.stream(KEY, "batches", 0))
    (statistics,) = state.params["batch_stats"]["extractor"].values()
    (before,) = start.params["batch_stats"]["extractor"].values()
    assert_close(statistics["mean"], (before["mean"] + x.mean(axis=0).ravel()) / 2)
    assert "batch_stats" not in state.opt_state[0].mu

    model = experiment.model
    in_training = jax.jit(lambda key: model.call_in_training("extractor", state.params, key, x)[0])
    assert not np.allclose(in_training(KEY), in_training(jax.random.key(1)))
    extract = jax.jit(model.extract)
    assert_close(extract(state.params, x[:1]), extract(state.params, x)[:1])


@pytest.mark.parametrize(
    ("kind", "variant"),
    [
        ("nnx", "proposed"),
        ("linen", "proposed"),
        ("linen", "recombine"),
    ],
)
@pytest.mark.slow
def test_such_modules_run_resume_and_predict(kind, variant, tmp_path):
    settings = {"separator_width": 8} if variant == "recombine" else {"inference_rate": 0.01}
    config = tiny_words(variant=variant, learning_rate=0.01, **settings)
    options = {"extractor": EXTRACTORS[kind], "out": tmp_path, "checkpoint_seconds": 0}
    result = compjax.run(config, **options)
    assert result["metrics"]["train_accuracy"]["mean"] > 50
    last = max(tmp_path.glob("checkpoint/seed-0/step-*"))
    for path in (tmp_path / "result.json", last.with_name("outcome.json"), last):
        path.unlink()
    assert compjax.run(config, **options) == result | {"resumed_from_step": 50}
    run = compjax.load_run(tmp_path, extractor=EXTRACTORS[kind])
    assert run.predict(["mayjuly"]) == [("may", "july")]


class Counter(nn.Module):
    """A learner that counts its steps in a batch statistic, and answers 1 only in evaluation."""

    def setup(self):
        self.weight = self.param("weight", nn.initializers.ones, ())
        self.steps = self.variable("batch_stats", "steps", jnp.zeros, ())

    def loss(self, episode, train):
        if train and not self.is_initializing():
            self.steps.value += 1
        return (
            nn.Dropout(0.5, deterministic=not train, parent=None)
            .apply({}, jnp.full(50, self.weight), rngs={"dropout": self.make_rng("dropout")})
            .mean()
        )

    def predict(self, support, commands, limit, train):
        return compjax.Prediction(jnp.full((len(commands.tokens), limit), int(not train)))


def test_a_flax_module_is_a_meta_learner():
    experiment = compjax.build(tiny_meta(learning_rate=0.0), learner=Counter())
    state, curves = experiment.train(KEY)
    assert state.params["batch_stats"]["steps"] == 4
    assert len(set(curves["loss"].tolist())) > 1
    support, queries = experiment.episode(KEY)
    assert experiment.learner.predict(state.params, support, queries.commands, 2).tokens.all()


def test_a_module_with_modes_gets_whole_batches(fake_digits):
    config = compjax.transfer_config(task="overlap")
    assert compjax.build(config).train_micro_batch == 10
    assert compjax.build(config, extractor=Extractor()).train_micro_batch is None
