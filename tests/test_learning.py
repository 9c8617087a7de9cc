"""Each learner and variant learns what it is meant to, in the shortest training that shows it."""

import json
import subprocess
import sys

import pytest
from helpers import as_flags
from toys import colour_language

import compjax
from compjax.datasets.named import download

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("optimized")]

TRAIN, TEST = colour_language()


def accuracies(config, **options):
    metrics = compjax.run(config, progress=False, **options)["metrics"]
    return {name.removesuffix("_accuracy"): metric["mean"] for name, metric in metrics.items()}


def test_a_short_run_learns_real_digits(real_mnist):
    sizes = {"steps": 120, "batch_size": 40, "eval_samples": 50}
    config = compjax.transfer_config(task="colored", variant="no-auxiliary", **sizes)
    assert accuracies(config)["train"] > 60


def test_fit_learns_new_uses_of_a_word():
    sizes = {"episodes": 400, "width": 32, "support_size": 10, "query_size": 10}
    config = compjax.meta_config(learner="fit", train=TRAIN, test=TEST, eval_samples=200, **sizes)
    found = accuracies(config, kernels="plain")
    assert found["train"] > 90 and found["test"] > 90


def test_the_transformer_reads_meanings_from_the_support(tmp_path):
    """Every episode permutes the meanings, so without the support one answer in four is right."""
    words = [pair for pair in set(TRAIN) if " " not in pair[0]]
    config = compjax.meta_config(
        **{"learner": "transformer", "train": sorted(words), "test": sorted(words)},
        **{"command_words": "verbs", "target_words": "verbs", "train_support": "safe"},
        **{"support_size": 4, "query_size": 4, "support_loss": False, "tasks_per_step": 8},
        **{"width": 32, "dropout": 0, "learning_rate": 3e-3, "episodes": 8_000},
    )
    assert accuracies(config, out=tmp_path, kernels="plain")["test"] == 100
    support = [("dax", "BLUE"), ("wif", "RED"), ("lug", "YELLOW"), ("zup", "GREEN")]
    commands, targets = zip(*support, strict=True)
    assert compjax.load_run(tmp_path).predict(commands, support) == list(targets)


@pytest.mark.parametrize(
    ("task", "form"),
    [
        ("overlap", "additive"),
        ("colored", "multiplicative"),
        ("words", "concatenative"),
        ("occluded", "occlusive"),
    ],
)
def test_screening_finds_each_form_on_its_own_task(task, form, request):
    """`test_best.py` has the form `factors`, and the trials that follow the screening.

    The trials run in a process of their own, since this one compiles without optimization.
    """
    if task != "words":
        request.getfixturevalue("real_mnist")
    config = f"compjax.transfer_config(task={task!r}, variant='best', steps=800)"
    script = f"""
import compjax, jax
from compjax.transfer.recombination import choice
plain = compjax.build({config}.replace(recombine=None))
forms = choice._candidates(plain.sample_shape, 2)
fidelities = choice._screen(choice.Trials(jax.random.key(0), plain), forms, {{"cohesion": 10.0}})
assert max(fidelities.values()) >= choice.MIN_FIDELITY, fidelities
print(max(fidelities, key=fidelities.get))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).lower() == f"{form}\n"


def test_the_grammar_solves_scans_mcd_split():
    if not download.provided("scan-mcd/tasks_train_mcd1.txt.gz"):
        pytest.skip("COMPJAX_DATA_DIR holds no MCD splits")
    config = compjax.meta_config(learner="grammar", split="mcd1", eval_samples=1_000)
    assert accuracies(config)["test"] >= 99


def test_the_grammar_keeps_its_score_on_geoquery(start, tmp_path):
    """It runs in a process of its own, since the XLA flags of this one make its LSTM very slow."""
    files = {x: download.provided(f"geoquery/template/{x}.tsv.gz") for x in ("train", "test")}
    if not all(files.values()):
        pytest.skip("COMPJAX_DATA_DIR holds no GeoQuery")
    flags = as_flags({"learner": "grammar", "eval_samples": 400, "out": tmp_path, **files})
    result = json.loads(start("meta", *flags, "--json").communicate()[0])
    assert result["metrics"]["test_accuracy"]["mean"] == pytest.approx(80.6, abs=4)  # as published
