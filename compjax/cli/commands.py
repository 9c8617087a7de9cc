"""What each command does. JAX loads only once the flags have been checked."""

import functools
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import compjax
from compjax.cli import demo as demo_runs
from compjax.cli import inspection, split
from compjax.config import Config
from compjax.errors import InputError
from compjax.interface.method import Method
from compjax.output_files import local, to_json
from compjax.report import runs, text
from compjax.runner import methods
from compjax.runner.derived_configs import default_path
from compjax.runner.execution.options import ProcessOptions, RunOptions
from compjax.runner.store.configs import config_from_json, relocated
from compjax.settings import Role, flag, take

Flags = dict[str, Any]
_log = logging.getLogger(__name__)


def _start(process: Flags) -> bool:
    """Starts JAX, and says whether this is the process that prints."""
    compjax.setup(**process)
    from compjax.runner.execution.hosts import is_leader

    if not is_leader():
        logging.getLogger("compjax").setLevel(logging.ERROR)
    return is_leader()


def _options(flags: Flags) -> tuple[Flags, Flags]:
    process = ProcessOptions.check(take(flags, ProcessOptions.names(*Role)))
    return process, RunOptions.check(take(flags, RunOptions.names(*Role)))


def _as_before(method: Method, run_dir: str, flags: Flags) -> tuple[Config, list[int]]:
    """A finished run's settings, but for the flags, and its seeds."""
    from compjax.runner.store.directory import RunDir

    manifest = RunDir(Path(run_dir)).manifest()
    stored = relocated(config_from_json(manifest["config"]), manifest)
    if stored.method != method.config.method:
        raise InputError(f"{run_dir} holds a {stored.method} run.")
    for name in flags.keys() & {*stored.names(Role.DEFAULTS), *stored.naming}:
        raise InputError(f"--start-from keeps its run's settings, so it takes no {flag(name)}.")
    config = stored.replace(**stored.displaced_by(flags) | flags)
    config.check_stored(flags)
    config.check_kept(flags)
    config.check_used(config.check(flags), stored.select(*Role))
    return config, manifest["seeds"]


def _train(method: Method, flags: Flags) -> str:
    process, options = _options(flags)
    options |= take(flags, ["seeds", "first_seed", "name", "start"])
    as_json, out, swept = flags.pop("json", False), flags.pop("out", None), flags.pop("sweep", [])
    if "start" in options:
        config, seeds = _as_before(method, options["start"], flags)
        options = {"first_seed": seeds[0], "seeds": len(seeds)} | options
    else:
        config = (method.config.resolve_for_sweep if swept else method.config.resolve)(**flags)
    values = dict(swept)
    if len(values) < len(swept) or values.keys() & flags.keys():
        raise InputError("Give a swept setting once: in one --sweep, and not in its own flag.")
    out = out or default_path(config, *sorted(values), *filter(None, [options.get("start")]))
    prints = _start(process)
    if values:
        result = compjax.sweep(config, values, out=out, **options)
        summary = text.sweep_summary(result)
    else:
        result = compjax.run(config, out=out, **options)
        summary = text.summary(result)
    _log.info("Stored in %s", out)
    if not prints:
        return ""
    return to_json(result) if as_json else summary + "\n"


def evaluate(flags: Flags) -> str:
    process, options = _options(flags)
    as_json = flags.pop("json", False)
    prints = _start(process)
    result = compjax.evaluate(**flags, **options)
    if not prints:
        return ""
    return to_json(result) if as_json else text.summary(result) + "\n"


def predict(flags: Flags) -> str:
    _start({})
    from compjax.datasets.files import to_lines

    inputs, as_json = flags.pop("inputs", []), flags.pop("json", False)
    run = compjax.load_run(flags.pop("run_dir"), seed=flags.pop("seed", None))
    for name in flags.keys() - set(methods.of(run.config).predict_options.names(*Role)):
        raise InputError(f"{flag(name)} is not for a {run.config.method} run.")
    if inputs in ([], ["-"]):
        inputs = [line.strip() for line in to_lines(sys.stdin.buffer, "Standard input")]
    rows = run.answer(inputs, **flags)
    if as_json:
        return to_json({"predictions": rows})
    shown = ([row["prediction"], *row.get("derivation", "").splitlines()] for row in rows)
    return "".join("\n  ".join(lines) + "\n" for lines in shown)


def report(flags: Flags) -> str:
    found, out = runs.find(flags["run_dirs"]), local(flags.get("out", Path("report.html")))
    from compjax.report import page

    return f"The report is {out}, and its tables and figures are in {page.write(found, out)}\n"


def compare(flags: Flags) -> str:
    from compjax.report import comparison

    found = comparison.compare(*flags["run_dirs"])
    return to_json(found) if flags.get("json") else comparison.as_text(found)


def demo(flags: Flags) -> str:
    process, options = _options(flags)
    out = flags.get("out", Path("runs", "demo"))
    prints = _start(process)
    demos = demo_runs.demos()
    names, sections = [name for each in demos for name in each.runs], []
    for each in demos:
        sections.append(each.heading)
        for name, config in each.runs.items():
            _log.info("Run %d of %d: %s", names.index(name) + 1, len(names), name)
            result = compjax.run(config, seeds=demo_runs.SEEDS, out=out / name, **options)
            sections.append(text.summary(result))
        sections.append(text.examples(result))
    if not prints:
        return ""
    page = report({"run_dirs": [out / name for name in names], "out": out / "report.html"})
    return "\n\n".join([*sections, page])


def every() -> dict[str, Callable[[Flags], str | Iterable[str]]]:
    """Each takes the flags that were given, and returns what to print."""
    found: dict[str, Callable[[Flags], str | Iterable[str]]]
    found = {"demo": demo, "evaluate": evaluate, "predict": predict, "report": report}
    found |= {"compare": compare, "split": split.run, "audit": inspection.run_audit}
    found |= {"episodes": inspection.run_episodes, "rules": inspection.run_rules}
    for method in methods.every():
        found[method.config.method] = functools.partial(_train, method)
    return found
