"""Holds today's code to what commit 5384817 computed and stored. `make.py` recorded it."""

import contextlib
import shutil
from pathlib import Path

import flax.linen as nn
import optax
import pytest
from helpers import read_json
from released import checks, make
from released.checks import cases, upgraded

import compjax
from compjax.report import page, runs

RELEASED = Path(__file__).parent / "5384817"
GOLDENS, ANSWERS, DEFAULTS = (
    read_json(RELEASED / f"{name}.json") for name in ("goldens", "answers", "defaults")
)
slow = pytest.mark.slow


@pytest.fixture
def released(tmp_path):
    """Works in a copy of the release's data and runs."""
    with contextlib.chdir(shutil.copytree(RELEASED, tmp_path / "released")):
        yield


QUICK_GOLDENS = ("meta-seq2seq", "words-proposed", "words-recombine")


@pytest.mark.parametrize("name", cases(make.GOLDENS, QUICK_GOLDENS))
def test_golden_losses_and_weights(name, released):
    checks.check_golden(upgraded(*make.GOLDENS[name], make.GOLDEN_STEPS), GOLDENS[name])


def changed_defaults(config):
    """Those that the changelog names."""
    if config.method == "meta":
        if config.row not in ("I", "5", "6") or config.learner != "meta-seq2seq":
            return {}
        return {"episodes": 160_000}
    whole_test = {"eval_samples": None} if config.data else {}
    return whole_test | (dict(config.task_spec.l2_defaults) if config.alpha else {})


def test_named_configs_resolve_as_they_did():
    makers = {"meta": compjax.meta_config, "transfer": compjax.transfer_config}
    for method, settings, differences, paper in DEFAULTS["named"]:
        if settings.get("learner") == "best" and "row" not in settings:
            settings = settings | {"learner": "align"}  # as the changelog says to
        if checks.is_refused_now(settings):
            continue
        if settings.get("variant") == "best":
            settings = settings | {"variant": "recombine"}  # likewise
        config, expected = makers[method](**settings), DEFAULTS["whole"][method] | differences
        expected |= changed_defaults(config)
        assert {name: config.to_json()[name] for name in expected} == expected, settings
        assert config.paper == paper, settings


@pytest.mark.parametrize("name", cases(make.STORED, ("meta-seq2seq", "own-learner", "proposed")))
def test_stored_runs_predict(name, released):
    checks.check_answers(
        compjax.load_run(f"runs/{name}", **make.PARTS.get(name, {})), ANSWERS[name]
    )


@pytest.mark.parametrize("name", cases(make.STORED, ("own-learner", "proposed")))
def test_stored_runs_resume_and_score(name, released):
    parts = make.PARTS.get(name, {})
    if name in ("align", "fit"):  # whose tuned kernels compile for long
        parts = {"kernels": "plain"}
    checks.check_resuming(upgraded(*make.STORED[name], make.STORED_STEPS), f"runs/{name}", **parts)


def test_a_stored_sweep_opens(released):
    config = upgraded(*make.STORED["own-learner"], make.STORED_STEPS)
    stored = read_json(Path("runs/sweep/sweep.json"))["cells"]
    found = compjax.sweep(config, make.SWEEP, seeds=2, out="runs/sweep", learner=make.Nearest())
    assert [cell["metrics"] for cell in found["cells"]] == [cell["metrics"] for cell in stored]


class Extractor(nn.Module):
    """With the name and the weights of the stored one."""

    @nn.compact
    def __call__(self, x):
        return nn.DenseGeneral((2, 4))(2 * x)


@pytest.mark.parametrize(
    ("name", "edited"),
    [("own-learner", {"optimizer": optax.sgd(0.5)}), ("own-modules", {"extractor": Extractor()})],
)
def test_a_stored_run_refuses_edited_parts(name, edited, released):
    config = upgraded(*make.STORED[name], make.STORED_STEPS)
    with pytest.raises(compjax.InputError, match="other parts"):
        compjax.run(config, seeds=2, out=f"runs/{name}", **make.PARTS[name] | edited)


@slow
def test_stored_runs_are_reported(released):
    found = runs.find(["runs"])
    page.write(found, Path("report.html"))
    assert Path("report.html").read_text().count("<section") == len(make.STORED) + 2
