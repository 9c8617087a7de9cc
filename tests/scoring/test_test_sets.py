"""Resuming, `compare` and `report` agree on what a run was tested on."""

import json
from pathlib import Path

import numpy as np
import pytest
from toys import Constant, colour_language, toy_run, write_tsv

import compjax
from compjax import InputError

pytestmark = pytest.mark.slow

TRAIN = [("a", "X"), ("b", "Y")]
TEST = [("a a", "X", "twice"), ("a b", "X", "mixed"), ("b b", "Y", "twice"), ("a a", "X", "twice")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def one_hot_data(left_out, tested):
    """Training has every combination, except those whose first label is `left_out`."""
    trained = np.array([(i, j) for i in range(9) for j in range(8) if i != left_out])
    halves = {"train": trained, "test": np.array(tested)}
    samples = {f"{half}_x": np.eye(12)[y].reshape(len(y), -1) for half, y in halves.items()}
    return samples | {f"{half}_y": y for half, y in halves.items()}


def standard(data, out=None, seeds=1, **settings):
    config = compjax.transfer_config(data=data, variant="standard", steps=200, **settings)
    return compjax.run(config, out=out, seeds=seeds, progress=False)


def test_compare_pairs_samples_by_their_content():
    """One run fails on 8 of the 40 samples, and the other on 4 others, in every seed."""
    tested = [(0, j) for j in range(8)] + [(1, j) for j in range(4)]
    tested += [(2 + i % 7, i // 7) for i in range(28)]
    standard(one_hot_data(0, tested), "a", seeds=5)
    standard(one_hot_data(1, tested), "b", seeds=5)
    (found,) = compjax.compare("a", "b")["comparisons"]
    assert found["interval"] == pytest.approx([-8.6, 28.6], abs=0.05)
    assert found["p_value"] == pytest.approx(0.28, abs=0.005)
    rows = compjax.read_predictions("a") + compjax.read_predictions("b")
    assert len({(row["id"], row["target"]) for row in rows}) == 40

    # Predictions from before items had ids are numbered by each seed's own shuffle.
    without_ids = [{k: x for k, x in row.items() if k != "id"} for row in rows[:200]]
    Path("a/predictions.jsonl").write_text("".join(json.dumps(x) + "\n" for x in without_ids))
    (unpaired,) = compjax.compare("a", "b")["comparisons"]
    assert "items count as unpaired" in unpaired["notes"][0] and unpaired["p_value"] > 0.2


def test_a_fixed_test_set_is_scored_whole_unless_fewer_are_asked_for():
    data = one_hot_data(0, [(0, j % 8) for j in range(1_120)])
    assert standard(data, "whole")["samples"]["test_accuracy"] == 1_120
    assert len({row["id"] for row in compjax.read_predictions("whole")}) == 1_120
    fewer = compjax.evaluate("whole", eval_samples=50, progress=False)
    assert fewer["samples"]["test_accuracy"] == 50


def test_an_item_keeps_its_id_in_any_order_and_any_file():
    toy_run(TRAIN, TEST, "memory", seeds=2)
    toy_run(TRAIN, write_tsv("reversed.tsv", TEST[::-1]), "file", seeds=2)
    ours, theirs = (
        {(row["id"], row["input"]) for row in compjax.read_predictions(run)}
        for run in ("memory", "file")
    )
    assert ours == theirs and len(ours) == 4
    assert compjax.compare("memory", "file")["comparisons"][0]["difference"] == 0


def test_test_sets_with_the_same_file_names_are_reported_apart(cli):
    train, test = colour_language()
    for name, tested in [("mcd", test[:20]), ("random", test[20:40])]:
        cases = [(*pair, "case") for pair in tested]
        files = write_tsv(f"{name}/train.tsv", train), write_tsv(f"{name}/test.tsv", cases)
        toy_run(*files, f"runs/{name}")
    first, second = sorted({record["test_set"] for record in compjax.records("runs")})
    assert "mcd" in first and "random" in second
    assert cli("report runs --out report.html")[0] == 0
    tables = list(Path().glob("report*/*accuracy-by-case*.csv"))
    assert [path.read_text().splitlines()[1].split(",")[1] for path in tables] == ["20", "20"]
    assert "tested on different data" in cli("compare runs/mcd runs/random")[2]


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_run_is_not_resumed_after_its_cases_have_changed(seeds):
    toy_run(TRAIN, write_tsv("test.tsv", TEST), "run")
    write_tsv("test.tsv", [(command, target, command[0]) for command, target, _ in TEST])
    with pytest.raises(InputError, match=r"had other cases.*`compjax evaluate`"):
        toy_run(TRAIN, "test.tsv", "run", seeds=seeds)
    again = compjax.evaluate("run", learner=Constant(), progress=False)
    assert {case: x["mean"] for case, x in again["by_case"].items()} == {"a": 100, "b": 0}


def test_one_seed_supports_no_claim_about_a_method(cli):
    toy_run(TRAIN, TEST, "x")
    toy_run(TRAIN, TEST, "y", Constant((2,)), seeds=2)
    (found,) = compjax.compare("x", "y")["comparisons"]
    assert (found["difference"], found["interval"], found["p_value"]) == (-50, None, None)
    assert "has one seed" in cli("compare x y")[1]
    assert "fewer than 5 seeds" in cli("compare y y")[1]
