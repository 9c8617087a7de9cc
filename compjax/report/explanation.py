"""Explains the wrong answers of a run of the grammar learner."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.runner.store.predictions import read_predictions

_SHOWN = 10  # The summary names this many of the things that the grammar lacked most often.
_CAUSES = {
    "word": "Training never showed",
    "token": "No rule writes",
    "rule": "The grammar lacks a rule such as",
    "choice": "The rules can derive the target, but another answer scored higher.",
    "undecided": "The command has too many parses to tell what the grammar lacks.",
}
_ANSWERERS = {"grammar": "grammar", "network": "network", "nothing": "no parse", None: "answer"}


def explain(run_dir: str | Path, seed: int | None = None) -> dict[str, Any]:
    """Says what the grammar lacked for each wrong answer, and which training lines it distrusted.

    Args:
        run_dir: The folder of a finished run of the learner `grammar`.
        seed: The seed whose answers to explain. The default is the first.

    Returns:
        A dictionary with the `seed`, the number of test `items`, and two lists. `wrong` has the row
            of `predictions.jsonl` for each wrong answer, with the `cause` and what was `lacked`.
            `mistakes` has the `input` and `target` of each training line that induction took for a
            mistake, and the target that the grammar `derived` instead.

    Examples:
        >>> import compjax
        >>> train = [("dax", "RED"), ("wif", "BLUE"), ("dax twice", "RED RED")]
        >>> test = [("zup twice", "PINK PINK")]
        >>> config = compjax.meta_config(learner="grammar", train=train, test=test, episodes=1)
        >>> result = compjax.run(config, out="runs/colours", progress=False)
        >>> (wrong,) = compjax.explain("runs/colours")["wrong"]
        >>> wrong["cause"], wrong["lacked"]
        ('word', ['zup'])
    """
    from compjax.runner.load import load_run

    rows = read_predictions(run_dir)
    seed = min(row["seed"] for row in rows) if seed is None and rows else seed
    run: Any = load_run(run_dir, seed=seed)
    if getattr(run, "grammar", None) is None:
        raise InputError(f"{run_dir} has no grammar. Only --learner grammar can explain itself.")
    rows = [row for row in rows if row["seed"] == seed]
    wrong = [row | run.diagnose(row["input"], row["target"]) for row in rows if not row["correct"]]
    return {"seed": seed, "items": len(rows), "wrong": wrong, "mistakes": run.mistakes()}


def as_text(explanation: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lines that `compjax explain` prints, which end with a summary."""
    wrong, mistakes = explanation["wrong"], explanation["mistakes"]
    for row in wrong:
        answerer = _ANSWERERS[row.get("answered_by")]
        yield f"{row['input']}\n  {'target:':<10}{row['target']}\n"
        yield f"  {answerer + ':':<10}{row['prediction']}".rstrip() + f"\n  {_reason(row)}\n\n"
    if mistakes:
        yield "Training lines that were taken for mistakes:\n\n"
    for row in mistakes:
        yield f"{row['input']}\n  {'target:':<10}{row['target']}\n"
        yield f"  {'grammar:':<10}{row['derived']}\n\n"
    yield (
        f"Wrong answers of seed {explanation['seed']}: {len(wrong):,} of {explanation['items']:,}. "
        f"Training lines taken for mistakes: {len(mistakes):,}.\n"
    )
    for reason, count in Counter(map(_reason, wrong)).most_common(_SHOWN):
        yield f"{count:>7,}  {reason}\n"


def _reason(row: Mapping[str, Any]) -> str:
    lacked = ", ".join(f"'{each}'" for each in row["lacked"])
    return f"{_CAUSES[row['cause']]} {lacked}." if lacked else _CAUSES[row["cause"]]
