"""Tests of the report's charts of transfer runs."""

from types import SimpleNamespace

import compjax
from compjax.report.transfer import charts


def stored_run(error_rate=None, **settings):
    names = "train_accuracy", "test_accuracy", "transfer_error_rate"
    return SimpleNamespace(
        config=compjax.transfer_config(task="words", **settings).to_json(),
        curves={"search": {"0": dict.fromkeys(names, (50, 60))}},
        share=lambda name: {"mean": error_rate},
        paper_figure=lambda name: None,
    )


def test_the_baseline_of_a_search_has_the_same_split():
    others = [stored_run(10, variant="standard", seen="band"), stored_run(90, variant="standard")]
    (picture,) = charts.search(stored_run(), others)
    lines = {line.get_label(): line for line in picture.figure.axes[1].lines}
    assert list(lines["standard network"].get_ydata()) == [90, 90]
