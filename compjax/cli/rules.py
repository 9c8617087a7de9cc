"""`compjax rules`: the grammar that a stored meta run induced, or the words that it permutes."""

from typing import Any

from compjax.errors import InputError
from compjax.meta.learners import LEARNERS


def run(flags: dict[str, Any]) -> str:
    """Returns the rules of the run's learner if it has any, and else the permuted words."""
    from compjax.runner.store.directory import RunDir

    source = RunDir(flags["run_dir"])
    manifest = source.manifest()
    method = manifest["config"]["method"]
    if method != "meta":
        raise InputError(f"{source.path} holds a {method} run. Only meta runs have rules.")
    spec = LEARNERS.get(manifest["config"]["learner"])
    if spec and spec.stored_arrays and (rules := spec.rules(source.arrays())):
        return f"{rules}\n"
    lines = [
        f"Permuted in {side}s: {' '.join(group)}\n"
        for side in ("command", "target")
        for group in manifest[f"{side}_groups"]
    ]
    return "".join(lines) or "This run has no rules, and permutes no words.\n"
