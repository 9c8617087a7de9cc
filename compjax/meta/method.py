"""Meta seq2seq, as the runner, the report and the command line see it. It loads no JAX."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from compjax.meta import reporting
from compjax.meta.commands import COMMANDS
from compjax.meta.config import MetaConfig, meta_config
from compjax.meta.learners import OWN_SETTINGS
from compjax.methods import Demo, Method, Part, Parts
from compjax.report.runs import Run
from compjax.report.tables import Table
from compjax.settings import Settings, setting

if TYPE_CHECKING:
    from compjax.runner.job import Job
    from compjax.runner.stored import StoredRun, StoredSeed


_OF_OUR_LEARNERS = ("width", "layers", "support_loss", *OWN_SETTINGS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PredictOptions(Settings):
    support: str | None = setting(None, "pairs that teach the words' meanings", path=True)
    derivation: bool = setting(False, "of a grammar: show the rules behind each answer")


class Meta(Method):
    config = MetaConfig
    summary = "Meta-train seq2seq on a family of permuted tasks."
    parts: ClassVar[Mapping[str, Part]] = {
        "learner": Part(replaces="learner", predicts=True, overrides=_OF_OUR_LEARNERS),
        "optimizer": Part(rate="learning_rate"),
    }
    commands = COMMANDS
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

    def demo(self) -> Demo:
        heading = (
            'META: training shows "jump" only on its own. Every test command combines it.\n'
            "The paper's learner, trained briefly on permutations of the other verbs, fails. "
            "Ours induces a grammar."
        )
        runs = {
            "row-B": meta_config(row="B", episodes=1_500, eval_samples=1_000),
            "grammar": meta_config(learner="grammar", eval_samples=1_000),
        }
        return Demo(heading, runs, seeds=2)

    def tables(self, runs: Sequence[Run]) -> Iterable[Table]:
        return [reporting.accuracies(runs), reporting.exposure(runs)]

    def run_tables(self, run: Run) -> Iterable[Table]:
        return [*reporting.attention(run), *reporting.grammar(run)]


META = Meta()
