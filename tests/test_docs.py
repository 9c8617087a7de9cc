import functools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cells
import concept_figures
import numpy as np
import published
import pytest
import studies
from helpers import TINY_META, TINY_WORDS, as_flags, tiny_meta, tiny_words, write_idx

import compjax
from compjax.cli.flags import parse
from compjax.datasets.named import benchmarks
from compjax.runner.derived_configs import for_evaluation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Their commands need a cluster, or train a learner that other tests train.
PARSED = {"scaling": 5, "learners": 2, "baselines": 3, "grammar": 1, "meta": 3, "differences": 1}
PARSED["pictures"] = 3  # Its commands need photographs.
PARSED["pretrained"] = 3  # Its commands download a model, and `test_t5.py` runs its program.
TINY_OTHERS = "--steps=2 --batch-size=2 --eval-samples=2 --inference-steps=1 --kernels=plain"


def blocks(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def shown_output(name):
    """Returns the lines of a page's `text` blocks, which quote what its examples print."""
    text = (ROOT / "docs" / name).read_text("utf-8")
    return "".join(re.findall(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE)).splitlines()


def test_the_worked_episode_is_real(cli):
    _, output, _ = cli("episodes --row A --episodes 1")
    printed, shown = iter(output.splitlines()), shown_output("concepts.md")
    assert shown
    assert all(line in printed for line in shown)  # in this order, as `in` consumes the iterator


def test_the_grammar_example_prints_what_it_shows(capsys):
    ((_, block),) = (x for x in blocks(ROOT / "docs" / "grammar.md") if x[0] == "python")
    exec(block, {})
    printed = capsys.readouterr().out.splitlines()
    assert printed and printed == shown_output("grammar.md")[: len(printed)]


def test_the_tutorial_prints_what_it_shows(capsys):
    scope = {}
    for _, block in blocks(ROOT / "docs" / "tutorial.md"):
        if "experiment.train(" in block:
            break
        exec(block, scope)
    assert capsys.readouterr().out.splitlines() == shown_output("tutorial.md")


def test_the_concept_figures_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["concept_figures.py", "--out", str(tmp_path)])
    concept_figures.main()
    shown = re.findall(r"\(figures/(.*?)\)", (ROOT / "docs" / "concepts.md").read_text("utf-8"))
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(shown)


def test_published_tables_are_fresh():
    for page, text in published.pages().items():
        assert page.read_text("utf-8") == text, "run: python experiments/published.py"


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_every_planned_cell_follows_from_its_training(preset):
    scripts = [each for each in vars(published).values() if hasattr(each, "plan")]
    assert len(scripts) == 4
    for cell in (
        cell for each in [*scripts, *studies.STUDIES.values()] for cell in each.plan(preset)
    ):
        training, scoring = cells._training(cell.config), cells._scoring(cell.config)
        assert not for_evaluation(training, scoring).differences(cell.config)


def tiny_benchmark(name):
    lines = [(("a", noun), (noun, "(", "1", ")")) for noun in ("cat", "dog", "fox")]
    return benchmarks.Benchmark(lines[1:], lines[:1], lines[1:], [(("cat",), ("cat",))], ["bare"])


def shrunk(line):
    """The last of two flags counts."""
    if "--start-from" in line:
        return f"{line} --episodes=4 --kernels=plain"
    if line.startswith("meta") and "--dataset" in line:
        line += " --dev-checks=1 --layers=1"
    if line.startswith("meta"):
        return " ".join([line, "--preset=quick --seeds=2 --kernels=plain", *as_flags(TINY_META)])
    if line.startswith("evaluate"):
        return f"{line} --kernels=plain"
    if "--variant best" in line:
        # After only two steps, the trials would prefer probes, which have no parts to show.
        return f"{line} --steps=2 --separator-width=2 --recombine=concatenative"
    if "--task words" in line:
        return " ".join([line, "--seeds=2", *as_flags(TINY_WORDS)])
    if line.startswith("transfer"):
        return f"{line.replace('/usr/share/datasets/', '')} {TINY_OTHERS}"
    return line


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.stem not in ("performance", *PARSED)],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_documented_commands_and_programs_run(page, cli, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    pixels = np.random.default_rng(0).integers(0, 256, (9, 8, 8))
    write_idx(tmp_path / "fashion-mnist", pixels, np.arange(9) % 3, "-ubyte.gz")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(compjax, "transfer_config", tiny_words)
    monkeypatch.setattr(
        compjax, "meta_config", lambda **settings: tiny_meta(**settings | TINY_META)
    )
    monkeypatch.setattr(compjax, "build", functools.partial(compjax.build, kernels="plain"))
    monkeypatch.setattr(benchmarks, "benchmark", tiny_benchmark)
    scope = {"__name__": "__main__"}
    for language, block in blocks(page):
        if language == "python" and page.name == "README.md":
            continue  # `test_experiment.py` runs it
        if language == "python":
            exec(
                block.replace("steps=1_500", "steps=2").replace("dropout=0.1)", "kernels='plain')"),
                scope,
            )
            continue
        for line in block.splitlines():
            if line.startswith("compjax "):
                status, output, errors = cli(shrunk(line.removeprefix("compjax ")))
                assert (status, bool(output)) == (0, True), f"{line}\n{errors}"
            elif "pip install" not in line:
                subprocess.run(line, shell=True, check=True)
    for name in re.findall(r"\\input\{(.*)\}", page.read_text("utf-8")):
        assert ("bare & 1 &" if "by-case" in name else "(baseline)") in Path(name).read_text()


@pytest.mark.parametrize("name", PARSED)
def test_other_commands_parse(name):
    text = "".join(block for _, block in blocks(ROOT / "docs" / f"{name}.md"))
    lines = re.findall(r"compjax ((?:meta|transfer|audit|episodes)\b[^'\n]*)", text)
    assert len([parse(shlex.split(line)) for line in lines]) == PARSED[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
