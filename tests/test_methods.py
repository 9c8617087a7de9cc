"""A method from outside the package is run, resumed and reported like the built-in methods."""

import json
import runpy

import pytest
from helpers import EXAMPLES, read_json

import compjax
from compjax.runner import methods


@pytest.fixture
def line_config(monkeypatch):
    monkeypatch.setattr(methods, "_METHODS", dict(methods._METHODS))
    return runpy.run_path(str(EXAMPLES / "own_method.py"))["LineConfig"]


def test_a_third_method_runs_resumes_and_is_reported(line_config, cli, tmp_path):
    command = "line --steps 100 --seeds 2 --checkpoint-seconds 0 --out run --json"
    result = json.loads(cli(command)[1])
    assert result["metrics"]["test_accuracy"]["mean"] > 90
    assert result == compjax.run(line_config.resolve(steps=100), seeds=2)

    for path in [tmp_path / "run/result.json", *tmp_path.glob("run/*/*/outcome.json")]:
        path.unlink()
    for path in tmp_path.glob("run/*/*/step-0000000100.npz"):
        path.unlink()
    assert json.loads(cli(command)[1]) == result | {"resumed_from_step": 50}

    stricter = json.loads(cli("evaluate run --tolerance 0.0001 --json")[1])
    assert stricter["metrics"]["test_accuracy"]["mean"] < 90
    assert compjax.load_run("run").params == pytest.approx(2, abs=0.05)
    assert "does not predict" in cli("predict run 1")[2]

    assert "0.5" in cli("line --steps 100 --sweep learning-rate=0,0.5 --out swept")[1]
    assert read_json(tmp_path / "swept/learning_rate=0.0/result.json")["diverged"] == []
    assert cli("report run swept")[0] == 0
    table = (tmp_path / "report-files" / "line-metrics.md").read_text("utf-8")
    assert f"| line | {result['metrics']['test_accuracy']['mean']:.1f} ±" in table


def test_a_built_in_method_cannot_be_replaced():
    with pytest.raises(compjax.InputError, match="name of a built-in method"):
        compjax.register_method(methods.find("meta"))
