import cells
from helpers import tiny_words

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
