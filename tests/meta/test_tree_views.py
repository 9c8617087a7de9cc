"""Whole runs that train on tree views or copy words, and the explanation of their answers."""

import json

import pytest
from languages import draw, positional

import compjax
from compjax import InputError


def as_text(lines):
    return [tuple(map(" ".join, line)) for line in lines]


TRAIN, DEEPER = as_text(draw(positional, 200, [2, 3, 4, 5])), as_text(draw(positional, 20, [7]))
NEW_WORD = DEEPER[1][0].replace("near", "under"), DEEPER[1][1].replace("beside", "below")
MISTAKEN = TRAIN[0][0], TRAIN[0][1].replace("doer", "beside")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("views")
    train = [MISTAKEN, *(line for line in TRAIN if line[0] != MISTAKEN[0])]
    lines = {"train": train, "test": [*DEEPER, NEW_WORD]}
    config = compjax.meta_config(learner="grammar", episodes=2, eval_samples=40, **lines)
    return out, compjax.run(config, out=out, kernels="plain", progress=False)


def test_answers_are_written_back_with_variables_that_training_lacks(run):
    out, result = run
    rows = compjax.read_predictions(out)
    assert [(row["input"], row["prediction"]) for row in rows[:-1]] == DEEPER
    assert {row["answered_by"] for row in rows[:-1]} == {"grammar"}
    by_grammar = [row["correct"] for row in rows if row["answered_by"] == "grammar"]
    analysis = {name: each["mean"] for name, each in result["analysis"].items()}
    assert analysis["answered_by_grammar"] == pytest.approx(100 * len(by_grammar) / len(rows))
    assert analysis["accuracy_of_grammar"] == pytest.approx(100 * 20 / len(by_grammar))
    assert "clauses over variables" in result["notes"][0]


def test_a_stored_run_writes_its_views_back(run):
    out, result = run
    assert compjax.load_run(out).predict([x for x, _ in DEEPER]) == [y for _, y in DEEPER]
    again = compjax.evaluate(out, kernels="plain", progress=False)
    assert (again["metrics"], again["notes"]) == (result["metrics"], result["notes"])


def test_explain_names_the_unknown_word_and_the_mistaken_line(run, cli):
    explained = json.loads(cli(f"explain {run[0]} --json")[1])
    (wrong,) = explained["wrong"]
    assert (wrong["input"], wrong["cause"], wrong["lacked"]) == (NEW_WORD[0], "word", ["under"])
    (mistake,) = explained["mistakes"]
    assert (mistake["input"], mistake["derived"]) == TRAIN[0] and "doer" not in mistake["target"]
    text = cli(f"explain {run[0]}")[1]
    assert "Training never showed 'under'." in text and "Wrong answers of seed 0: 1 of 21" in text


@pytest.mark.slow
def test_a_network_learns_the_view_and_copies_a_new_word_into_it(tmp_path, caplog):
    shallow = [line for line in TRAIN if "near" not in line[0]][:10]
    test = [tuple(x.replace(line[0].split()[1], "gnu") for x in line) for line in shallow]
    settings = {"tree_view": True, "copy": True, "episodes": 500, "width": 32, "eval_samples": 40}
    config = compjax.meta_config(learner="seq2seq", train=TRAIN, test=test, **settings)
    result = compjax.run(config, out=tmp_path, kernels="plain", progress=False)
    assert result["metrics"]["train_accuracy"]["mean"] >= 90
    assert result["metrics"]["test_accuracy"]["mean"] >= 70
    stored = [row["prediction"] for row in compjax.read_predictions(tmp_path)]
    assert compjax.load_run(tmp_path).predict([x for x, _ in test]) == stored
    assert caplog.text.count("not seen in training (gnu)") == sum("gnu" not in x for x in stored)
    with pytest.raises(InputError, match="has no grammar"):
        compjax.explain(tmp_path)
