import json

import cells
import pytest
from helpers import read_json, tiny_words

import compjax
from compjax.runner.execution import loop


def test_an_accelerator_trains_cells_of_one_shape_together(tmp_path, monkeypatch):
    batches, real = [], loop.train
    monkeypatch.setattr(loop, "train", lambda *x: batches.append(len(x[1])) or real(*x))
    configs = [tiny_words(variant="standard", learning_rate=rate) for rate in (1e-3, 1e-2)]
    homes = {config: tmp_path / str(number) for number, config in enumerate(configs)}
    cells._train_together(homes, dict.fromkeys(configs, (0,)))
    assert batches == [2]
    for config, home in homes.items():
        assert compjax.run(config, out=home)["config"] == config.to_json()
    assert batches == [2]


@pytest.mark.parametrize(("metric", "kept"), [("okapi", []), ("exact", [{"input": "dax"}])])
def test_a_result_keeps_its_examples_unless_they_are_okapis(metric, kept, tmp_path):
    result = {"format": 1, "config": {"metric": metric}, "seeds": [0]}
    result["examples"] = [[{"input": "dax"}]]
    (tmp_path / "result.json").write_text(json.dumps(result))
    cells.drop_unlicensed_examples(tmp_path / "result.json")
    assert read_json(tmp_path / "result.json") == result | {"examples": [kept]}


def test_no_published_result_quotes_okapi():
    results = list(map(read_json, cells.RESULTS.glob("*/*okapi*/result.json")))
    assert results
    assert not any(examples for result in results for examples in result["examples"])
