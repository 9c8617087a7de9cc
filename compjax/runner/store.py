"""A run's directory: its lock, its identity and what it holds so far."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from compjax.config import Config
from compjax.errors import InputError
from compjax.runner import migrations, results
from compjax.runner.configs import config_from_json
from compjax.runner.files import read_json, write_arrays, write_json
from compjax.runner.job import Findings, Job
from compjax.runner.results import Outcome, Result
from compjax.settings import Role, flag

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunDir:
    """Only the process that writes the results touches one."""

    path: Path

    @property
    def _manifest(self) -> Path:
        return self.path / "checkpoint" / "manifest.json"

    def _cell_manifests(self) -> list[Path]:
        return sorted(self.path.glob("*=*/checkpoint/manifest.json"))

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
        if any(self._cell_manifests()):
            raise self._holds("a sweep")
        for stored in filter(None, (manifest, result)):
            self._check_config(job.config, stored["config"])
            self.check_origin(job, stored.get("environment", stored))
            if not migrations.has_same_parts(job, stored, self.path):
                raise self._holds("a run with other parts, or with these under another JAX")
        if not manifest:
            write_arrays(self._manifest.with_name("data.npz"), job.arrays)
            identity = {
                "numerics": job.numerics,
                "data_checksums": job.checksums,
                "parts": job.parts,
                "fingerprint": job.fingerprint,
                "started_in": str(Path.cwd()),
            }
            write_json(self._manifest, {"config": job.config.to_json(), **identity, **job.manifest})
        return results.to_outcomes(result, read_json(self.path / "curves.json")) if result else {}

    def claim_for_sweep(self, config: Config, swept: Collection[str]) -> None:
        """Refuses a directory that holds a single run, or a sweep around another config."""
        if self._manifest.exists() or (self.path / "result.json").exists():
            raise self._holds("a single run, not a sweep")
        for path in self._cell_manifests():
            names = {part.partition("=")[0] for part in path.parents[1].name.split(",")}
            if names != set(swept):
                raise self._holds(f"a sweep over {', '.join(sorted(names))}")
            stored = (read_json(path) or {})["config"]
            self._check_config(
                config.replace(**{k: stored[k] for k in swept if k in stored}), stored
            )

    def check_origin(self, job: Job, stored: Mapping[str, Any]) -> None:
        """Refuses stored data checksums or numerics that are not the job's."""
        if stored["data_checksums"] != job.checksums:
            raise self._holds("a run on other data: the checksums differ")
        if stored["numerics"] != job.numerics:
            raise self._holds("a run from a version of compjax that trains differently")

    def _check_config(self, config: Config, stored: Mapping[str, Any]) -> None:
        if stored["method"] != config.method:
            raise self._holds(f"a {stored['method']} run")
        old, new = config_from_json(stored).to_json(), config.to_json()
        ignore = {name for name in config.paths() if old[name] and new[name]}
        if changed := [name for name in new if old[name] != new[name] and name not in ignore]:
            pairs = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
            retrains = set(changed) & set(config.names(Role.TRAINING))
            advice = "" if retrains else ", or score this training again with `compjax evaluate`"
            raise self._holds(f"a run with {pairs}", advice)

    def unfinished(self, seed: int, step: int, steps: int) -> InputError:
        where = f"Seed {seed} in {self.path} stands at step {step} of {steps}"
        return InputError(f"{where}. Run its command again to finish it.")

    def _holds(self, what: str, advice: str = "") -> InputError:
        return InputError(f"{self.path} holds {what}. Choose another --out{advice}.")

    def outcome(self, seed: int) -> Outcome | None:
        stored = read_json(self.seed_folder(seed) / "outcome.json")
        return Outcome(*(stored[name] for name in Outcome._fields)) if stored else None

    def save_outcome(self, seed: int, outcome: Outcome) -> None:
        write_json(self.seed_folder(seed) / "outcome.json", outcome._asdict(), indent=None)

    def save_seed(self, seed: int, outcome: Outcome, findings: Findings) -> None:
        """The outcome comes last, since it marks the seed as finished."""
        if findings.extras:
            write_arrays(self.seed_folder(seed) / "extras.npz", findings.extras)
        pictures = self.path / "illustrations.npz"
        if findings.illustrations and not pictures.exists():
            write_arrays(pictures, findings.illustrations | {"seed": np.array(seed)})
        self.save_outcome(seed, outcome)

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
