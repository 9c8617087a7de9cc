"""Holds today's code to what commit bae9dc4 computed and stored. `make_bae9dc4.py` recorded it."""

import contextlib
import shutil
from pathlib import Path

import pytest
from helpers import read_json
from released import checks, make
from released import make_bae9dc4 as release
from released.checks import cases, upgraded

import compjax
from compjax.report import page, runs

RELEASED = Path(__file__).parent / "bae9dc4"
GOLDENS, ANSWERS, DEFAULTS = (
    read_json(RELEASED / f"{name}.json") for name in ("goldens", "answers", "defaults")
)


@pytest.fixture(autouse=True)
def released(tmp_path):
    """Works in a copy of the release's data and runs."""
    with contextlib.chdir(shutil.copytree(RELEASED, tmp_path / "released")):
        yield


def config_of(name):
    return upgraded(*release.STORED[name], make.STORED_STEPS)


# GECA and the induction of grammars are other methods now, so only their stored runs must agree.
@pytest.mark.parametrize(
    "name", cases(sorted(release.GOLDENS.keys() - {"geca", "grammar", "loose-grammar"}), [])
)
def test_golden_losses_and_weights(name):
    checks.check_golden(upgraded(*release.GOLDENS[name], make.GOLDEN_STEPS), GOLDENS[name])


def test_named_configs_resolve_as_they_did():
    makers = {"meta": compjax.meta_config, "transfer": compjax.transfer_config}
    for method, settings, differences, paper in DEFAULTS["named"]:
        if checks.is_refused_now(settings):
            continue
        if settings.get("learner") == "transformer":
            if settings.get("preset") == "paper" and "row" not in settings:
                continue  # this preset is the published recipe now
            settings = checks.EARLIER_TRANSFORMER | settings
        if settings.get("learner") in ("grammar", "best"):
            is_grammar = compjax.meta_config(**settings).learner == "grammar"
            settings = (checks.EARLIER_GRAMMAR if is_grammar else {}) | settings
        config, expected = makers[method](**settings), DEFAULTS["whole"][method] | differences
        if method == "meta" and config.learner != "grammar":
            del expected["subcategories"]  # no other learner reads it
        if settings.keys() & {"data", "factors"}:
            expected["eval_samples"] = None  # a fixed test set is scored whole now
        assert {name: config.to_json()[name] for name in expected} == expected, settings
        assert config.paper == paper, settings


@pytest.mark.parametrize("name", cases(release.STORED, ["grammar"]))
def test_stored_runs_predict(name):
    checks.check_answers(compjax.load_run(f"runs/{name}"), ANSWERS[name])


@pytest.mark.parametrize("name", cases(sorted(release.STORED.keys() - {"started"}), ["standard"]))
def test_stored_runs_resume_and_score(name):
    # Train accuracy no longer includes generated pairs.
    ignored = ["train_accuracy"] if name in ("geca", "loose-grammar") else []
    config, seeds = config_of(name), release.SEEDS.get(name, 1)
    kernels = "plain" if config.method == "meta" else "auto"  # tuned LSTMs compile for long
    checks.check_resuming(config, f"runs/{name}", seeds, ignored, kernels=kernels)


def test_the_pairs_of_the_earlier_geca_are_not_taken_for_todays():
    assert runs.Run(Path("runs/geca")).approach == "seq2seq + stored pairs"
    with pytest.raises(compjax.InputError, match=r"--augment stored \(now geca\)"):
        compjax.run(config_of("geca").replace(augment="geca"), out="runs/geca")
    with pytest.raises(compjax.InputError, match="needs a run that has generated pairs"):
        compjax.run(config_of("geca"), out="runs/new")


@pytest.mark.slow
def test_a_run_that_started_from_weights_trained_on_its_test_set_opens_with_a_warning():
    result = compjax.evaluate("runs/started", kernels="plain")
    assert result["metrics"] == read_json(Path("runs/started/result.json"))["metrics"]
    assert any("The test accuracy is too high to report" in note for note in result["notes"])
    with pytest.raises(compjax.InputError, match="runs/geca were trained on"):
        compjax.run(config_of("started"), start="runs/geca")


def test_stored_predictions_are_paired_where_their_items_can_be_told():
    (by_content,) = compjax.compare("runs/geca", "runs/geca")["comparisons"]
    (by_position,) = compjax.compare("runs/standard", "runs/standard")["comparisons"]
    assert "unpaired" not in str(by_content["notes"]) and "unpaired" in str(by_position["notes"])


@pytest.mark.slow
def test_stored_runs_are_reported():
    page.write(runs.find(["runs"]), Path("report.html"))
    assert Path("report.html").read_text().count("<section") == len(release.STORED)
