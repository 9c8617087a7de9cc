"""The checks that hold today's code to what a release computed and stored."""

from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import last_checkpoint, read_json
from released import make

import compjax
from compjax.runner import methods

TOLERANCE = 2e-3  # another processor's rounding, over a few steps of Adam
# The changelog gives these flags for resuming an earlier Transformer.
EARLIER_TRANSFORMER = {"width": 128, "learning_rate": 1e-3, "embeddings": "normal"}
EARLIER_TRANSFORMER |= {"embedding_rate": 1, "tied_output": False}
EARLIER_GRAMMAR = {"subcategories": 12, "reparsing": False, "exceptions": False}
EARLIER_GRAMMAR |= {"tree_view": False, "copy": False}


def cases(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def upgraded(method, settings, steps):
    """Makes a release's config today, without the settings that have no effect."""
    kind = methods.find(method).config
    settings = make.all_settings(method, settings, steps)
    if settings.get("augment"):
        settings["augment"] = "stored"  # the step that the changelog gives
    if settings.get("learner") == "transformer":
        settings = EARLIER_TRANSFORMER | settings
    if settings.get("learner") == "grammar":
        settings = EARLIER_GRAMMAR | settings
    unused = kind.resolve_for_sweep(**settings).unused()
    if settings.get("learner") in ("seq2seq", "grammar"):
        settings.pop("row", None)
    return kind.resolve(**{name: x for name, x in settings.items() if name not in unused})


def is_refused_now(settings):
    """Whether a release's named config has a row or an `additive` that had no effect."""
    if "row" in settings:
        return settings.get("learner") in ("seq2seq", "grammar")
    return "additive" in settings and settings["variant"] in ("standard", "no-auxiliary", "ceiling")


def check_golden(config, golden):
    """The goldens came from the tuned kernels, so this also holds the plain ones to them."""
    experiment, key = compjax.build(config, kernels="plain"), jax.random.key(1)
    state, curves = experiment.train(key)
    assert curves.keys() == golden["curves"].keys()
    for term, values in golden["curves"].items():
        np.testing.assert_allclose(curves[term], values, TOLERANCE, 1e-6, err_msg=term)
    norms = {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.linalg.norm(x)
        for path, x in jax.tree.leaves_with_path(state.params)
    }
    assert norms == pytest.approx(golden["norms"], rel=10 * TOLERANCE, abs=1e-4)
    if config.method == "transfer" and config.task == "words":
        assert experiment.evaluate(key, state.params) == pytest.approx(golden["metrics"], abs=2.1)


def check_answers(run, recorded):
    answers = make.answers(run)
    assert answers["text"] == recorded["text"]
    np.testing.assert_allclose(answers["numbers"], recorded["numbers"], TOLERANCE, 1e-3)


def check_resuming(config, out, seeds=1, ignored=(), **parts):
    """Resumes from the last checkpoint but one, where there is one, to the release's result."""

    def metrics(result):
        return {name: x for name, x in result["metrics"].items() if name not in ignored}

    out = Path(out)
    result, weights = read_json(out / "result.json"), last_checkpoint(out, 0)
    assert compjax.run(config, out=out, seeds=seeds, **parts)["metrics"] == result["metrics"]
    *earlier, last = sorted(out.glob("checkpoint/seed-0/step-*.npz"))
    for path in (out / "result.json", out / "curves.json", last.with_name("outcome.json")):
        path.unlink()
    if earlier:
        last.unlink()
    resumed = compjax.run(config, out=out, seeds=seeds, **parts)
    assert resumed["resumed_from_step"] >= int((earlier or [last])[-1].stem.removeprefix("step-"))
    assert metrics(resumed) == metrics(result)
    assert ignored or resumed["analysis"].items() >= result["analysis"].items()
    again = last_checkpoint(out, 0)
    for key in (key for key in weights if key.startswith(("params/", "curves/", "key"))):
        np.testing.assert_allclose(again[key], weights[key], 5 * TOLERANCE, 5e-3, err_msg=key)
    assert metrics(compjax.evaluate(out, **parts)) == metrics(result)
