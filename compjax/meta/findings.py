"""What a meta seed's scores show, in words: examples, errors, attention and every prediction."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from compjax.datasets import pairs
from compjax.datasets.pairs import END, Pair, Words
from compjax.meta import judging
from compjax.meta.grammar.rules import Node
from compjax.meta.sources import Sources
from compjax.runner.job import Findings
from compjax.runner.predictions import Answer
from compjax.scoring import test_sets

if TYPE_CHECKING:
    from compjax.meta.grammar.grammar import Grammar

NO_CASE = "(none)"
_ERRORS = 8  # the kinds of error that a result keeps for each seed
_RULES = 30  # that a report shows


class Texts(NamedTuple):
    """What turns a seed's token ids back into the user's text."""

    vocabularies: tuple[Words, Words]  # of commands and of targets, with the test's unknown words
    read: Sources
    order: np.ndarray  # the experiment's test line `i` is the file's line `order[i]`
    metric: str

    def row(self, line: int, predicted: np.ndarray) -> dict[str, str]:
        """Returns a test line as it was written, and its prediction."""
        command, target = self.read.written["test"].pairs[self.order[line]]
        (tokens,) = pairs.to_sequences(predicted[None], self.vocabularies[1])
        prediction = self.read.detokenizer(tokens)
        return {"input": " ".join(command), "target": " ".join(target), "prediction": prediction}


def content_ids(lines: Iterable[Pair]) -> list[str]:
    """Returns each pair's content id."""
    return [test_sets.content_id(*map(" ".join, pair)) for pair in lines]


def describe(
    texts: Texts, grammar: "Grammar | None", quotes: bool, batches: Sequence[Any]
) -> Findings:
    """Returns examples, errors and illustrations. Unless it `quotes`, they show no test line."""
    (items,), (words, tokens) = batches, texts.vocabularies
    examples = list(map(texts.row, items["line"], items["prediction"])) if quotes else []
    for example, right in zip(examples, items["right"], strict=False):
        if right != (example["prediction"] == example["target"]):
            example["verdict"] = "equivalent" if right else "wrong"

    def name(token: int) -> str | None:
        return None if token == END else tokens[token - 1]

    wrong = Counter((a, b) for a, b in items["difference"][~items["right"]].tolist())
    errors = [
        {"expected": name(a), "predicted": name(b), "count": count}
        for (a, b), count in wrong.most_common(_ERRORS)
    ]
    illustrations = {}
    if items["attention"] is not None and quotes:
        commands, targets = (side[0] for side in items["support"])
        asked = pairs.decode(items["input"][0], words).split()
        illustrations = {
            "command": np.array(asked),
            "attention": items["attention"][0, : len(asked) + 1],
            "support_commands": np.array([pairs.decode(row, words) for row in commands]),
            "support_targets": np.array([pairs.decode(row, tokens) for row in targets]),
        }
    if grammar and examples:
        illustrations = _derivation(grammar, examples, items["derivation"])
    return Findings(examples, errors, illustrations, {})


def _derivation(
    grammar: "Grammar", examples: Sequence[dict[str, str]], derivations: np.ndarray
) -> dict[str, np.ndarray]:
    """That of the first example that has one, and the commonest rules with slots."""
    shown = [(x, uses) for x, uses in grammar.listed()[:_RULES] if x.phrase.slots]
    found = {"rules": np.array([str(x) for x, _ in shown]), "uses": np.array([x for _, x in shown])}
    for example, numbers in zip(examples, derivations.tolist(), strict=False):
        if rules := [(grammar.rules[number], ()) for number in numbers if number >= 0]:
            depths, texts, words = zip(*Node.from_walk(rules).steps(), strict=True)
            own = {"derived": example["input"], "depths": depths, "steps": texts, "spans": words}
            return found | {name: np.array(x) for name, x in own.items()}
    return found


def answers(texts: Texts, batches: Sequence[Any]) -> Iterator[Answer]:
    """Yields the scored test lines with their predictions, in the file's order."""
    (scored,), (written, cases) = batches, texts.read.written["test"]
    places, ids = texts.order[scored["line"]], test_sets.numbered(content_ids(written))
    mark = judging.marker(texts.metric, texts.read.detokenizer.tokenizer.ignores)
    for row in np.argsort(places).tolist():
        place, right = places[row], bool(scored["right"][row])
        shown = texts.row(scored["line"][row], scored["prediction"][row])
        case = {"case": cases[place] or NO_CASE} if cases else {}
        command, target = texts.read.test[place]
        groups = case | {"length": len(command), "target_length": len(target)}
        yield Answer(
            {"id": ids[place], **shown, "correct": right, **case},
            [(kind, group, right) for kind, group in groups.items()],
            mark(shown["prediction"], shown["target"], right),
        )
