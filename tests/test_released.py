"""Holds today's code to what commit 5384817 computed and stored. `released/make.py` recorded it."""

import contextlib
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from helpers import last_checkpoint, read_json
from released import make

import compjax
from compjax.report import page, runs

RELEASED = Path(__file__).parent / "released" / "5384817"
GOLDENS, ANSWERS, DEFAULTS = (
    read_json(RELEASED / f"{name}.json") for name in ("goldens", "answers", "defaults")
)
TOLERANCE = 2e-3  # another processor's rounding, over a few steps of Adam
slow = pytest.mark.slow


@pytest.fixture
def released(tmp_path):
    """Works in a copy of the release's data and runs."""
    with contextlib.chdir(shutil.copytree(RELEASED, tmp_path / "released")):
        yield


def cases(names, quick):
    return [pytest.param(name, marks=() if name in quick else slow) for name in names]


def named(tree):
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


QUICK_GOLDENS = ("meta-seq2seq", "align", "words-proposed", "words-recombine", "overlap-proposed")


@pytest.mark.parametrize("name", cases(make.GOLDENS, QUICK_GOLDENS))
def test_golden_losses_and_weights(name, released):
    """The goldens came from the tuned kernels, so this also holds the plain ones to them."""
    config = make.make_config(*make.GOLDENS[name], make.GOLDEN_STEPS)
    experiment, key = compjax.build(config, kernels="plain"), jax.random.key(1)
    state, curves = experiment.train(key)
    golden = GOLDENS[name]
    assert curves.keys() == golden["curves"].keys()
    for term, values in golden["curves"].items():
        np.testing.assert_allclose(curves[term], values, TOLERANCE, 1e-6, err_msg=term)
    norms = {name: np.linalg.norm(x) for name, x in named(state.params).items()}
    assert norms == pytest.approx(golden["norms"], rel=10 * TOLERANCE, abs=1e-4)
    if config.method == "transfer" and config.task == "words":
        assert experiment.evaluate(key, state.params) == pytest.approx(golden["metrics"], abs=2.1)


def changed_defaults(config):
    """Those that the changelog names."""
    if config.method == "meta":
        if config.row not in ("I", "5", "6") or config.learner != "meta-seq2seq":
            return {}
        return {"episodes": 160_000}
    return dict(config.task_spec.readings) if config.alpha else {}


def test_named_configs_resolve_as_they_did():
    makers = {"meta": compjax.meta_config, "transfer": compjax.transfer_config}
    for method, settings, differences, paper in DEFAULTS["named"]:
        if settings.get("learner") == "best" and "row" not in settings:
            settings = settings | {"learner": "align"}  # as the changelog says to
        if settings.get("variant") == "best":
            settings = settings | {"variant": "recombine"}  # likewise
        config, expected = makers[method](**settings), DEFAULTS["whole"][method] | differences
        expected |= changed_defaults(config)
        assert {name: config.to_json()[name] for name in expected} == expected, settings
        assert config.paper == paper, settings


@pytest.mark.parametrize("name", cases(make.STORED, ("meta-seq2seq", "own-learner", "proposed")))
def test_stored_runs_predict(name, released):
    answers = make.answers(compjax.load_run(f"runs/{name}", **make.PARTS.get(name, {})))
    assert answers["text"] == ANSWERS[name]["text"]
    np.testing.assert_allclose(answers["numbers"], ANSWERS[name]["numbers"], TOLERANCE, 1e-3)


@pytest.mark.parametrize("name", cases(make.STORED, ("own-learner", "proposed")))
def test_stored_runs_resume_and_score(name, released):
    """From the last checkpoint but one, where there is one, to the release's result."""
    out, parts = Path("runs", name), make.PARTS.get(name, {})
    if name in ("align", "fit"):  # whose tuned kernels compile for long
        parts = {"kernels": "plain"}
    config = make.make_config(*make.STORED[name], make.STORED_STEPS)
    result, weights = read_json(out / "result.json"), last_checkpoint(out, 0)
    assert compjax.run(config, out=out, **parts)["metrics"] == result["metrics"]
    *earlier, last = sorted(out.glob("checkpoint/seed-0/step-*.npz"))
    for path in (out / "result.json", out / "curves.json", last.with_name("outcome.json")):
        path.unlink()
    if earlier:
        last.unlink()
    resumed = compjax.run(config, out=out, **parts)
    assert resumed["resumed_from_step"] == (44 if earlier else 55)
    assert resumed["metrics"] == result["metrics"]
    assert resumed["analysis"].items() >= result["analysis"].items()
    again = last_checkpoint(out, 0)
    assert again.keys() == weights.keys()
    for key in (key for key in weights if key.startswith(("params/", "curves/", "key"))):
        np.testing.assert_allclose(again[key], weights[key], 5 * TOLERANCE, 5e-3, err_msg=key)
    assert compjax.evaluate(out, **parts)["metrics"] == result["metrics"]


def test_a_stored_sweep_opens(released):
    config = make.make_config(*make.STORED["own-learner"], make.STORED_STEPS)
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
    config = make.make_config(*make.STORED[name], make.STORED_STEPS)
    with pytest.raises(compjax.InputError, match="other parts"):
        compjax.run(config, seeds=2, out=f"runs/{name}", **make.PARTS[name] | edited)


@slow
def test_stored_runs_are_reported(released):
    found = runs.find(["runs"])
    page.write(found, Path("report.html"))
    assert Path("report.html").read_text().count("<section") == len(make.STORED) + 2
