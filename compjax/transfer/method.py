"""The transfer method, as the runner and the command line see it. This module imports no JAX."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from compjax.interface.method import Method, Part, Parts
from compjax.settings import Settings, setting
from compjax.transfer.config import TransferConfig

if TYPE_CHECKING:
    from compjax.interface.job import Job
    from compjax.interface.stored_run import StoredRun, StoredSeed


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PredictOptions(Settings):
    components: str | None = setting(
        None,
        "save the components that the model recovers from each input in this folder",
        path=True,
    )


class Transfer(Method):
    config = TransferConfig
    summary = "Train a classifier, and test it on unseen combinations of components."
    parts: ClassVar[Mapping[str, Part]] = {
        "extractor": Part(predicts=True, overrides=("latent_size", "pool_stride", "padding")),
        "predictor": Part(predicts=True),
        "decoder": Part(predicts=True, overrides=("additive",)),
        "composition": Part(replaces="task"),
        "is_seen": Part(),
        "optimizer": Part(rate="learning_rate"),
        "inference_optimizer": Part(rate="inference_rate", trains=False, predicts=True),
    }
    predict_options = _PredictOptions

    def prepare(
        self, config: TransferConfig, kernels: Any, parts: Parts, manifest: Mapping[str, Any] | None
    ) -> "Job":
        from compjax.transfer.job import prepare

        return prepare(config, kernels, parts, manifest)

    def prepare_from(
        self, config: TransferConfig, kernels: Any, parts: Parts, earlier: Mapping[str, Any]
    ) -> "Job":
        from compjax.transfer.job import prepare

        return prepare(config, kernels, parts, None, earlier)

    def load(self, stored: "StoredSeed") -> "StoredRun":
        from compjax.transfer.prediction import TransferRun

        return TransferRun(stored)


TRANSFER = Transfer()
