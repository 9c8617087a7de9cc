"""A run's directory: its lock, its identity and what it holds so far."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from compjax.config import Config
from compjax.errors import InputError
from compjax.interface.job import Choice, Findings, Job
from compjax.output_files import atomic
from compjax.runner.store import checkpoints, migrations, predictions
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.formats import (
    foreign,
    is_whole,
    read_arrays,
    read_json,
    write_arrays,
    write_json,
)
from compjax.runner.store.outcomes import Outcome, Result, to_curves, to_outcomes, to_result
from compjax.runner.store.results import read_result
from compjax.runner.store.same_parts import are_same
from compjax.scoring.leaks import History
from compjax.settings import flag

_OWN, _EARLIER = "history", "history_of_start"  # the names of a run's two histories in data.npz
_TEST_SET_CHANGES = {
    "items": "a run on other test items",
    "cases": "a run whose test items had other cases",
    "metric": "a run that was scored by another version of the metric",
}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunDir:
    """Only the process that writes the results touches one."""

    path: Path

    @property
    def _manifest(self) -> Path:
        return self.path / "checkpoint" / "manifest.json"

    @property
    def _arrays(self) -> Path:
        return self.path / "checkpoint" / "data.npz"

    def _read_manifest(self) -> dict[str, Any] | None:
        stored = read_json(self._manifest)
        if stored is not None and not stored.keys() >= {"config", "data_checksums", "numerics"}:
            raise foreign(self._manifest)
        return stored and migrations.manifest(stored, self.path)

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of the job."""
        if not is_whole(self._arrays):
            raise InputError(
                f"{self._arrays} is missing or damaged. Run its command again to mend it."
            )
        return migrations.arrays(self._read_manifest() or {}, read_arrays(self._arrays))

    def earlier(self) -> dict[str, Any] | None:
        """Returns the manifest with its `arrays`, for `Method.prepare_from`, if both are whole."""
        with contextlib.suppress(InputError):
            if manifest := self._read_manifest():
                return manifest | {"arrays": self.arrays()}
        return None

    def history(self, *, of_start_only: bool = False) -> History:
        """Returns what the run's last weights, or its first, were trained and selected on."""
        manifest, arrays = self._read_manifest() or {}, self.arrays()
        start = History.from_arrays(arrays, _EARLIER) or migrations.history_of_start(
            manifest, lambda path: RunDir(path).earlier(), lambda path: RunDir(path).history()
        )
        if of_start_only:
            return start
        return start | (History.from_arrays(arrays, _OWN) or migrations.history(manifest, arrays))

    def choice(self) -> Choice | None:
        """What its run has chosen from the training data, if anything."""
        stored = filter(None, (self._read_manifest(), read_result(self.path)))
        return next(filter(None, (each["choice"] for each in stored)), None)

    def keep_choice(self, choice: Choice) -> None:
        """Adds it to the manifest of a claimed directory."""
        if (self.choice() or choice)["chosen"] != choice["chosen"]:
            raise self._holds("a run that chose otherwise from its training data")
        if not (manifest := read_json(self._manifest) or {}).get("choice"):
            write_json(self._manifest, manifest | {"choice": choice})

    def _cell_manifests(self) -> list[Path]:
        return sorted(self.path.glob("*=*/checkpoint/manifest.json"))

    def seed_folder(self, seed: int) -> Path:
        return self.path / "checkpoint" / f"seed-{seed}"

    def manifest(self) -> dict[str, Any]:
        """The manifest of a stored training, with the seeds that have a checkpoint."""
        manifest = self._read_manifest()
        paths = self.path.glob("checkpoint/seed-*/step-*.npz")
        seeds = sorted({int(path.parent.name.removeprefix("seed-")) for path in paths})
        if manifest is None or not seeds:
            raise InputError(f"{self.path} holds no checkpoint: name the --out of a training run.")
        return manifest | {"seeds": seeds}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock however this one ends.

        Where there is no `flock`, as on some Lustre mounts, a marker file stands in for it.
        """
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(
                f"Another process is running in {self.path}. If none is, this file system has no "
                f"locks, and a killed one left {lock.lock_file} behind: delete that."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot use {self.path} as --out: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def claim(self, job: Job, seeds: Sequence[int]) -> dict[int, Outcome]:
        """Refuses a directory that holds another job, and returns the seeds of its result.

        Those of `seeds` whose files are damaged are left out, so that running them mends those.
        """
        manifest, result = self._read_manifest(), read_result(self.path)
        if any(self._cell_manifests()):
            raise self._holds("a sweep")
        for stored in filter(None, (manifest, result)):
            self._check_config(job.config, stored["config"])
            self.check_origin(job, stored.get("environment", stored))
            as_trained = job.with_choice(stored["choice"])
            if not are_same(as_trained, stored, self.path, {*stored["parts"], *job.parts}):
                raise self._holds("a run with other parts")
        if latest := result or manifest:
            self._check_test_set(job, latest)
        if manifest:
            entries = json.loads(json.dumps(job.manifest))
            if any(manifest[name] not in (value, None) for name, value in entries.items()):
                raise self._holds(
                    "a run whose data was read otherwise: its words, shapes or scale differ",
                    ", or score that training again with `compjax evaluate`",
                )
        elif not result:
            self._check_unused()
        numbers = (path.name.removeprefix("seed-") for path in self.path.glob("checkpoint/seed-*"))
        started = map(int, filter(str.isdecimal, numbers))
        predictions.check(self.path, {*started, *(result["seeds"] if result else ())})
        if not manifest or not is_whole(self._arrays):
            histories = job.data_use().history.to_arrays(_OWN) | job.history.to_arrays(_EARLIER)
            write_arrays(self._arrays, {**job.arrays, **histories})
        if not manifest:
            identity = {
                "config": job.config.to_json(),
                "test_set": job.test_set.to_json(),
                "numerics": job.numerics,
                "data_checksums": job.checksums,
                "parts": job.parts,
                "fingerprint": job.fingerprint,
                "started_from": job.started_from,
                "draws": job.experiment.earlier_draws + job.experiment.draws,
                "started_in": str(Path.cwd()),
            }
            write_json(self._manifest, {**identity, **job.manifest, **job.hints})
        elif new_hints := {name: x for name, x in job.hints.items() if name not in manifest}:
            write_json(self._manifest, (read_json(self._manifest) or {}) | new_hints)
        done = to_outcomes(result, read_json(self.path / "curves.json")) if result else {}
        for seed in seeds:
            if self._is_damaged(job, seed):
                (self.seed_folder(seed) / "outcome.json").unlink(missing_ok=True)
                done.pop(seed, None)
            elif seed in done and not done[seed].curves and self.outcome(seed):
                del done[seed]
        return done

    def _check_test_set(self, job: Job, stored: Mapping[str, Any]) -> None:
        """Refuses to mix scores on two test sets, or to return those on the earlier one."""
        changes = migrations.test_set(stored, predictions.rows(self.path)).differences(job.test_set)
        if job.parts and "items" in changes:
            changes.remove("items")  # a part's hash varies with versions, and has its own check
        for change in filter(_TEST_SET_CHANGES.__contains__, changes):
            advice = ", or score that training again with `compjax evaluate`"
            raise self._holds(_TEST_SET_CHANGES[change], advice)

    def _is_damaged(self, job: Job, seed: int) -> bool:
        """Whether a seed with checkpoints lacks a whole last one, or what predicting needs."""
        folder = self.seed_folder(seed)
        if not checkpoints.files(folder):
            return False
        outcome = self.outcome(seed)
        needs_extras = job.has_extras and not (outcome and None in outcome.metrics.values())
        return not is_whole(checkpoints.path_at(folder, job.steps)) or (
            needs_extras and not is_whole(folder / "extras.npz")
        )

    def _check_unused(self) -> None:
        """Refuses files that a run would replace, unless a run wrote them."""
        curves, pictures = self.path / "curves.json", self.path / "illustrations.npz"
        if not {"steps", "seeds"} <= (read_json(curves) or {"steps": 0, "seeds": 0}).keys():
            raise foreign(curves)
        if pictures.exists() and "seed" not in read_arrays(pictures):
            raise foreign(pictures)
        pictures.unlink(missing_ok=True)

    def claim_for_sweep(
        self,
        swept: Collection[str],
        cells: Collection[str],
        config_for: Callable[[Mapping[str, Any]], Config],
    ) -> None:
        """Refuses a directory that holds a single run, or a sweep around another config."""
        if self._manifest.exists() or (self.path / "result.json").exists():
            raise self._holds("a single run, not a sweep")
        if "cells" not in (read_json(self.path / "sweep.json") or {"cells": []}):
            raise foreign(self.path / "sweep.json")
        for path in self._cell_manifests():
            names = {part.partition("=")[0] for part in path.parents[1].name.split(",")}
            if names != set(swept):
                raise self._holds(f"a sweep over {', '.join(sorted(names))}")
            if path.parents[1].name not in cells:  # each of which is claimed on its own
                stored = migrations.settings((read_json(path) or {})["config"])
                self._check_config(config_for({k: stored[k] for k in swept if k in stored}), stored)

    def check_origin(
        self, job: Job, stored: Mapping[str, Any], ignore: Collection[str] = ()
    ) -> None:
        """Refuses stored data checksums or numerics that are not the job's."""
        checksums = migrations.checksums(stored["data_checksums"], job.checksums)
        if checksums.get("start") != job.checksums.get("start"):
            raise self._holds("a run that started from other weights")
        if any(
            checksums.get(k) != job.checksums.get(k)
            for k in {*checksums, *job.checksums} - {*ignore}
        ):
            raise self._holds("a run on other data: the checksums differ")
        if stored["numerics"] != job.numerics:
            raise self._holds("a run from a version of compjax that trains differently")

    def _check_config(self, config: Config, stored: Mapping[str, Any]) -> None:
        if stored["method"] != config.method:
            raise self._holds(f"a {stored['method']} run")
        before = config_from_json(stored)
        old, new = before.to_json(), config.to_json()
        ignore = {name for name in config.paths() if old[name] and new[name]}
        if changed := [name for name in config.differences(before) if name not in ignore]:
            pairs = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
            retrains = set(changed) & config.training.keys()
            advice = "" if retrains else ", or score this training again with `compjax evaluate`"
            raise self._holds(f"a run with {pairs}", advice)

    def unfinished(self, seed: int, step: int, steps: int) -> InputError:
        where = f"Seed {seed} in {self.path} stands at step {step} of {steps}"
        return InputError(f"{where}. Run its command again to finish it.")

    def _holds(self, what: str, advice: str = "") -> InputError:
        return InputError(f"{self.path} holds {what}. Choose another --out{advice}.")

    def outcome(self, seed: int) -> Outcome | None:
        stored = read_json(self.seed_folder(seed) / "outcome.json")
        return (
            Outcome(*map(migrations.outcome(stored).__getitem__, Outcome._fields))
            if stored
            else None
        )

    def save_outcome(self, seed: int, outcome: Outcome) -> None:
        write_json(self.seed_folder(seed) / "outcome.json", outcome._asdict(), indent=None)

    def save_seed(self, seed: int, outcome: Outcome, findings: Findings, lines: bytes) -> None:
        """The outcome comes last, since it marks the seed as finished."""
        if lines:
            with atomic(self.seed_folder(seed) / predictions.NAME) as file:
                file.write(lines)
        if findings.extras:
            write_arrays(self.seed_folder(seed) / "extras.npz", findings.extras)
        pictures = self.path / "illustrations.npz"
        if findings.illustrations and not is_whole(pictures):
            write_arrays(pictures, findings.illustrations | {"seed": np.array(seed)})
        self.save_outcome(seed, outcome)

    def finish(self, job: Job, earlier: dict[int, Outcome], seeds: Sequence[int]) -> Result:
        """The result for `seeds`. The stored one keeps any earlier seeds as well."""
        new = {seed: self.outcome(seed) for seed in seeds if seed not in earlier}
        outcomes = earlier | {seed: outcome for seed, outcome in new.items() if outcome}
        outcomes = dict(sorted(outcomes.items()))
        stored_name = (read_result(self.path) or {}).get("name")
        job = dataclasses.replace(job, name=job.name or stored_name)
        own = {seed: self.seed_folder(seed) / predictions.NAME for seed in outcomes}
        predictions.merge(self.path, {seed: path for seed, path in own.items() if path.exists()})
        if new or job.name != stored_name:
            write_json(self.path / "curves.json", to_curves(job, outcomes), indent=None)
            write_json(self.path / "result.json", to_result(job, outcomes))
        if others := sorted(outcomes.keys() - set(seeds)):
            _log.info("%s also holds the seeds %s.", self.path / "result.json", others)
        return to_result(job, {seed: outcomes[seed] for seed in seeds})
