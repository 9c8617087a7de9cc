"""The pointer, which lets the LSTM and the Transformer copy words of the command."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_close, random_like

import compjax
from compjax import datasets
from compjax.errors import InputError
from compjax.meta.learners import LEARNERS, pointer
from compjax.meta.learners.spec import matching_target_ids

KEY = jax.random.key(0)
NETWORKS = pytest.mark.parametrize("name", ["seq2seq", "transformer"])


def vocabularies(corpus):
    return corpus.command_vocabulary, corpus.target_vocabulary


def network(name, corpus, kernels, width):
    config = compjax.meta_config(learner=name, copy=True, width=width, layers=1, dropout=0.0)
    return LEARNERS[name].make(config, vocabularies(corpus), kernels, {})


def calls(names, count):
    """Returns lines that name a caller and a callee in either order, with one to three words."""
    random, lines = np.random.default_rng(0), []
    for _ in range(count):
        words, (first, second) = random.permutation(names), random.integers(1, 4, 2)
        caller, callee = " ".join(words[:first]), " ".join(words[first : first + second])
        command = random.choice([f"from {caller} to {callee}", f"to {callee} from {caller}"])
        lines.append((str(command), f"CALL {callee} BY {caller}"))
    return lines


def test_each_output_id_pools_all_ways_to_write_it():
    # Word 1 is the target token 2, word 2 is no target token, and word 7 is unknown.
    commands = compjax.Sequences(jnp.array([[7, 1, 2, 7, 1, 0, 0]]), jnp.array([6]))
    ids = pointer.output_ids(commands, (0, 2, 0), size=3)
    assert ids.tolist() == [[3, 2, 5, 3, 2, 0, 0]]
    targets = compjax.Sequences(jnp.array([[1, 6, 7, 5, 0]]), jnp.array([5]))
    assert pointer.with_output_ids(targets, ids, 3).tokens.tolist() == [[1, 3, 2, 5, 0]]

    generate = jnp.log(jnp.array([[[1.0, 2, 3]]]))
    copy = jnp.where(ids > 0, jnp.log(jnp.arange(4.0, 11))[None], -1e9)[None]
    choices = pointer.Choices(generate, copy, ids)
    expected = np.array([1, 2, 3 + 5 + 8, 4 + 7, 0, 6, 0, 0, 0, 0]) / 36
    logits = jax.jit(pointer.Choices.logits)(choices)
    assert jnp.isfinite(logits).all()
    np.testing.assert_allclose(jax.nn.softmax(logits)[0, 0], expected, atol=1e-6)
    for target in (0, 2, 3):
        nll = jax.jit(pointer.Choices.nll)(choices, jnp.array([[target]]))
        np.testing.assert_allclose(np.exp(-nll), expected[target], atol=1e-6)


def test_hiding_prefers_rare_words_and_keeps_the_meaning_of_a_pair():
    lines = [(f"ask n{i} or n{i}", f"ask n{i} X n{i}") for i in range(200)]
    corpus = datasets.make_corpus(lines, lines[:1])
    (words, size), copy_ids = corpus.sizes, matching_target_ids(vocabularies(corpus))
    hidden = jax.jit(pointer.hide_words, static_argnums=(2, 3))(KEY, corpus.train, copy_ids, size)
    commands, targets = (np.asarray(side.tokens) for side in hidden)
    is_hidden = commands >= words
    assert is_hidden[:, 0].mean() < 0.02 and 0.3 < is_hidden[:, 1].mean() < 0.5
    assert (is_hidden[:, 1] == is_hidden[:, 3]).all() and not is_hidden[:, [2, 4]].any()
    assert (commands % words == corpus.train.commands.tokens).all()
    copied = size + np.array([[0, 1, 2, 1, 4]])
    assert (targets == np.where(is_hidden, copied, corpus.train.targets.tokens)).all()


@pytest.mark.slow
@NETWORKS
def test_tuned_and_plain_kernels_agree(name):
    lines = [*calls(list("abcdefghijklmnop"), 7), ("a a", "a"), ("b", "b"), ("to", "BY")]
    corpus = datasets.make_corpus(lines, lines)
    episode = compjax.Episode(corpus.train, corpus.test)
    tuned, plain = (network(name, corpus, kernels, 8) for kernels in ("tuned", "plain"))
    params = random_like(jax.eval_shape(plain.init, KEY, episode), 0.5)
    assert_close(
        *(jax.jit(jax.value_and_grad(x.loss, 1))(KEY, params, episode) for x in (tuned, plain))
    )


@pytest.mark.slow
@NETWORKS
def test_a_network_learns_to_copy_names_of_several_unknown_words(name):
    seen, unseen = [f"seen{i}" for i in range(150)], [f"new{i}" for i in range(9)]
    corpus = datasets.make_corpus(calls(seen, 400), test := calls(unseen, 40))
    learner, optimizer = network(name, corpus, "plain", 24), optax.adam(1e-2)

    def draw(key):
        lines = jax.random.randint(key, (2, 8), 0, corpus.train.size)
        return compjax.Episode(*map(corpus.train.take, lines))

    def step(state, key):
        params, moments = state
        grads = jax.grad(learner.loss, 1)(key, params, draw(jax.random.fold_in(key, 1)))
        updates, moments = optimizer.update(grads, moments)
        return (optax.apply_updates(params, updates), moments), None

    size, targets = corpus.sizes[1], np.array(corpus.test.targets.tokens)
    for row, (command, target) in enumerate(test):
        for column, token in enumerate(target.split()):
            if token in unseen:
                targets[row, column] = size + command.split().index(token)
    queries = corpus.test._replace(targets=corpus.test.targets._replace(tokens=targets))

    @jax.jit
    def train_and_answer(params):
        state = params, optimizer.init(params)
        (params, _), _ = jax.lax.scan(step, state, jax.random.split(KEY, 200))
        prediction = learner.predict(params, queries, queries.commands, targets.shape[1])
        return prediction, learner.logits(params, compjax.Episode(queries, queries))

    prediction, logits = train_and_answer(jax.jit(lambda: learner.init(KEY, draw(KEY)))())
    is_right = (np.asarray(prediction.tokens) == targets).all(axis=1)
    assert prediction.finite and is_right.mean() >= 0.9
    assert logits.shape[2] == size + queries.commands.tokens.shape[1]
    # Teacher forcing on the copied ids finds the same answers as decoding does.
    agrees = (np.argmax(logits, axis=2) == targets) | ~np.asarray(queries.targets.valid)
    assert (agrees.all(axis=1) == is_right).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"learner": x}, "applies only to --learner") for x in ("meta-seq2seq", "align", "fit")),
        ({"learner": "seq2seq", "memory": True}, "only for training on one task"),
        ({"learner": "transformer", "row": "A", "memory": False}, "only for training on one task"),
    ],
)
def test_copy_is_refused_where_it_does_not_apply(settings, message):
    with pytest.raises(InputError, match=message):
        compjax.meta_config(copy=True, **settings)


@NETWORKS
def test_copy_is_refused_if_no_line_copies_a_word(name):
    config = compjax.meta_config(learner=name, copy=True)
    with pytest.raises(InputError, match="a word of its command"):
        LEARNERS[name].prepare(config, [(("a",), ("b",)), (("b",), ("a",))], 2, None)
