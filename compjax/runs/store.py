"""A run's directory: its lock, its identity and what it holds so far."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from compjax.config import Role, config_from_json
from compjax.config.fields import flag
from compjax.errors import InputError
from compjax.runs import results
from compjax.runs.files import atomic, read_json, write_json
from compjax.runs.job import Job
from compjax.runs.results import Outcome, Result

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunDir:
    """Only the process that writes the results touches one."""

    path: Path

    @property
    def _manifest(self) -> Path:
        return self.path / "checkpoint" / "manifest.json"

    def seed_folder(self, seed: int) -> Path:
        return self.path / "checkpoint" / f"seed-{seed}"

    def manifest(self) -> dict[str, Any]:
        """The manifest of a stored training, with the seeds that have a checkpoint."""
        manifest = read_json(self._manifest)
        paths = self.path.glob("checkpoint/seed-*/step-*.npz")
        seeds = sorted({int(path.parent.name.removeprefix("seed-")) for path in paths})
        if manifest is None or not seeds:
            raise InputError(f"{self.path} holds no checkpoint: name the --out of a training run.")
        return manifest | {"seeds": seeds}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock however this one ends."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another process is running in {self.path}.") from error
        except OSError as error:
            raise InputError(f"Cannot use {self.path} as --out: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def claim(self, job: Job) -> dict[int, Outcome]:
        """Refuses a directory that holds another job, and returns the seeds of its result."""
        manifest, result = read_json(self._manifest), read_json(self.path / "result.json")
        if manifest:
            self.check(job, manifest["config"], manifest)
        if result:
            self.check(job, result["config"], result["environment"])
        if not manifest:
            with atomic(self._manifest.with_name("data.npz")) as file:
                np.savez_compressed(file, allow_pickle=False, **job.arrays)
            identity = {"numerics": job.numerics, "data_checksums": job.checksums}
            write_json(self._manifest, {"config": job.config.to_json(), **identity, **job.manifest})
        return results.to_outcomes(result, read_json(self.path / "curves.json")) if result else {}

    def check(self, job: Job, config: dict[str, Any] | None, identity: dict[str, Any]) -> None:
        """Refuses a stored config, data or numerics that are not the job's."""
        asked = job.config.to_json()
        stored = config_from_json(config).to_json() if config else asked
        changed = [name for name in asked if stored.get(name) != asked[name]]
        advice = "Choose another --out"
        if "method" in changed:
            reason = f"a {stored['method']} run"
        elif changed:
            pairs = (f"{flag(name)} {stored[name]} (now {asked[name]})" for name in changed)
            reason = "a run with " + ", ".join(pairs)
            if not set(changed) & set(job.config.names(Role.TRAINING)):
                advice += ", or score this training again with `compjax evaluate`"
        elif identity["data_checksums"] != job.checksums:
            reason = "a run on other data: the checksums differ"
        elif identity["numerics"] != job.numerics:
            reason = "a run from a version of compjax that trains differently"
        else:
            return
        raise InputError(f"{self.path} holds {reason}. {advice}.")

    def outcome(self, seed: int) -> Outcome | None:
        stored = read_json(self.seed_folder(seed) / "outcome.json")
        return Outcome(*(stored[name] for name in Outcome._fields)) if stored else None

    def save_outcome(self, seed: int, outcome: Outcome) -> None:
        write_json(self.seed_folder(seed) / "outcome.json", outcome._asdict(), indent=None)

    def finish(self, job: Job, earlier: dict[int, Outcome], seeds: Sequence[int]) -> Result:
        """The result for `seeds`. The stored one keeps any earlier seeds as well."""
        new = {seed: self.outcome(seed) for seed in seeds if seed not in earlier}
        outcomes = earlier | {seed: outcome for seed, outcome in new.items() if outcome}
        outcomes = dict(sorted(outcomes.items()))
        if new:
            write_json(self.path / "curves.json", results.to_curves(job, outcomes), indent=None)
            write_json(self.path / "result.json", results.to_result(job, outcomes))
        if others := sorted(outcomes.keys() - set(seeds)):
            _log.info("%s also holds the seeds %s.", self.path / "result.json", others)
        return results.to_result(job, {seed: outcomes[seed] for seed in seeds})
