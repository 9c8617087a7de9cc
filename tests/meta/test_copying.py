"""The learners `align` and `fit`, and task families that are found from the data."""

import dataclasses
import random
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import EXAMPLES, assert_close, random_like, tiny_meta

import compjax
from compjax import InputError
from compjax.datasets.text import lexicons
from compjax.datasets.text.corpus import make_examples
from compjax.meta import exact_match
from compjax.meta.data import loading
from compjax.meta.learners import copying
from compjax.meta.learners.copying import fertility
from compjax.meta.learners.copying.align import align
from compjax.meta.learners.copying.fit import fit_meanings
from compjax.meta.tasks import word_groups

KEY = jax.random.key(0)


def pairs(*lines):
    return [tuple(tuple(side.split()) for side in line.split(":")) for line in lines]


@pytest.mark.parametrize("infer", [align, fit_meanings])
def test_a_support_overrules_the_prior_meanings_of_only_its_own_words(infer):
    """`x` has no prior meaning, and must not claim the `Z` that every target ends in."""
    lines = pairs("a:B Z", "b:A Z", "a x:B B Z", "b x:A A Z") * 6
    support = make_examples(lines, tuple("abcx"), tuple("ABCZ"))
    prior = np.vstack([0.99 * np.eye(5)[:4] + 0.01 / 5, np.full(5, 0.2)])
    meanings = jax.jit(infer)(prior, support)
    assert meanings.argmax(axis=1).tolist() == [0, 2, 1, 3, 0]


def test_factors_multiply_until_a_word_stops_them():
    # Each word has the outputs base, sent_right, gate_right, sent_left and gate_left.
    plain, double = [0, 0, 9, 0, 9], [0, np.log(2), 9, 0, 9]
    triple, wall = [0, 0, 9, np.log(3), 9], [0, 0, -9, 0, -9]
    roles = jnp.array([[plain, double, plain, triple, wall, plain, triple]])
    fertilities = fertility.from_factors(roles, jnp.arange(7)[None] < 6)
    assert_close(fertilities[0, jnp.array([0, 2, 5])], np.array([3.0, 6, 1]))


@pytest.mark.slow
def test_kernels_agree_and_padding_changes_nothing():
    experiment = compjax.build(tiny_meta(row="K", learner="align"), kernels="tuned")
    episode, tuned = jax.jit(experiment.episode)(KEY), experiment.learner
    plain = tuned.with_attributes({"kernels": "plain"})
    params = random_like(jax.eval_shape(tuned.init, KEY, episode), 0.1)

    def longer(examples):
        tokens = jnp.pad(examples.targets.tokens, ((0, 0), (0, 3)))
        return examples._replace(targets=examples.targets._replace(tokens=tokens))

    results = [
        jax.jit(jax.value_and_grad(learner.loss, 1))(KEY, params, given)
        for learner, given in [(tuned, episode), (plain, episode._make(map(longer, episode)))]
    ]
    assert_close(*results, 5e-3)


def test_greedy_decoding_is_the_argmax_of_the_log_probabilities():
    experiment = compjax.build(tiny_meta(learner="align"), kernels="plain")
    (support, queries), learner = jax.jit(experiment.episode)(KEY), experiment.learner
    params = random_like(jax.eval_shape(learner.init, KEY, compjax.Episode(support, queries)), 0.5)

    @jax.jit
    def both(params):
        tokens = learner.predict(params, support, queries.commands, 9).tokens
        targets = compjax.Sequences(tokens, jnp.minimum((tokens != 0).sum(axis=1) + 1, 9))
        episode = compjax.Episode(support, queries._replace(targets=targets))
        return targets, learner.logits(params, episode)

    targets, logits = both(params)
    assert targets.lengths.max() > 2
    np.testing.assert_array_equal(
        logits.argmax(axis=2)[targets.valid], targets.tokens[targets.valid]
    )
    np.testing.assert_array_less(np.exp(logits).sum(axis=2), 1.0001)


@jax.jit
def accuracy_after_training(experiment):
    params, pool, test = experiment.train(KEY)[0].params, experiment.pool, experiment.test
    found = experiment.learner.predict(
        params, pool.examples.take(pool.primitives), test.commands, 6
    )
    return exact_match(found.tokens, test.targets.tokens).mean()


@pytest.mark.slow
def test_a_word_that_no_task_moves_is_learned_whatever_the_words_are_called(tmp_path, monkeypatch):
    """As in row B, `zup` appears only as a one-word example, and no task permutes it."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "invented_language.py"))
    texts = {half: Path(f"{half}.tsv").read_text().splitlines()[1:] for half in ("train", "test")}
    words = sorted({word for line in texts["train"] for word in line.split()})

    def accuracy(names):
        def renamed(text):
            return " ".join(names[words.index(word)] for word in text.split())

        for half, lines in texts.items():
            rows = ("\t".join(map(renamed, line.split("\t"))) for line in lines)
            Path(half).write_text("\n".join(rows))
        config = compjax.meta_config(
            **{"train": "train", "test": "test", "learner": "align", "episodes": 400},
            **{"width": 32, "support_size": 10, "query_size": 10},
            command_words=renamed("dax wif lug"),
            target_words=renamed("RED GREEN BLUE"),
        )
        experiment = compjax.build(config, kernels="plain")
        # With the vocabularies removed, both spellings share one compilation.
        return accuracy_after_training(
            experiment.replace(command_vocabulary=(), target_vocabulary=())
        )

    assert accuracy(words) >= 0.95
    assert accuracy(random.Random(0).sample([f"w{n}" for n in range(99)], len(words))) >= 0.95


@dataclasses.dataclass(frozen=True)
class LookUp:
    """Answers with the target of the first support command that begins as the query does."""

    def init(self, key, episode): ...

    def loss(self, key, params, episode): ...

    def predict(self, params, support, commands, limit):
        same = commands.tokens[:, :1] == support.commands.tokens[None, :, 0]
        found = support.targets.tokens[same.argmax(axis=1)]
        return compjax.Prediction(jnp.pad(found, ((0, 0), (0, limit - found.shape[1]))))


@pytest.mark.parametrize(("mismatched", "right"), [(False, 3), (True, 0)])
def test_a_mismatched_support_teaches_the_wrong_meanings(tmp_path, mismatched, right):
    (file := tmp_path / "pairs").write_text("a\tA\nb\tB\nc\tC\n")
    config = tiny_meta(train=file, test=file, command_words="verbs", mismatched_support=mismatched)
    scores = compjax.build(config).replace(learner=LookUp()).score(KEY, None)
    assert scores.counts["test_accuracy"] == (right, 3)
    assert bool(compjax.meta_config(row="A", mismatched_support=mismatched).paper) != mismatched


def test_auto_finds_scans_verbs_and_directions():
    config = compjax.meta_config(command_words="auto", target_words="auto")
    found = loading.load(config)
    assert found.manifest["command_groups"] == [["jump", "look", "run", "walk"], ["left", "right"]]
    assert found.manifest["target_groups"][1] == ["I_TURN_LEFT", "I_TURN_RIGHT"]
    assert "jump, look, run, walk; left, right" in found.notes[0]
    assert config.test_support == "safe"


def test_auto_groups_words_by_their_positions_in_another_language():
    nouns, verbs = ["cat", "dog", "owl"], ["sees", "bites"]
    lines = [f"{a} {v} {b}:{v}! {a}! {b}!" for a in nouns for v in verbs for b in nouns]
    lines += ["elk sees cat:sees! elk! cat!", "owl hears dog:hears! owl! dog!", "hi:hi!"]
    train = pairs(*lines)
    assert word_groups.find_groups(train, lexicons.find_lexicon(train)) == [
        ["bites", "hears", "sees"],
        ["cat", "dog", "elk", "owl"],
    ]


def test_auto_is_an_ordinary_word_in_a_list_and_is_refused_if_it_finds_no_group(tmp_path):
    (file := tmp_path / "pairs").write_text("auto\tCAR\nein haus\tHOUSE\nein\tONE\n")
    files = {"train": file, "test": file, "target_words": "none"}
    found = loading.load(compjax.meta_config(**files, command_words="auto haus"))
    assert found.manifest["command_groups"] == [["auto", "haus"]]
    file.write_text("auto\tCAR\nein haus\tHOUSE\n")
    with pytest.raises(InputError, match="no interchangeable words"):
        loading.load(compjax.meta_config(**files, command_words="auto"))


def test_limits_and_settings_of_other_learners(monkeypatch):
    monkeypatch.setattr(copying, "MAX_LEXICON", 8)
    with pytest.raises(InputError, match=r"words \(13\) times .* tokens \(6\) must not exceed 8"):
        compjax.build(tiny_meta(learner="align"))
    with pytest.raises(InputError, match="applies only to --learner meta-seq2seq"):
        compjax.meta_config(learner="align", dropout=0.1)
