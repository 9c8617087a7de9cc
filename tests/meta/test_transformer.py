"""The Transformer learner: packed rows, cached decoding and its settings."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, random_like

import compjax
from compjax import datasets, meta
from compjax.meta.learners.transformer import model as transformer

LINES = [("a", "X"), ("b a", "Y X X"), ("c b a", "Z Y X Z Y X Z"), ("c", "Z"), ("a c", "X Z")]
CORPUS = datasets.make_corpus(LINES, LINES[1:])
EPISODE, KEY = compjax.Episode(CORPUS.train, CORPUS.test), jax.random.key(0)


def learner(**attributes):
    attributes = {"width": 8, "heads": 2, "memory": True, "shared_layers": True} | attributes
    return meta.FlaxLearner(meta.Transformer(*CORPUS.sizes, **attributes))


@functools.cache
def weights():
    return random_like(jax.eval_shape(learner().init, KEY, EPISODE), 0.5)


def test_packed_rows_give_the_same_loss_and_gradient(monkeypatch):
    monkeypatch.setattr(transformer, "_BLOCK_TOKENS", 16)
    tuned, plain = (
        jax.jit(jax.value_and_grad(learner(kernels=kernels).loss, 1))(KEY, weights(), EPISODE)
        for kernels in ("tuned", "plain")
    )
    assert_close(tuned, plain, 1e-3)


def test_cached_decoding_follows_the_logits_and_the_support(monkeypatch):
    monkeypatch.setattr(transformer, "_FIRST_CACHE_SIZE", 3)
    params, support, commands = (
        jax.tree.map(jnp.array, weights()),
        CORPUS.train,
        CORPUS.test.commands,
    )

    @jax.jit
    def logits(params, support, tokens):
        written = compjax.Examples(commands, compjax.Sequences(tokens, jnp.full(len(tokens), 8)))
        return learner().logits(params, compjax.Episode(support, written))

    # The biases are centred so that no token always wins, and the end token is ruled out.
    usual = logits(params, support, jnp.arange(32).reshape(4, 8) % 3 + 1).mean(axis=(0, 1))
    params["output"]["bias"] = (params["output"]["bias"] - usual).at[0].set(-100)
    tokens = jax.jit(learner().predict, static_argnums=3)(params, support, commands, 8).tokens
    tokens = np.asarray(tokens)
    assert len(np.unique(tokens)) > 1
    expected = logits(params, support, tokens)
    np.testing.assert_array_equal(expected.argmax(axis=2), tokens)
    reordered = jax.tree.map(lambda x: x[::-1], support)
    assert_close(logits(params, reordered, tokens), expected, 1e-6)
    mismatched = support._replace(targets=reordered.targets)
    assert abs(logits(params, mismatched, tokens) - expected).max() > 1e-3


def test_shared_layers_have_one_set_of_weights():
    apart = jax.eval_shape(learner(shared_layers=False).init, KEY, EPISODE)
    assert apart.keys() - weights().keys() == {"encoder_1", "decoder_1"}


def test_it_reads_a_support_only_where_a_family_is_named():
    plain, in_context = (
        compjax.meta_config(learner="transformer", **x) for x in ({}, {"row": "A"})
    )
    assert (plain.memory, plain.command_words) == (False, (("none",),))
    assert (in_context.memory, in_context.command_words) == (True, (("verbs",),))
    for settings, cause in [
        ({"learner": "transformer", "width": 12}, "multiple of twice --heads"),
        ({"learner": "transformer", "attention": False}, "--no-attention has no effect"),
        ({"shared_layers": True}, "applies only to --learner transformer"),
    ]:
        with pytest.raises(compjax.InputError, match=cause):
            compjax.meta_config(**settings)
