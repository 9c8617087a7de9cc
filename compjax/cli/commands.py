"""Carries out the commands. Each takes the flags that were given, and returns the text to print.

JAX is imported only after the flags have been checked, so that a mistake is reported at once.
"""

import functools
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import compjax
from compjax.cli import audit, demo, episodes, external, rules, split
from compjax.config import Config
from compjax.errors import InputError
from compjax.interface.method import Method
from compjax.output_files import local_path, to_json
from compjax.report import runs, text
from compjax.runner import methods
from compjax.runner.derived_configs import default_path
from compjax.runner.execution.options import ProcessOptions, RunOptions
from compjax.runner.store.configs import config_from_json, relocated
from compjax.settings import Role, flag, take

Flags = dict[str, Any]
Command = Callable[[Flags], str | Iterable[str]]
_log = logging.getLogger(__name__)


def _start_jax(process_options: Flags) -> bool:
    """Starts JAX, and returns whether this process prints. Across several hosts, only one does."""
    compjax.setup(**process_options)
    from compjax.runner.execution.hosts import is_leader

    if not is_leader():
        logging.getLogger("compjax").setLevel(logging.ERROR)
    return is_leader()


def _take_options(flags: Flags) -> tuple[Flags, Flags]:
    """Removes the process options and the run options from `flags`, and returns them checked."""
    process = ProcessOptions.check(take(flags, ProcessOptions.names(*Role)))
    return process, RunOptions.check(take(flags, RunOptions.names(*Role)))


def _continued_config(method: Method, run_dir: str, flags: Flags) -> tuple[Config, list[int]]:
    """Returns the config for `--start-from`, with the flags applied, and the stored run's seeds."""
    from compjax.runner.store.directory import RunDir

    manifest = RunDir(Path(run_dir).expanduser()).manifest()
    stored = relocated(config_from_json(manifest["config"]), manifest)
    if stored.method != method.config.method:
        raise InputError(
            f"{run_dir} holds a {stored.method} run, not a {method.config.method} run."
        )
    for name in flags.keys() & {*stored.names(Role.DEFAULTS), *stored.naming}:
        raise InputError(
            f"--start-from keeps the stored run's settings, so it takes no {flag(name)}."
        )
    config = stored.replace(**stored.displaced_by(flags) | flags)
    config.check_stored(flags)
    config.check_kept(flags)
    config.check_used(config.check(flags), stored.select(*Role))
    return config, manifest["seeds"]


def _train(method: Method, flags: Flags) -> str:
    """Trains and scores a method, as a single run or as a sweep."""
    process, options = _take_options(flags)
    options |= take(flags, ["seeds", "first_seed", "name", "start"])
    as_json, out, swept = flags.pop("json", False), flags.pop("out", None), flags.pop("sweep", [])
    if "start" in options:
        config, seeds = _continued_config(method, options["start"], flags)
        options = {"first_seed": seeds[0], "seeds": len(seeds)} | options
    elif swept:
        config = method.config.resolve_for_sweep(**flags)
    else:
        config = method.config.resolve(**flags)
    grid = dict(swept)
    if len(grid) < len(swept) or grid.keys() & flags.keys():
        raise InputError("Give a swept setting only once: in one --sweep, and not as a flag too.")
    out = out or default_path(config, *sorted(grid), *filter(None, [options.get("start")]))
    prints = _start_jax(process)
    if grid:
        result = compjax.sweep(config, grid, out=out, **options)
        summary = text.sweep_summary(result)
    else:
        result = compjax.run(config, out=out, **options)
        summary = text.summary(result)
    _log.info("The results are stored in %s", out)
    if not prints:
        return ""
    return to_json(result) if as_json else summary + "\n"


def _evaluate(flags: Flags) -> str:
    process, options = _take_options(flags)
    as_json = flags.pop("json", False)
    prints = _start_jax(process)
    result = compjax.evaluate(**flags, **options)
    if not prints:
        return ""
    return to_json(result) if as_json else text.summary(result) + "\n"


def _predict(flags: Flags) -> str:
    _start_jax({})
    from compjax.datasets.files import to_lines

    inputs, as_json = flags.pop("inputs", []), flags.pop("json", False)
    run = compjax.load_run(flags.pop("run_dir"), seed=flags.pop("seed", None))
    for name in flags.keys() - set(methods.of(run.config).predict_options.names(*Role)):
        raise InputError(f"{flag(name)} does not apply to a {run.config.method} run.")
    if inputs in ([], ["-"]):
        inputs = [line.strip() for line in to_lines(sys.stdin.buffer, "Standard input")]
    rows = run.answer(inputs, **flags)
    if as_json:
        return to_json({"predictions": rows})
    shown = ([row["prediction"], *row.get("derivation", "").splitlines()] for row in rows)
    return "".join("\n  ".join(lines) + "\n" for lines in shown)


def _report(flags: Flags) -> str:
    stored, out = runs.find(flags["run_dirs"]), local_path(flags.get("out", Path("report.html")))
    from compjax.report import page

    folder = page.write(stored, out, baseline=flags.get("baseline"))
    return f"The report is {out}, and its tables and figures are in {folder}\n"


def _compare(flags: Flags) -> str:
    from compjax.report import comparison

    result = comparison.compare(*flags["run_dirs"])
    return to_json(result) if flags.get("json") else comparison.as_text(result)


def _explain(flags: Flags) -> str | Iterable[str]:
    _start_jax({})
    from compjax.report import explanation

    result = explanation.explain(flags["run_dir"], flags.get("seed"))
    return to_json(result) if flags.get("json") else explanation.as_text(result)


def _demo(flags: Flags) -> str:
    process, options = _take_options(flags)
    out = flags.get("out", Path("runs", "demo"))
    prints = _start_jax(process)
    halves = demo.demos()
    names = [name for half in halves for name in half.runs]
    sections = []
    for half in halves:
        sections.append(half.heading)
        for name, config in half.runs.items():
            _log.info("Run %d of %d: %s", names.index(name) + 1, len(names), name)
            result = compjax.run(config, seeds=demo.SEEDS, out=out / name, **options)
            sections.append(text.summary(result))
        sections.append(text.examples(result))
    if not prints:
        return ""
    report = _report({"run_dirs": [out / name for name in names], "out": out / "report.html"})
    return "\n\n".join([*sections, report])


def every() -> dict[str, Command]:
    """Returns every command by its name, including one for each registered method."""
    return {
        "demo": _demo,
        "evaluate": _evaluate,
        "predict": _predict,
        "export": external.export,
        "score": external.score,
        "compare": _compare,
        "report": _report,
        "split": split.run,
        "audit": audit.run,
        "episodes": episodes.run,
        "rules": rules.run,
        "explain": _explain,
        **{method.config.method: functools.partial(_train, method) for method in methods.every()},
    }
