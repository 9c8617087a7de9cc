"""Tests training on a user's pairs, which must depend on the training file alone and suit it."""

import dataclasses
import itertools
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import job_of

import compjax
from compjax import InputError
from compjax.datasets.named import download

KEY = jax.random.key(0)
TRAIN = "a\tA\nb\tB\na x\tA A\nb x\tB B\n"
NAMES, NOUNS = ["Ava", "Bo"], [f"noun{n}" for n in range(30)]
SENTENCES = "".join(f"{name}\t{name}\n" for name in NAMES) + "".join(
    f"the {a} saw the {b}\tsee ( {a} , {b} )\n" for a, b in itertools.pairwise(NOUNS)
)


@pytest.fixture
def config_for(tmp_path):
    """Returns a function that writes a training file and a test file, and returns their config."""

    def config_for(train, test, **settings):
        (tmp_path / "train").write_text(train)
        (tmp_path / "test").write_text(test)
        return compjax.meta_config(train=tmp_path / "train", test=tmp_path / "test", **settings)

    return config_for


@pytest.mark.parametrize("learner", ["meta-seq2seq", "align"])
def test_the_test_file_changes_nothing_that_training_reads(config_for, learner):
    first, second = (
        job_of(config_for(TRAIN, test, learner=learner, train_support="safe", test_support="safe"))
        for test in ("a\tA\n", "a new " * 30 + "\t" + "NEW " * 90)
    )
    scored = dict.fromkeys(["test", "catalogues", "limit", "test_sizes"])
    chex.assert_trees_all_equal(*(job.experiment.replace(**scored) for job in (first, second)))
    assert (first.config, first.manifest) == (second.config, second.manifest)
    assert first.hints["limit"] == second.hints["limit"]


@pytest.mark.parametrize("kernels", ["tuned", "plain"])
def test_an_unknown_word_is_read_as_zeros(kernels):
    lstm = compjax.ops.TokenLSTM(4, vocabulary=3, kernels=kernels)
    tokens, lengths = jnp.array([[1, 2], [1, 3]]), jnp.array([2, 2])
    params = jax.jit(lstm.init)(KEY, tokens, lengths)["params"]
    apply = jax.jit(lambda params: lstm.apply({"params": params}, tokens, lengths).final)
    assert not np.allclose(*apply(params))
    np.testing.assert_allclose(*apply(params | {"embedding": params["embedding"].at[2].set(0)}))


@dataclasses.dataclass(frozen=True)
class Copier:
    """A learner that writes token 1 twice per word, and never ends if the first word is `x`."""

    def init(self, key, episode):
        return jnp.zeros(())

    def loss(self, key, params, episode):
        return params

    def predict(self, params, support, commands, limit):
        count = jnp.where(commands.tokens[:, 0] == 3, limit, 2 * (commands.lengths - 1))
        return compjax.Prediction((jnp.arange(limit)[None] < count[:, None]).astype(int))


def test_a_named_split_refuses_a_test_support_that_cannot_be_safe():
    with pytest.raises(compjax.InputError, match="too small to be always safe"):
        compjax.build(compjax.meta_config(row="3", support_size=5))


def test_one_training_scores_any_file_and_predicts_at_any_length(config_for, tmp_path, caplog):
    config = config_for(
        "a\tA A\nb\tB\na x\tA B\n", "new\tA A\nb\tNEW\n", episodes=1, eval_samples=9
    )
    result = compjax.run(config, learner=Copier(), out=tmp_path / "run")
    assert result["metrics"]["test_accuracy"]["mean"] == 50
    assert {"input": "b", "target": "NEW", "prediction": "A A"} in result["examples"][0]

    (tmp_path / "train").unlink()
    (other := tmp_path / "other.csv").write_text(f"id,x,y\n0,{'a ' * 40},{'A ' * 80}\n")
    scored = compjax.evaluate(tmp_path / "run", learner=Copier(), test=other, columns=["x", "y"])
    assert scored["metrics"]["test_accuracy"]["mean"] == 100
    assert scored["samples"]["test_accuracy"] == 1

    run = compjax.load_run(tmp_path / "run", learner=Copier())
    assert run.predict(["a " * 40, " ", "a"]) == [" ".join("A" * 80), "", "A A"]
    assert "WARNING" not in caplog.text
    assert run.predict(["new", "x"])[0] == "A A"
    assert "not seen in training (new)" in caplog.text
    assert "Answer 2 did not end" in caplog.text


def test_names_in_natural_sentences_are_not_taken_for_verbs(config_for):
    job = job_of(config_for(SENTENCES, SENTENCES))
    assert (job.config.learner, job.config.hold_out) == ("seq2seq", "none")
    assert job.manifest["tasks"] == 1
    assert "--learner seq2seq" in job.notes[0]
    assert (
        job_of(config_for(SENTENCES, SENTENCES, learner="align")).config.test_support == "uniform"
    )
    assert job_of(config_for(SENTENCES, SENTENCES, command_words="verbs")).manifest[
        "command_groups"
    ] == [NAMES]
    assert job_of(config := config_for(TRAIN, TRAIN)).config == config


def test_safe_supports_get_the_size_that_they_need_unless_it_is_given(config_for):
    assert job_of(config_for(SENTENCES, SENTENCES, train_support="safe")).config.support_size == 34
    with pytest.raises(InputError, match="too small to be always safe"):
        job_of(
            config_for(SENTENCES, SENTENCES, train_support="safe", support_size=20, query_size=20)
        )


def test_the_first_pair_is_shown_as_it_was_read(config_for, cli):
    config_for("b x\tB B\n" + TRAIN, TRAIN)
    found = json.loads(cli("audit --train train --test test --json")[1])
    assert found["first_pair"] == {"command": "b x", "target": "B B"}
    assert "command 'b x' and the target 'B B'" in cli("audit --train train --test test")[1]
    assert "command 'b x', target 'B B'" in cli("meta --train train --test test --out test")[2]


@pytest.mark.slow
def test_one_long_line_is_refused_or_slows_only_the_episodes_that_contain_it(config_for):
    with pytest.raises(InputError, match="past the limit of 500 words"):
        job_of(config_for(TRAIN + "a " * 501 + "\tA\n", TRAIN))
    settings = {"support_size": 4, "query_size": 4, "episodes": 12, "width": 4, "dropout": 0}
    config = config_for(TRAIN * 6 + "a " * 70 + "\tA\n", TRAIN, learner="seq2seq", **settings)
    cut = compjax.build(config, kernels="plain")
    assert cut.usual_widths == (3, 3)
    keys = jax.vmap(lambda step: compjax.stream(KEY, "episodes", step))(jnp.arange(12))
    assert 0 < (jax.vmap(cut.episode)(keys).queries.commands.lengths > 3).any(axis=1).sum() < 12
    losses = [each.train(KEY)[1]["loss"] for each in (cut, cut.replace(usual_widths=None))]
    np.testing.assert_allclose(*losses, rtol=1e-4)


@pytest.mark.slow
def test_cfq_loads_from_its_original_files():
    paths = {
        half: [download.provided(f"cfq-mcd1/{half}_{side}.txt.gz") for side in ("encode", "decode")]
        for half in ("train", "test")
    }
    if not all(paths["train"]):
        pytest.skip("COMPJAX_DATA_DIR holds no cfq-mcd1")
    experiment = job_of(compjax.meta_config(**paths)).experiment
    assert (experiment.pool.examples.size, experiment.usual_widths) == (95_743, None)
