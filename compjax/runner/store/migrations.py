"""Brings the files of earlier releases into the current format, as they are read.

Each function takes what a file holds, and fills in or renames whatever that release stored
differently. Current files pass through unchanged, and nothing is rewritten on disk. No other module
needs to know about earlier formats.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compjax.runner.store.formats import read_arrays, training_checksum
from compjax.scoring import test_sets
from compjax.scoring.test_sets import TestSet

if TYPE_CHECKING:
    from compjax.scoring.leaks import History

# An older config lacks the settings that were added later. Each is listed here with the value that
# reproduces the older behaviour, which need not be its current default.
_IMPLIED_SETTINGS: dict[str, dict[str, Any]] = {
    "meta": {
        "columns": None,
        "dataset": None,
        "model": None,
        "lora": None,
        "dev": None,
        "dev_checks": 10,
        "keep_best": False,
        "augment": None,
        "fragment_size": 1,
        "fragment_limit": None,
        "fragment_reach": 1_000,
        "template_length": 38,
        "generated_pairs": 1_000,
        "generated_share": 0.3,
        "heads": 4,
        "blocks": "rotary",
        "embeddings": "normal",
        "embedding_rate": 1.0,
        "tied_output": False,
        "shared_embeddings": False,
        "shared_layers": False,
        "tasks_per_step": 1,
        "role_size": 16,
        "role_penalty": 0.1,
        "fit_steps": 2,
        "fit_rate": 30.0,
        "mismatched_support": False,
        "phrases": True,
        "skipping": True,
        "reparsing": False,
        "exceptions": False,
        "subcategories": 12,
        "recombined": 3_000,
        "candidates": 8,
        "tokenize": "whitespace",
        "lowercase": False,
        "tree_view": False,
        "copy": False,
    },
    "transfer": {
        "seen": "paper",
        "schedule": "constant",
        "all_combinations": False,
        "recombine": None,
        "separator_width": 256,
        "code_size": 16,
        "code_penalty": 1.5,
        "real_share": 0.2,
        "cohesion": 0.0,
        "jitter": False,
        "factors": None,
        "thresholds": None,
        "labels": None,
        "partners": None,
        "held_back": 0.0,
        "encoder": None,
        "classifier": "network",
        "loss": "separate",
        "ridge_penalty": 0.3,
        "pose_extractor": True,
        "unseen_bonus": None,
        "filters": 32,
        "columns": None,
    },
    "score": {"labels": None, "partners": None, "held_back": None},
}
# Before `--metric` existed, the data set decided the metric. SLOG was then scored more leniently
# than by its official script.
_IMPLIED_METRICS = {"recogs": "recogs", "slog": "conjuncts"}


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored config, completed with the settings that were added since."""
    config = _IMPLIED_SETTINGS.get(stored["method"], {}) | dict(stored)
    if config.get("augment") == "geca" and "generated_share" not in stored:
        config["augment"] = "stored"  # the pairs came from another method, which is gone
    if stored["method"] == "meta" and config["learner"] != "grammar" and "reparsing" not in stored:
        # The grammar's settings had no effect on this run, so it takes their current defaults.
        config |= {"reparsing": True, "exceptions": True, "subcategories": 20}
    if stored["method"] == "meta" and "metric" not in stored:
        config["metric"] = _IMPLIED_METRICS.get(config["dataset"], "exact")
        if config["learner"] in ("seq2seq", "grammar"):
            config["row"] = None  # these learners used to accept a row, and to ignore it
    return config


def manifest(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the manifest from `folder`, completed with the entries that were added since."""
    config = stored["config"]
    implied: dict[str, Any] = {}
    if config["method"] == "transfer" and "divisor" not in stored:
        divisor, peak = _implied_scale(config, folder)
        implied = {"divisor": divisor, "peak": peak, "levels": None}
    if config["method"] == "transfer":
        implied |= {"component_names": [], "encoder": None}
    draws = config.get("episodes") or config.get("steps", 0)
    return {"started_from": None, "draws": draws, "choice": None} | implied | dict(stored)


def result(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored result, completed with the keys that were added since."""
    kept = [0] * len(stored["seeds"])  # a kept step of 0 stands for the last step
    implied = dict.fromkeys(["name", "started_from", "choice"])
    return implied | {"group_sizes": {}, "kept_steps": kept} | dict(stored)


def predictions(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Adds the `id` that an older prediction lacks. It is None unless the input was stored.

    The `index` of an older transfer run is a position in one seed's own shuffle, and names no item.
    """
    copies: Counter[tuple[int, str]] = Counter()
    for row in rows:
        if "id" not in row and "input" in row:
            item = test_sets.content_id(row["input"], row["target"])
            copies[row["seed"], item] += 1
            row = {"id": test_sets.id_of_copy(item, copies[row["seed"], item]), **row}
        yield {"id": None} | row


def test_set(stored: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> TestSet:
    """Returns the test set of a result or a manifest.

    An older run stored no `test_set`, so it is rebuilt from the run's checksums. Its cases come
    from `rows`, which are the run's predictions.
    """
    if stored.get("test_set"):
        return TestSet.from_json(stored["test_set"])
    config = settings(stored["config"])
    checksums = stored.get("environment", stored)["data_checksums"]
    labelled = frozenset(
        (test_sets.content_id_of(row["id"]), row.get("case", ""))
        for row in (rows if config["method"] == "meta" else ())
    )
    checksum = test_sets.data_checksum(config, checksums)
    return TestSet(None, None, config.get("metric", "exact"), checksum=checksum, labelled=labelled)


def history(stored: Mapping[str, Any], arrays: Mapping[str, Any]) -> "History":
    """Works out the items on which a run was trained and selected, if it stored no history."""
    from compjax.datasets.named import (
        benchmarks,
    )  # imported here, because `--help` loads this module
    from compjax.datasets.text import pairs
    from compjax.scoring.leaks import History, as_numbers

    def ids(items: Iterable[Sequence[Sequence[str]]]) -> Any:
        return as_numbers(test_sets.pair_ids(items))

    config = settings(stored["config"])
    if config["method"] == "meta":
        sides = (
            pairs.to_sequences(arrays[f"support_{side}s"], stored[f"{side}_vocabulary"])
            for side in ("command", "target")
        )
        dev = []
        if config["keep_best"] and config["dev"]:
            dev = json.loads(arrays["dev_lines"].tobytes())[0]
        elif config["keep_best"]:
            dev = list(benchmarks.benchmark(config["dataset"]).dev)
        return History({"pairs": ids(zip(*sides, strict=True))}, {"pairs": ids(dev)})
    if config["method"] != "transfer":
        return History()
    names = stored["label_names"]
    trained: Iterable[Sequence[str]] = (
        [known[label] for known, label in zip(names, row, strict=True)]
        for row in arrays["seen_combinations"].tolist()
    )
    if config["all_combinations"]:
        trained = itertools.product(*names)
    combinations = as_numbers(test_sets.content_id(*labels) for labels in trained)
    return History({"combinations": combinations}, is_complete=config["task"] == "words")


def history_of_start(
    stored: Mapping[str, Any],
    manifest_at: Callable[[Path], Mapping[str, Any] | None],
    history_at: Callable[[Path], "History"],
) -> "History":
    """Works out the history of an older run's starting weights, from the folder they came from.

    The history is marked as incomplete if that folder is gone, or now holds another run.
    `manifest_at` and `history_at` read a folder's manifest and its history.
    """
    from compjax.scoring.leaks import History

    if not (origin := stored["started_from"]):
        return History()
    for folder in (Path(stored["started_in"], origin["source"]), Path(origin["source"])):
        candidate = manifest_at(folder)
        is_source = candidate and training_checksum(candidate) == origin["checksum"]
        # A true source has drawn fewer batches, which also keeps a chain of runs from looping.
        if candidate and is_source and candidate["draws"] < stored["draws"]:
            return history_at(folder)
    return History(is_complete=False)


def arrays(manifest: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Adds a flag to the arrays of an older run that mixed generated pairs with its real ones."""
    config = settings(manifest["config"])
    if config["method"] != "meta" or "train_lines" in stored or "test_set" in manifest:
        return dict(stored)
    is_approximate = "grammar" in stored and json.loads(stored["grammar"].tobytes())["is_loose"]
    is_mixed = config["augment"] or (is_approximate and config["recombined"])
    return {**stored, **({"has_unmarked_generated_pairs": True} if is_mixed else {})}


def checkpoint(stored: Mapping[str, Any], expected: Container[str]) -> dict[str, Any]:
    """Renames the arrays of an older `--keep-best` run, whose best weights were in `opt_state`."""
    if "best/step" in stored or "best/step" not in expected:
        return dict(stored)

    def renamed(name: str) -> str:
        if name.startswith("opt_state/optimizer"):
            return name.replace("/optimizer", "", 1)
        return re.sub("^opt_state/", "best/", name)

    return {renamed(name): array for name, array in stored.items()}


def outcome(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored `outcome.json`, completed with the keys that were added since."""
    return {"breakdowns": {}, "kept_step": 0} | dict(stored)


def checksums(stored: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Returns stored checksums, with the current `layout` checksum if they have none.

    Version 0.1 stored no such checksum. The shapes and labels in its manifest are compared instead.
    """
    return {name: current[name] for name in current.keys() & {"layout"}} | dict(stored)


def _implied_scale(config: Mapping[str, Any], folder: Path) -> tuple[float | None, float]:
    """Returns the `divisor` and the `peak` of a transfer run from version 0.1.

    That version stored neither value. It divided bytes by 255, and left floats as they were. The
    only evidence for the user's own data is the few scaled samples in `illustrations.npz`. Bytes
    with a maximum above 16 look the same there as floats from 0 to 1, and they also give the same
    predictions. The divisor is then None, which means that whatever divisor the data calls for is
    right.
    """
    if not config["data"]:
        return (255.0, 255.0) if config["task"] else (1.0, 0.0)
    inputs = read_arrays(folder / "illustrations.npz").get("inputs")
    if inputs is None:
        return None, 1.0
    raw = 255 * inputs.astype(float)
    if raw.min() >= 0 and 0 < raw.max() < 16.5 and (abs(raw - raw.round()) < 0.01).all():
        return 255.0, float(raw.max().round())
    peak = float(abs(raw).max()) / 255
    return None if 1 / 16 <= peak <= 1 else 1.0, peak
