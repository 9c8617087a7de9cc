"""What each command does. JAX loads only once the flags have been checked."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import compjax
from compjax.config import Config, ProcessOptions, Role, RunOptions, meta_config, transfer_config
from compjax.config.fields import MAX_COUNT
from compjax.errors import InputError
from compjax.report import runs, text
from compjax.runs.files import default_path, to_json

Flags = dict[str, Any]
_log = logging.getLogger(__name__)


def _take(flags: Flags, *names: str) -> Flags:
    return {name: flags.pop(name) for name in names if name in flags}


def _start(process: Flags) -> bool:
    """Starts JAX, and says whether this is the process that prints."""
    compjax.setup(**process)
    from compjax.runs.hosts import is_leader

    if not is_leader():
        logging.getLogger("compjax").setLevel(logging.ERROR)
    return is_leader()


def _options(flags: Flags) -> tuple[Flags, Flags]:
    process = ProcessOptions.check(_take(flags, *ProcessOptions.names(*Role)))
    return process, RunOptions.check(_take(flags, *RunOptions.names(*Role)))


def _train(make_config: Callable[..., Config], flags: Flags) -> str:
    process, options = _options(flags)
    options |= _take(flags, "seeds", "first_seed")
    as_json, out, swept = flags.pop("json", False), flags.pop("out", None), flags.pop("sweep", [])
    config = make_config(**flags)
    values = dict(swept)
    if len(values) < len(swept) or values.keys() & flags.keys():
        raise InputError("Give a swept setting once: in one --sweep, and not in its own flag.")
    out = out or default_path(config, *sorted(values))
    prints = _start(process)
    if values:
        result = compjax.sweep(config, values, out=out, **options)
        summary = text.sweep_summary(result)
    else:
        result = compjax.run(config, out=out, **options)
        summary = text.summary(result)
    _log.info("Stored in %s", out)
    return (to_json(result) if as_json else summary + "\n") * prints


def evaluate(flags: Flags) -> str:
    process, options = _options(flags)
    as_json = flags.pop("json", False)
    prints = _start(process)
    result = compjax.evaluate(**flags, **options)
    return (to_json(result) if as_json else text.summary(result) + "\n") * prints


def audit(flags: Flags) -> str:
    as_json = flags.pop("json", False)
    config = meta_config(**flags)
    from compjax.jobs import meta

    found = meta.audit(config)
    return to_json(found) if as_json else text.audit(found) + "\n"


def episodes(flags: Flags) -> Iterator[str]:
    as_json, seed = flags.pop("json", False), flags.pop("seed", 0)
    config = meta_config(**{"episodes": 10} | flags)
    if not 0 <= seed <= MAX_COUNT:
        raise InputError(f"--seed must be a whole number from 0 to {MAX_COUNT:,}.")
    from compjax.cli import export

    return export.lines(compjax.episode_sampler(config), seed, config.episodes, as_json)


def predict(flags: Flags) -> str:
    _start({})
    from compjax.cli import predict

    return predict.predict(**flags)


def report(flags: Flags) -> str:
    found, out = runs.find(flags["run_dirs"]), flags.get("out", Path("report.html"))
    from compjax.report import page

    return f"The report is {out}, and its tables and figures are in {page.write(found, out)}\n"


def demo(flags: Flags) -> str:
    process, options = _options(flags)
    out = flags.get("out", Path("runs", "demo"))
    prints = _start(process)
    plan = {
        "row-A": (meta_config(row="A", episodes=4_000), 2),
        "words-standard": (transfer_config(task="words", variant="standard", preset="paper"), 2),
        "words-proposed": (transfer_config(task="words", variant="proposed", preset="paper"), 2),
    }
    results = []
    for number, (name, (config, seeds)) in enumerate(plan.items(), start=1):
        _log.info("Run %d of %d: %s", number, len(plan), name)
        results.append(compjax.run(config, seeds=seeds, out=out / name, **options))
    if not prints:
        return ""
    row, standard, proposed = results
    sections = [
        'META: training shows "jump" only on its own. Every test command combines it.\n'
        f"This is a small model, trained for {row['config']['episodes']:,} episodes.",
        text.summary(row),
        text.examples(row),
        "TRANSFER: name two joined months. No test pair occurs in training.",
        text.summary(standard),
        text.summary(proposed),
        text.examples(proposed),
        report({"run_dirs": [out / name for name in plan], "out": out / "report.html"}),
    ]
    return "\n\n".join(sections)


COMMANDS: dict[str, Callable[[Flags], str | Iterator[str]]] = {
    "demo": demo,
    "meta": lambda flags: _train(meta_config, flags),
    "transfer": lambda flags: _train(transfer_config, flags),
    "audit": audit,
    "evaluate": evaluate,
    "episodes": episodes,
    "predict": predict,
    "report": report,
}
"""Each takes the flags that were given, and returns what to print."""
