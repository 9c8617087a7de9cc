"""Transfer, as the runner, the report and the command line see it. It loads no JAX."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from compjax.methods import Demo, Method, Part, Parts
from compjax.report.runs import Run
from compjax.report.tables import Table
from compjax.settings import Settings, setting
from compjax.transfer import paper
from compjax.transfer.config import TransferConfig, transfer_config
from compjax.transfer.report import tables

if TYPE_CHECKING:
    from compjax.report.drawing import Picture
    from compjax.runner.job import Job
    from compjax.runner.stored import StoredRun, StoredSeed


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PredictOptions(Settings):
    components: str | None = setting(
        None, "a folder for the parts that a decoder or a separator finds", path=True
    )


class Transfer(Method):
    config = TransferConfig
    summary = "Train with a decoder, and search latents at inference time."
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

    def demo(self) -> Demo:
        runs = {
            f"words-{variant}": transfer_config(
                task="words", variant=variant, preset="paper", steps=1_000
            )
            for variant in ("proposed", "recombine")
        }
        heading = (
            "TRANSFER: name two joined months. No test pair occurs in training.\n"
            "The paper's search gets half of them, and our recombination all."
        )
        return Demo(heading, runs, seeds=2)

    def tables(self, runs: Sequence[Run]) -> Iterable[Table]:
        return [tables.accuracies(runs)]

    def figures(self, runs: Sequence[Run]) -> Iterable["Picture"]:
        from compjax.transfer.report import charts

        return charts.memory_sweeps(runs)

    def run_figures(self, run: Run, runs: Sequence[Run]) -> Iterable["Picture"]:
        from compjax.transfer.report import charts, illustrations

        return [*charts.search(run, runs), *illustrations.everything(run.illustrations)]

    def paper_figure(self, run: Run, name: str) -> tuple[float, float | None] | None:
        return paper.figure(run, name)


TRANSFER = Transfer()
