"""The LSTM learner, and the training and scoring that all learners share."""

import dataclasses
import functools
import runpy
from collections import Counter

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import EXAMPLES, assert_close, job_of, random_like, tiny_meta

import compjax
from compjax import Episode, Examples, Sequences
from compjax.datasets.text.pairs import END
from compjax.meta import exact_match, training

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def experiment():
    return compjax.build(tiny_meta(row="A", layers=2, dropout=0.3), kernels="plain")


@pytest.fixture(scope="module")
def episode(experiment):
    return jax.jit(experiment.episode)(KEY)


def weights(learner, episode):
    return random_like(jax.eval_shape(learner.init, KEY, episode), 0.7)


@functools.partial(jax.jit, static_argnums=0)
def logits(learner, params, episode):
    return jnp.where(episode.queries.targets.valid[..., None], learner.logits(params, episode), 0)


def test_paper_size():
    state = jax.eval_shape(compjax.build(compjax.meta_config(row="A", preset="paper")).init, KEY)
    assert round(sum(x.size for x in jax.tree.leaves(state.params)), -4) == 4_020_000


def test_kernels_agree_on_the_loss_and_its_gradient(experiment, episode):
    params = weights(experiment.learner, episode)
    both = (experiment.learner.with_attributes({"kernels": name}) for name in ("tuned", "plain"))
    results = [jax.jit(jax.value_and_grad(each.loss, 1))(KEY, params, episode) for each in both]
    assert_close(*results, 1e-3)


@pytest.mark.parametrize("switch", [{}, {"attention": False}, {"memory": False}])
def test_greedy_decoding_is_the_argmax_under_teacher_forcing(experiment, episode, switch):
    learner = experiment.learner.with_attributes(switch)
    params, (support, (commands, _)) = weights(learner, episode), episode
    params["output_bias"] = params["output_bias"].at[END].add(-1)
    tokens, finite, _ = jax.jit(learner.predict, static_argnums=3)(params, support, commands, 9)
    lengths = np.minimum((tokens != END).sum(axis=1) + 1, 9)
    forced = logits(
        learner, params, Episode(support, Examples(commands, Sequences(tokens, lengths)))
    )
    assert finite
    assert lengths.max() > 2
    np.testing.assert_array_equal(forced.argmax(axis=-1), tokens)


def test_only_the_memory_reads_the_support(experiment, episode):
    other = episode._replace(support=episode.support.take(np.zeros(13, int)))
    for memory in (True, False):
        learner = experiment.learner.with_attributes({"memory": memory})
        outputs = [logits(learner, weights(learner, episode), e) for e in (episode, other)]
        assert np.allclose(*outputs) != memory


def test_the_loss_is_per_token_over_support_and_queries_whatever_the_padding(experiment, episode):
    learner = experiment.learner.with_attributes({"dropout": 0.0})
    params = weights(learner, episode)
    padded = jax.tree.map(lambda x: jnp.pad(x, ((0, 0), (0, 3))) if x.ndim == 2 else x, episode)
    asked = padded.support.followed_by(padded.queries)
    scores = jax.nn.log_softmax(logits(learner, params, Episode(padded.support, asked)))
    chosen = np.take_along_axis(scores, asked.targets.tokens[..., None], axis=2)[..., 0]
    assert_close(jax.jit(learner.loss)(KEY, params, episode), -chosen[asked.targets.valid].mean())


def test_exact_match_needs_the_whole_sequence_and_its_end():
    predicted = jnp.array([[1, 2, 0, 0], [1, 2, 2, 0], [1, 0, 0, 0], [1, 2, 2, 2]])
    assert exact_match(predicted, jnp.array([[1, 2, 0]] * 4)).tolist() == [True] + [False] * 3


@dataclasses.dataclass(frozen=True)
class Constant:
    """A learner that answers `params` to every command."""

    def init(self, key, episode): ...

    def loss(self, key, params, episode): ...

    def predict(self, params, support, commands, limit):
        answer = jnp.pad(params, (0, limit - len(params)))
        return compjax.Prediction(jnp.tile(answer[None], (len(commands.lengths), 1)))


@pytest.mark.parametrize("support", ["primitives", "uniform"])
def test_every_test_command_is_scored_once(support):
    job = job_of(compjax.meta_config(row="A", test_support=support, episodes=1))
    experiment, targets = job.experiment.replace(learner=Constant()), job.experiment.test.targets
    # The longest target is in the last batch, which is padded with repeated lines.
    for line in (targets.lengths.argmax(), targets.lengths.argmin()):
        expected = (targets.tokens == targets.tokens[line]).all(axis=1).sum()
        scores = experiment.score(KEY, targets.tokens[line])
        assert list(map(int, scores.counts["test_accuracy"])) == [expected, 7_706]
        # The commonest error is recomputed here from the lines themselves.
        answer, words = targets.tokens[line], (None, *job.manifest["target_vocabulary"])
        firsts = Counter(
            next((words[a], words[b]) for a, b in zip(row, answer, strict=True) if a != b)
            for row in targets.tokens
            if (row != answer).any()
        )
        error = job.describe([jax.device_get(scores.items)]).errors[0]
        assert (
            firsts[error["expected"], error["predicted"]] == error["count"] == max(firsts.values())
        )


def test_exposure_is_what_the_training_episodes_held():
    config = tiny_meta(row="A", hold_out="identity", eval_samples=None, episodes=300)
    experiment = job_of(config).experiment.replace(learner=Constant())
    draw = jax.jit(jax.vmap(lambda step: experiment.episode(compjax.stream(KEY, "episodes", step))))

    def lines(examples):
        sides = (np.reshape(s.tokens, (-1, s.tokens.shape[-1])).tolist() for s in examples)
        return list(zip(*(map(tuple, side) for side in sides), strict=True))

    trained = [line for half in draw(np.arange(300)) for line in lines(half)]
    test = lines(experiment.test)
    answer = next(target for _, target in trained if target in {t for _, t in test})
    found = experiment.score(KEY, np.array(answer)).analysis
    for name, part in [("commands", slice(1)), ("targets", slice(1, 2)), ("pairs", slice(2))]:
        met, asked = ({line[part] for line in each} for each in (trained, test))
        assert 0 < len(met & asked) < len(asked)
        assert found[f"exposed_{name}"] == (len(met & asked), len(asked))
        for kind, wanted in [("exposed", True), ("unexposed", False)]:
            right = [line[1] == answer for line in test if (line[part] in met) == wanted]
            assert found[f"accuracy_on_{kind}_{name}"] == (sum(right), len(right))


@dataclasses.dataclass(frozen=True)
class Counting:
    """A learner whose loss identifies the episode and the key. It copies a support's target."""

    def init(self, key, episode):
        return jnp.ones(())

    def loss(self, key, params, episode):
        return params * (episode.queries.commands.tokens.sum() + jax.random.uniform(key))

    def predict(self, params, support, commands, limit):
        same = commands.tokens[:, :1] == support.commands.tokens[None, :, 0]
        return compjax.Prediction(support.targets.tokens[same.argmax(axis=1)])


@pytest.mark.slow
def test_a_step_averages_the_same_episodes_and_no_more():
    def run(tasks):
        config = tiny_meta(episodes=7, tasks_per_step=tasks, learning_rate=0)
        experiment = compjax.build(config, learner=Counting())
        state, curves = experiment.train(KEY)
        return curves["loss"], experiment.score(KEY, state.params).analysis

    (single, met), (averaged, met_together) = run(1), run(3)
    assert_close(averaged, np.array([single[:3].mean(), single[3:6].mean(), single[6]]))
    assert met == met_together


@pytest.mark.slow
def test_scoring_many_groups_at_once_changes_nothing(monkeypatch):
    monkeypatch.setattr("compjax.meta.training._PARALLEL_TOKENS", 9_000)
    config = tiny_meta(row="4", episodes=600, eval_samples=999)
    serial, parallel = (
        compjax.build(config, kernels=kernels, learner=Counting()).score(KEY, jnp.ones(()))
        for kernels in ("plain", "fused")
    )
    assert serial.counts["train_accuracy"][0] > 0
    chex.assert_trees_all_equal(serial, parallel)


def test_the_learning_rate_drops_after_the_given_share_of_episodes():
    @dataclasses.dataclass(frozen=True)
    class Slope:
        def init(self, key, episode):
            return jnp.zeros(())

        def loss(self, key, params, episode):
            return params

        def predict(self, params, support, commands, limit): ...

    experiment = compjax.build(tiny_meta(learning_rate=1.0, decay_after=0.5, episodes=4))
    experiment = experiment.replace(learner=Slope())
    state, path = experiment.init(KEY), []
    for _ in range(4):
        state, _ = experiment.step(state)
        path.append(float(state.params))
    assert path == pytest.approx([-1, -2, -2.1, -2.2], rel=1e-4)


@pytest.mark.slow
def test_meta_seq2seq_learns_new_uses_of_a_word(optimized, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "invented_language.py"))
    config = compjax.meta_config(train="train.tsv", test="test.tsv", episodes=800, eval_samples=200)
    metrics = compjax.run(config, progress=False)["metrics"]
    assert metrics["train_accuracy"]["mean"] > 90
    assert metrics["test_accuracy"]["mean"] > 90


@pytest.mark.parametrize("scale", [0.0, 0.1, 100.0])
def test_gradients_are_clipped_as_optax_clips_them(scale):
    grads = {"a": scale * jnp.array([3.0, -4.0]), "b": scale * jnp.ones((2, 3))}
    ours, theirs = training._clipping(2.0), optax.clip_by_global_norm(2.0)
    assert ours.init(grads) == theirs.init(grads)
    assert_close(*(each.update(grads, each.init(grads))[0] for each in (ours, theirs)), 1e-6)
