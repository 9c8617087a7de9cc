"""No run is tested on what its weights were trained or selected on, through any chain of runs."""

import shutil

import numpy as np
import pytest
from helpers import tiny_words
from toys import Constant, toy_config, toy_run

import compjax
from compjax import InputError

pytestmark = pytest.mark.slow

WORDS = [("a", "X"), ("b", "Y")]
A, B, C, D = ([(f"{x} {y}", "X"), (f"{y} {x} {x}", "Y")] for x, y in ["aa", "ab", "ba", "bb"])


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """The first run trains on A. The second starts from it, and trains on B."""
    folder = tmp_path_factory.mktemp("chain")
    toy_run(WORDS + A, D, folder / "first")
    toy_run(WORDS + B, D, folder / "second", start=folder / "first")
    return folder


def test_a_start_that_was_trained_on_the_test_set_is_refused(chain):
    with pytest.raises(InputError, match="trained on 2 of the 4 test pairs, beyond any"):
        toy_run(WORDS + C, A + D, start=chain / "first")
    with pytest.raises(InputError, match="trained on 1 of the 2 test pairs, beyond any"):
        toy_run(WORDS + A[:1], A, start=chain / "first")
    notes = toy_run(WORDS + A, A[:1] + D[:1], start=chain / "first")["notes"]
    assert "Test pairs that also appear in training: 1 of 2." in notes


def test_a_chain_is_checked_after_its_first_run_is_gone(chain, tmp_path):
    second = shutil.copytree(chain / "second", tmp_path / "second")
    (chain / "first").rename(chain / "moved")
    try:
        with pytest.raises(InputError, match="trained on 2 of the 2 test pairs"):
            toy_run(WORDS + C, A, start=second)
        with pytest.raises(InputError, match="trained on 2 of the 2 test pairs"):
            compjax.evaluate(second, test=A, learner=Constant())
        assert compjax.evaluate(second, test=C, learner=Constant(), progress=False)["seeds"] == [0]
    finally:
        (chain / "moved").rename(chain / "first")


def test_weights_are_selected_neither_on_training_lines_nor_on_test_lines(chain, tmp_path):
    def build(**settings):
        compjax.build(toy_config(WORDS + A, D, keep_best=True, **settings), learner=Constant())

    with pytest.raises(InputError, match="trained on 2 of its 2 pairs"):
        build(dev=A)
    with pytest.raises(InputError, match="trained on 2 of its 2 pairs"):
        build(dev=[(x.upper(), y) for x, y in A], lowercase=True)
    with pytest.raises(InputError, match="holds 1 of the 2 test pairs"):
        build(dev=B + D[:1])
    with pytest.raises(InputError, match="trained on 2 of its 2 pairs"):
        toy_run(WORDS + B, D, dev=A, keep_best=True, start=chain / "first")

    toy_run(WORDS + A, D, tmp_path, dev=B, keep_best=True)
    with pytest.raises(InputError, match="development set that holds 2 of the 2 test pairs"):
        compjax.evaluate(tmp_path, test=B, learner=Constant())
    with pytest.raises(InputError, match="development set that holds 2 of the 2 test pairs"):
        toy_run(WORDS + C, B, start=tmp_path)


def test_given_parameters_are_said_to_be_unchecked():
    notes = toy_run(WORDS + A, D, start={"weight": 0.0})["notes"]
    assert any("could not be fully checked" in note for note in notes)


def test_a_transfer_run_cannot_start_from_one_that_saw_its_unseen_combinations(tmp_path):
    compjax.run(tiny_words(variant="ceiling"), out=tmp_path / "ceiling", progress=False)
    with pytest.raises(InputError, match=r"trained on \d+ of the \d+ test combinations"):
        compjax.run(tiny_words(variant="standard"), start=tmp_path / "ceiling")

    def config(trained, tested):
        x, y = np.eye(4), np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
        data = {"train_x": x[trained], "train_y": y[trained], "test_x": x[tested]}
        return tiny_words(variant="standard", task=None, data=data | {"test_y": y[tested]})

    compjax.run(config([0, 1], [2, 3]), out=tmp_path / "own", progress=False)
    with pytest.raises(InputError, match="trained on 2 of the 2 test samples"):
        compjax.run(config([2, 3], [0, 1]), start=tmp_path / "own")
