"""Tests that mislabelled, generated or long lines and unknown words do not distort a result."""

import json
import logging
import shutil

import pytest
from toys import Constant, colour_language, toy_config, toy_run, write_tsv

import compjax
from compjax import datasets
from compjax.datasets.text.lexicons import find_lexicon
from compjax.meta.learners.grammar import preparing

TRAIN, TEST = colour_language()
NOISY = [*TRAIN, ("zup", "RED")]


def accuracy(result, name="test"):
    return result["metrics"][f"{name}_accuracy"]["mean"]


def config():
    return compjax.meta_config(
        learner="best", train=NOISY, test=TEST, episodes=200, subcategories=2
    )


@pytest.fixture(scope="module")
def noisy_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("noisy")
    return out, compjax.run(config(), out=out, progress=False)


def test_one_mislabelled_line_is_outvoted_and_named(noisy_run):
    _, result = noisy_run
    assert accuracy(result) == 100
    assert any("'zup' has 'YELLOW' 11 times and 'RED' once" in note for note in result["notes"])


@pytest.mark.parametrize("wrong", ["BLUE", "RED", "RED RED"])
def test_the_lexicon_and_augmentation_ignore_a_mislabelled_line(wrong):
    clean, noisy = (
        [tuple(tuple(side.split()) for side in pair) for pair in lines]
        for lines in (TRAIN, [*TRAIN, ("zup", wrong)])
    )
    assert find_lexicon(noisy) == find_lexicon(clean)
    assert datasets.geca(noisy) == datasets.geca(clean)


def test_a_grammar_is_induced_once(noisy_run, tmp_path, monkeypatch):
    out = shutil.copytree(noisy_run[0], tmp_path / "copy")
    monkeypatch.delattr(preparing, "_induced")
    result = compjax.run(config(), out=out, seeds=2, progress=False)
    assert result["metrics"]["test_accuracy"]["per_seed"] == [100, 100]


@pytest.mark.slow
def test_a_grammar_parses_up_to_the_limit_on_length(noisy_run):
    test = [("dax" + " blik wif" * count, "RED" + " GREEN" * count) for count in (5, 999)]
    assert accuracy(compjax.evaluate(noisy_run[0], test=test, progress=False)) == 100


def test_an_unknown_word_affects_only_the_command_that_contains_it(noisy_run, caplog, cli):
    with caplog.at_level(logging.WARNING):
        answers = compjax.load_run(noisy_run[0]).predict(["zup fep", "zop fep", "dax"])
    assert answers[::2] == ["YELLOW YELLOW", "RED"] and len(answers) == 3
    assert "Command 2 has words not seen in training (zop)" in caplog.text
    status, output, _ = cli(f"predict {noisy_run[0]} 'fep fep' --derivation")
    assert status == 0 and "no parse" in output


def test_overlap_and_train_accuracy_leave_out_generated_pairs(cli):
    """The constant answer is right for half of the user's lines, and for no generated pair."""
    train = [("a", "X"), ("b", "Y"), ("a c", "X X")] + [("d", "Z")] * 3
    test = [("b c", "Y Y"), ("a c", "X X"), ("c c", "Z")]
    result = toy_run(train, test, learner=Constant.saying("Z", train), augment="geca")
    assert accuracy(result, "train") == pytest.approx(50, abs=3)
    assert "Test pairs that also appear in training: 1 of 3." in result["notes"]
    assert "Test pairs that augmentation happened to generate: 1 of 3." in result["notes"]
    files = f"--train {write_tsv('train.tsv', train)} --test {write_tsv('test.tsv', test)}"
    found = json.loads(cli(f"audit {files} --augment geca --json")[1])
    assert (found["train_examples"], found["test_pairs_in_training"]) == (6, 1)


def test_an_nnx_module_is_refused_with_advice_to_use_to_linen():
    from flax import nnx

    with pytest.raises(compjax.InputError, match="to_linen"):
        compjax.build(toy_config(TRAIN, TEST), learner=nnx.Linear(1, 1, rngs=nnx.Rngs(0)))
