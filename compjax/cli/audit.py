"""`compjax audit`: how much of the test set the meta method's permutations could reveal.

A task permutes words, so it can turn a training pair into a test pair. For example, swapping `walk`
and `jump` turns the command `walk twice` into the test command `jump twice`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compjax.cli import split
from compjax.meta.audit import audit
from compjax.meta.config import meta_config
from compjax.output_files import to_json
from compjax.report import text
from compjax.settings import Settings, setting

_MOST_DIGITS = 15  # A longer count of tasks is printed as a power of ten.


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions(Settings):
    """The flags of `compjax audit` that are not settings of the meta method."""

    json: bool = setting(False, "print the result as one JSON object")


def _as_text(result: Mapping[str, Any]) -> str:
    first = result["first_pair"]
    digits = result["tasks_log10"]
    tasks = f"{result['tasks']:,}" if digits < _MOST_DIGITS else f"about 10^{round(digits)}"
    generated = result["generated_examples"]
    added = f" (plus {generated:,} generated pairs)" if generated else ""
    noun = "task" if result["tasks"] == 1 else "tasks"
    lines = [
        f"The first training pair has the command {first['command']!r} and the "
        f"target {first['target']!r}.",
        f"There are {result['train_examples']:,} training lines{added}, "
        f"{result['test_examples']:,} test lines, and {tasks} {noun} (permutations of words).",
        "By rewriting training lines, the tasks can produce this share of the distinct test items:",
        text.table([[name, f"{result[name]:.1f}%"] for name in ("commands", "targets", "pairs")]),
        split.difficulty_as_text(result),
        *result["notes"],
    ]
    return "\n".join(lines) + "\n"


def run(flags: dict[str, Any]) -> str:
    """Audits the data and the task family that the flags describe, and returns what to print."""
    show = to_json if flags.pop("json", False) else _as_text
    return show(audit(meta_config(**flags)))
