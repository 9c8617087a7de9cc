"""The meta method, as the runner and the command line see it. This module imports no JAX."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from compjax.interface.method import Method, Part, Parts
from compjax.meta.config import MetaConfig
from compjax.meta.learners import LearnerSettings
from compjax.settings import Role, Settings, setting

if TYPE_CHECKING:
    from compjax.interface.job import Job
    from compjax.interface.stored_run import StoredRun, StoredSeed


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PredictOptions(Settings):
    support: str | None = setting(
        None, "a file of solved examples from which the model reads what words mean", path=True
    )
    derivation: bool = setting(False, "show the grammar rules that produce each answer")


class Meta(Method):
    """The method that trains meta seq2seq, or another learner, on pairs of commands and targets."""

    config = MetaConfig
    summary = "Train a sequence-to-sequence learner on SCAN, another benchmark, or your own pairs."
    parts: ClassVar[Mapping[str, Part]] = {
        "learner": Part(
            replaces="learner", predicts=True, overrides=tuple(LearnerSettings.names(*Role))
        ),
        "optimizer": Part(rate="learning_rate"),
    }
    predict_options = _PredictOptions

    def prepare(
        self, config: MetaConfig, kernels: str, parts: Parts, manifest: Mapping[str, Any] | None
    ) -> "Job":
        from compjax.meta.job import prepare

        return prepare(config, kernels, parts, manifest)

    def prepare_from(
        self, config: MetaConfig, kernels: str, parts: Parts, earlier: Mapping[str, Any]
    ) -> "Job":
        from compjax.meta.job import prepare

        return prepare(config, kernels, parts, None, earlier)

    def load(self, stored: "StoredSeed") -> "StoredRun":
        from compjax.meta.prediction import MetaRun

        return MetaRun(stored)


META = Meta()
