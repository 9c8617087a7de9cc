"""The learners that work from a glossary, and families that are found from the data."""

import dataclasses
import functools
import random
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, tiny_meta

import compjax
from compjax import InputError
from compjax.data import lexicon, scan, word_groups
from compjax.jobs import language, meta
from compjax.meta import fertility
from compjax.meta.align import align
from compjax.meta.corpus import make_examples
from compjax.meta.evaluate import exact_match
from compjax.meta.fit import fit_meanings
from compjax.meta.layers import Affine
from compjax.runs.loop import scalars

KEY = jax.random.key(0)


def pairs(*lines):
    return [tuple(tuple(side.split()) for side in line.split(":")) for line in lines]


@pytest.mark.parametrize("infer", [align, fit_meanings])
def test_a_support_overrules_usual_meanings_and_leaves_other_words_theirs(infer):
    """`x` has no usual meaning, and must not claim the `Z` that every target ends in."""
    lines = pairs("a:B Z", "b:A Z", "a x:B B Z", "b x:A A Z") * 6
    support = make_examples(lines, tuple("abcx"), tuple("ABCZ"))
    usual = np.vstack([0.99 * np.eye(5)[:4] + 0.01 / 5, np.full(5, 0.2)])
    meanings = jax.jit(infer)(usual, support)
    assert meanings.argmax(axis=1).tolist() == [0, 2, 1, 3, 0]


def test_factors_multiply_until_a_word_stops_them():
    # Outputs: its own logarithm, then what it sends right and lets pass, then the same leftward.
    plain, double = [0, 0, 9, 0, 9], [0, np.log(2), 9, 0, 9]
    triple, wall = [0, 0, 9, np.log(3), 9], [0, 0, -9, 0, -9]
    roles = jnp.array([[plain, double, plain, triple, wall, plain, triple]])
    passing = [Affine(jnp.eye(5), jnp.zeros(5))]
    budgets = fertility.predict(passing, roles, jnp.arange(7)[None] < 6)
    assert_close(budgets[0, jnp.array([0, 2, 5])], np.array([3.0, 6, 1]))


def test_twins_agree_and_padding_changes_nothing():
    job = meta.build(tiny_meta(row="K", learner="align"), tuned=True)
    episode, tuned = jax.jit(job.trainer.episode)(KEY, job.train_data), job.trainer.learner
    plain = dataclasses.replace(
        tuned, translator=dataclasses.replace(tuned.translator, tuned=False)
    )
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(tuned.init, KEY, episode)
    params = jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.1, x.shape), x.dtype), shapes)

    def longer(examples):
        tokens = jnp.pad(examples.targets.tokens, ((0, 0), (0, 3)))
        return examples._replace(targets=examples.targets._replace(tokens=tokens))

    results = [
        jax.jit(jax.value_and_grad(learner.loss, 1))(KEY, params, given)
        for learner, given in [(tuned, episode), (plain, episode._make(map(longer, episode)))]
    ]
    assert_close(*results, 5e-3)


@functools.partial(jax.jit, static_argnums=0)
def accuracy_after_training(trainer, data, hyper, test):
    def step(state, _):
        return trainer.step(state, data, hyper)

    params = jax.lax.scan(step, trainer.init(KEY, data, hyper), length=400)[0].params
    support = data.pool.examples.take(data.pool.primitives)
    found = trainer.learner.predict(params, support, test.commands, 6)
    return exact_match(found.tokens, test.targets.tokens).mean()


@pytest.mark.parametrize("name", ["align", "fit"])
def test_a_word_that_no_task_moves_is_learned_whatever_the_words_are_called(
    tmp_path, monkeypatch, name
):
    """As in row B: training has `zup` only alone, and never renames it."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "invented_language.py"))
    texts = {half: Path(f"{half}.tsv").read_text().splitlines()[1:] for half in ("train", "test")}
    words = sorted({word for line in texts["train"] for word in line.split()})

    def accuracy(names):
        def renamed(text):
            return " ".join(names[words.index(word)] for word in text.split())

        for half, lines in texts.items():
            rows = ("\t".join(map(renamed, line.split("\t"))) for line in lines)
            Path(half).write_text("\n".join(rows))
        config = compjax.meta_config(
            **{"train": "train", "test": "test", "learner": name, "episodes": 400},
            **{"width": 32, "support_size": 10, "query_size": 10},
            command_words=renamed("dax wif lug"),
            target_words=renamed("RED GREEN BLUE"),
        )
        job = meta.build(config, tuned=False)
        arguments = job.train_data, scalars(job.train_hyper), job.eval_data.test
        return accuracy_after_training(job.trainer, *arguments)

    assert accuracy(words) >= 0.95
    assert accuracy(random.Random(0).sample([f"w{n}" for n in range(99)], len(words))) >= 0.95


def test_best_is_recorded_as_the_learner_that_it_names():
    assert compjax.meta_config(learner="best") == compjax.meta_config(learner="align")


@dataclasses.dataclass(frozen=True)
class LookUp:
    """Answers with the target of the first support command that begins as the query does."""

    def predict(self, params, support, commands, limit):
        same = commands.tokens[:, :1] == support.commands.tokens[None, :, 0]
        found = support.targets.tokens[same.argmax(axis=1)]
        return compjax.Prediction(jnp.pad(found, ((0, 0), (0, limit - found.shape[1]))))


@pytest.mark.parametrize(("mismatched", "right"), [(False, 3), (True, 0)])
def test_a_mismatched_support_teaches_the_wrong_meanings(tmp_path, mismatched, right):
    (file := tmp_path / "pairs").write_text("a\tA\nb\tB\nc\tC\n")
    config = tiny_meta(train=file, test=file, mismatched_support=mismatched)
    job = meta.build(config, False, parts={"learner": LookUp()})
    scores = jax.jit(job.evaluator)(KEY, None, job.eval_data, {"episodes": 0}, 0)
    assert scores.counts["test_accuracy"] == (right, 3)
    assert bool(compjax.meta_config(row="A", mismatched_support=mismatched).paper) != mismatched


def test_auto_finds_scans_verbs_and_directions():
    config = compjax.meta_config(command_words="auto", target_words="auto")
    found = language.load(config)
    assert found.manifest["command_groups"] == [["jump", "look", "run", "walk"], ["left", "right"]]
    assert found.manifest["target_groups"][1] == ["I_TURN_LEFT", "I_TURN_RIGHT"]
    assert "jump, look, run, walk; left, right" in found.notes[0]
    assert config.test_support == "safe"


def test_auto_parts_words_by_their_places_in_another_grammar():
    nouns, verbs = ["cat", "dog", "owl"], ["sees", "bites"]
    lines = [f"{a} {v} {b}:{v}! {a}! {b}!" for a in nouns for v in verbs for b in nouns]
    lines += ["elk sees cat:sees! elk! cat!", "owl hears dog:hears! owl! dog!", "hi:hi!"]
    train = pairs(*lines)
    assert word_groups.find(train, lexicon.induce(train)) == [
        ["bites", "hears", "sees"],
        ["cat", "dog", "elk", "owl"],
    ]


def test_auto_beside_other_words_is_a_word_and_may_find_nothing(tmp_path):
    (file := tmp_path / "pairs").write_text("auto\tCAR\nein haus\tHOUSE\nein\tONE\n")
    files = {"train": file, "test": file, "target_words": "none"}
    found = language.load(compjax.meta_config(**files, command_words="auto haus"))
    assert found.manifest["command_groups"] == [["auto", "haus"]]
    file.write_text("auto\tCAR\nein haus\tHOUSE\n")
    with pytest.raises(InputError, match="no interchangeable words"):
        language.load(compjax.meta_config(**files, command_words="auto"))


def test_limits_and_settings_of_other_learners(monkeypatch):
    monkeypatch.setattr(meta, "MAX_GLOSSARY", len(scan.VERBS))
    with pytest.raises(InputError, match="13 by 6 is past its limit"):
        meta.build(tiny_meta(learner="align"), tuned=True)
    with pytest.raises(InputError, match="for the paper's learner"):
        compjax.meta_config(learner="best", dropout=0.1)
