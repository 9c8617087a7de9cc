import re
import shlex
import textwrap
from pathlib import Path

import published
import pytest

from compjax.cli.flags import make_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def test_published_tables_are_fresh():
    for page, text in published.pages().items():
        assert page.read_text("utf-8") == text, "run: python experiments/published.py"


def test_documented_commands_parse():
    pattern = re.compile(r"compjax ((?:demo|meta|transfer|audit|evaluate)\b[^'\n]*)")
    lines = [line for block in blocks("sh") for line in pattern.findall(block)]
    commands = {make_parser().parse_args(shlex.split(line)).command for line in lines}
    assert commands == {"demo", "meta", "transfer", "audit", "evaluate"}


def test_readme_example_runs():
    scope = {}
    exec(textwrap.dedent(blocks("python")[0]), scope)
    assert scope["loss"](scope["latents"]) < 1e-3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
