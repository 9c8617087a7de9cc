"""The settings and defaults of the grammar learner, and what it adds to a run and to a report.

The learner induces a grammar from the training pairs, trains weights for it, and answers a command
by parsing it. Read `rules.py` first, because it defines the terms. The work then has three stages:

1. `induction.py` induces the rules, on the host, by shortening a description of the training pairs.
2. `weights.py` defines the probability of a derivation, which `fitting.py` maximizes.
3. `chart.py` finds the derivations of a new command, on the host, with the smoothed probabilities
   of `scores.py`. `candidates.py` turns them into answers.

`diagnosis.py` says why an answer was wrong.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from compjax.meta.learners.fine_tuning import TRAINING, ModelSettings, PretrainedSpec
from compjax.meta.learners.seq2seq import CopyingSeq2SeqSettings, Seq2SeqSpec
from compjax.meta.learners.spec import ONE_TASK, Arrays, LearnerSpec, Preparation, QuickEpisodes
from compjax.settings import flag, setting
from compjax.tables import Table, number

if TYPE_CHECKING:
    from compjax.meta.learners.grammar.grammar import Grammar

_SHOWN_RULES = 30
_PRETRAINED_WEIGHT = 2.0  # A pretrained network's log-probability counts this much in reranking.


@dataclasses.dataclass(frozen=True, kw_only=True)
class GrammarSettings(CopyingSeq2SeqSettings, ModelSettings):
    """The settings of `grammar`, including those of the network that backs up the grammar."""

    phrases: bool = setting(True, "let whole phrases replace each other, and not only words")
    skipping: bool = setting(
        True, "merge rules that differ only in their words, and let them skip those words"
    )
    reparsing: bool = setting(
        True, "parse the training pairs again, and keep their likeliest derivations"
    )
    exceptions: bool = setting(
        True, "take a training pair for a mistake if it contradicts the common rules"
    )
    subcategories: int = setting(
        20, "the most latent subcategories in each category", at_least=1, at_most=64
    )
    recombined: int = setting(
        3_000,
        "the number of extra training pairs that an approximate grammar makes for its network",
        at_most=100_000,
    )
    candidates: int = setting(
        8, "the number of answers that an approximate grammar offers its network", at_most=64
    )


def _grammar(arrays: Arrays) -> "Grammar":
    from compjax.meta.learners.grammar.grammar import Grammar

    return Grammar.from_arrays(arrays)


class GrammarSpec(LearnerSpec):
    """Our learner that induces a synchronous grammar from the training lines."""

    name = "grammar"
    settings = GrammarSettings
    quick_episodes = QuickEpisodes(usual=3_000, hard_rows=3_000, found_groups=3_000)
    defaults: ClassVar[Mapping[str, Any]] = {
        "dropout": 0.3,
        "memory": False,
        "copy": True,
        "tree_view": True,
        **ONE_TASK,
    }
    has_one_task_only = True
    stored_arrays = "grammar", *PretrainedSpec.stored_arrays

    def defaults_for(self, given: Mapping[str, Any], is_supervised: bool) -> Mapping[str, Any]:
        return TRAINING if given.get("model") else {}

    def unused(self, config: Any) -> dict[str, str]:
        if not config.model:
            return {"lora": "a pretrained model, from --model"}
        of_lstm = "width", "layers", "attention", "support_loss"
        return dict.fromkeys(of_lstm, "the grammar's LSTM, which --model replaces")

    def prepare(
        self, config: Any, lines: Any, own_count: int, earlier: Mapping[str, Any] | None
    ) -> Preparation:
        from compjax.meta.learners.grammar.preparing import prepare

        prepared = prepare(config, lines, own_count, earlier, Seq2SeqSpec.quick_episodes.usual)
        if not config.model or _grammar(prepared.arrays).is_complete:
            return prepared
        # The network makes its passes over the real lines, which are about half of all.
        count = own_count * (1 + (len(prepared.lines) > len(lines)))
        _, arrays, _, defaults = PretrainedSpec().prepare(config, prepared.lines, count, earlier)
        return prepared._replace(arrays={**prepared.arrays, **arrays}, defaults=defaults)

    def make(self, config: GrammarSettings, vocabularies: Any, kernels: Any, arrays: Arrays) -> Any:
        from compjax.meta.learners.grammar.learner import GrammarLearner
        from compjax.meta.notations.views import Views

        grammar, (commands, targets) = _grammar(arrays), vocabularies
        network = None
        if not grammar.is_complete:
            spec = PretrainedSpec() if config.model else Seq2SeqSpec()
            network = spec.make(config, vocabularies, kernels, arrays)
        sizes = config.subcategories, config.candidates
        notation = Views.from_arrays(arrays).notation
        check = notation.is_well_formed if notation else None
        return GrammarLearner(
            grammar,
            commands,
            targets,
            network,
            *sizes,
            copy=config.copy,
            is_well_formed=check,
            network_weight=_PRETRAINED_WEIGHT if config.model else 1.0,
        )

    def leaves(self, config: Any, arrays: Arrays) -> dict[str, Any]:
        network = {"network": PretrainedSpec().leaves(config, arrays)} if "model" in arrays else {}
        return {"trees": _grammar(arrays).trees, **network}

    def for_lines(self, learner: Any, words: Any, commands: Any, targets: Any) -> Any:
        network = learner.network and learner.network.for_lines(words, commands, targets)
        return dataclasses.replace(learner, network=network)

    def for_training(self, learner: Any, train: Any, batch_size: int) -> tuple[Any, Any]:
        if not learner.network:
            return learner, None
        network, groups = learner.network.for_training(train, batch_size)
        return dataclasses.replace(learner, network=network), groups

    def notes(self, config: Any, arrays: Arrays) -> list[str]:
        grammar, usual = _grammar(arrays), config.usual()
        unused = [] if grammar.is_loose else ["recombined", "candidates"]
        if grammar.is_complete:
            unused += ["width", "layers", "dropout", "attention", "support_loss", "train_support"]
            unused += ["matmul_precision", "model", "lora"]
        chosen = (x for x in unused if x in (config.given or {}) and getattr(config, x) != usual[x])
        notes = [grammar.summary]
        if flags := ", ".join(map(flag, chosen)):
            notes.append(f"With this grammar, these settings have no effect: {flags}.")
        return notes + (PretrainedSpec().notes(config, arrays) if "model" in arrays else [])

    def rules(self, arrays: Arrays) -> str:
        return str(_grammar(arrays))

    def illustrations(
        self, arrays: Arrays, inputs: Sequence[str], items: Mapping[str, Any]
    ) -> Arrays:
        """Returns the commonest rules with slots, and the first derivation among the examples."""
        import numpy as np

        from compjax.meta.learners.grammar.rules import Node

        grammar = _grammar(arrays)
        shown = {str(rule): n for rule, n in grammar.listed()[:_SHOWN_RULES] if rule.phrase.slots}
        illustrations: dict[str, Any] = {"rules": list(shown), "uses": list(shown.values())}
        for command, numbers in zip(inputs, items["derivation"].tolist(), strict=False):
            if rules := [(grammar.rules[each], ()) for each in numbers if each >= 0]:
                depths, steps, spans = zip(*Node.from_walk(rules).steps(), strict=True)
                illustrations |= {
                    "derived": command,
                    "depths": depths,
                    "steps": steps,
                    "spans": spans,
                }
                break
        return {name: np.array(values) for name, values in illustrations.items()}

    def tables(self, illustrations: Arrays) -> Iterator[Table]:
        shown = {name: values.tolist() for name, values in illustrations.items()}
        if "derived" in shown:
            steps = zip(shown["depths"], shown["steps"], shown["spans"], strict=True)
            rows = [["· " * depth + rule, words] for depth, rule, words in steps]
            caption = (
                f"How seed {shown['seed']} derives the test command “{shown['derived']}”. Each "
                "rule is indented below the rule whose slot it fills."
            )
            yield Table("derivation", caption, ["Rule", "Words that it covers"], rows)
        if shown.get("rules"):
            rules = zip(shown["rules"], shown["uses"], strict=True)
            rows = [[rule, number(uses)] for rule, uses in rules]
            caption = "The commonest rules with slots. The command compjax rules prints all rules."
            yield Table("rules", caption, ["Rule", "Uses in training"], rows)
