import dataclasses
import functools
import runpy
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, tiny_meta

import compjax
from compjax.data.pairs import END
from compjax.jobs.meta import build
from compjax.meta import layers
from compjax.meta.corpus import Examples, Sequences
from compjax.meta.episodes import Episode
from compjax.meta.evaluate import exact_match
from compjax.meta.seq2seq import Network
from compjax.runs.loop import scalars

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def job():
    return build(tiny_meta(row="A", layers=2, dropout=0.3), tuned=False)


@pytest.fixture(scope="module")
def episode(job):
    return jax.jit(job.trainer.episode)(KEY, job.train_data)


def weights(learner, episode):
    """Large ones, so that every path matters."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(learner.init, KEY, episode)
    return jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.7, x.shape), x.dtype), shapes)


@functools.partial(jax.jit, static_argnums=0)
def logits(learner, params, episode):
    network = Network(learner).bind({"params": params})
    features, targets = network(episode)
    return jnp.where(layers.valid(targets)[..., None], layers.head(network.head, features), 0)


def test_paper_size():
    job = build(compjax.meta_config(row="A", preset="paper"), tuned=True)
    state = jax.eval_shape(job.trainer.init, KEY, job.train_data, scalars(job.train_hyper))
    assert round(sum(x.size for x in jax.tree.leaves(state.params)), -4) == 4_020_000


def test_twins_agree_on_the_loss_and_its_gradient(job, episode):
    params = weights(job.trainer.learner, episode)
    twins = (dataclasses.replace(job.trainer.learner, tuned=tuned) for tuned in (True, False))
    results = [jax.jit(jax.value_and_grad(twin.loss, 1))(KEY, params, episode) for twin in twins]
    assert_close(*results, 1e-3)


@pytest.mark.parametrize("switch", [{}, {"attention": False}, {"memory": False}])
def test_greedy_decoding_is_the_argmax_under_teacher_forcing(job, episode, switch):
    learner = dataclasses.replace(job.trainer.learner, support_loss=False, **switch)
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


def test_only_the_memory_reads_the_support(job, episode):
    other = episode._replace(support=episode.support.take(np.zeros(13, int)))
    for memory in (True, False):
        learner = dataclasses.replace(job.trainer.learner, memory=memory, support_loss=False)
        outputs = [logits(learner, weights(learner, episode), e) for e in (episode, other)]
        assert np.allclose(*outputs) != memory


def test_the_support_loss_adds_the_support_as_queries_and_padding_changes_nothing(job, episode):
    learner = job.trainer.learner
    params = weights(learner, episode)
    both = logits(learner, params, episode)
    padded = jax.tree.map(lambda x: jnp.pad(x, ((0, 0), (0, 3))) if x.ndim == 2 else x, episode)
    without = dataclasses.replace(learner, support_loss=False)
    assert_close(logits(without, params, padded)[:, :-3], both[13:])
    assert_close(logits(without, params, Episode(padded.support, episode.support)), both[:13])


def test_exact_match_needs_the_whole_sequence_and_its_end():
    predicted = jnp.array([[1, 2, 0, 0], [1, 2, 2, 0], [1, 0, 0, 0], [1, 2, 2, 2]])
    assert exact_match(predicted, jnp.array([[1, 2, 0]] * 4)).tolist() == [True] + [False] * 3


@dataclasses.dataclass(frozen=True)
class Constant:
    """A learner that answers `params` to every command."""

    def predict(self, params, support, commands, limit):
        answer = jnp.pad(params, (0, limit - len(params)))
        return compjax.Prediction(jnp.tile(answer[None], (len(commands.lengths), 1)))


@pytest.mark.parametrize("support", ["primitives", "uniform"])
def test_every_test_command_is_scored_once(support):
    job = build(compjax.meta_config(row="A", test_support=support), tuned=False)
    trainer = dataclasses.replace(job.trainer, learner=Constant())
    evaluator = jax.jit(dataclasses.replace(job.evaluator, trainer=trainer))
    targets = job.eval_data.test.targets
    # The longest target stands in the last group, which repeats fill up.
    for line in (targets.lengths.argmax(), targets.lengths.argmin()):
        expected = (targets.tokens == targets.tokens[line]).all(axis=1).sum()
        scores = evaluator(KEY, targets.tokens[line], job.eval_data, {"episodes": 0}, 0)
        assert list(map(int, scores.counts["test_accuracy"])) == [expected, 7_706]
        # The commonest error, found again from the lines themselves.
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
    job = build(tiny_meta(row="A", hold_out="identity", eval_samples=None), tuned=False)
    trainer, count = dataclasses.replace(job.trainer, learner=Constant()), 300
    draw = jax.jit(jax.vmap(lambda step: job.trainer.episode_at(KEY, step, job.train_data)))

    def lines(examples):
        sides = (np.reshape(s.tokens, (-1, s.tokens.shape[-1])).tolist() for s in examples)
        return list(zip(*(map(tuple, side) for side in sides), strict=True))

    trained = [line for half in draw(np.arange(count)) for line in lines(half)]
    test = lines(job.eval_data.test)
    answer = next(target for _, target in trained if target in {t for _, t in test})
    evaluator = jax.jit(dataclasses.replace(job.evaluator, trainer=trainer))
    found = evaluator(KEY, np.array(answer), job.eval_data, {"episodes": count}, 0).analysis
    for name, part in [("commands", slice(1)), ("targets", slice(1, 2)), ("pairs", slice(2))]:
        met, asked = ({line[part] for line in each} for each in (trained, test))
        assert 0 < len(met & asked) < len(asked)
        assert found[f"exposed_{name}"] == (len(met & asked), len(asked))
        for kind, wanted in [("exposed", True), ("unexposed", False)]:
            right = [line[1] == answer for line in test if (line[part] in met) == wanted]
            assert found[f"accuracy_on_{kind}_{name}"] == (sum(right), len(right))


def test_the_rate_drops_after_its_share_of_the_episodes(job):
    @dataclasses.dataclass(frozen=True)
    class Slope:
        def init(self, key, episode):
            return jnp.zeros(())

        def loss(self, key, params, episode):
            return params

    job = build(tiny_meta(learning_rate=1.0, decay_after=0.5, episodes=4), tuned=False)
    trainer, hyper = dataclasses.replace(job.trainer, learner=Slope()), scalars(job.train_hyper)
    state, step, path = trainer.init(KEY, job.train_data, hyper), jax.jit(trainer.step), []
    for _ in range(4):
        state, _ = step(state, job.train_data, hyper)
        path.append(float(state.params))
    assert path == pytest.approx([-1, -2, -2.1, -2.2], rel=1e-4)


def test_meta_seq2seq_learns_new_uses_of_a_word(optimized, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "invented_language.py"))
    config = compjax.meta_config(train="train.tsv", test="test.tsv", episodes=800, eval_samples=200)
    metrics = compjax.run(config, progress=False)["metrics"]
    assert metrics["train_accuracy"]["mean"] > 90
    assert metrics["test_accuracy"]["mean"] > 90
