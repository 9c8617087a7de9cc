"""`compjax split` loses nothing, and says how hard its split is."""

import csv
import json
from pathlib import Path

import pytest
from toys import colour_language, write_tsv

from compjax.datasets.text.pair_files import read_with_cases

PAIRS = sorted({pair for half in colour_language() for pair in half})


def rows_in(path):
    pairs, cases = read_with_cases(path)
    return [(*map(" ".join, pair), *([cases[n]] if cases else [])) for n, pair in enumerate(pairs)]


def test_a_split_replaces_neither_its_input_nor_another_files_split(cli):
    write_tsv("all.tsv", PAIRS), write_tsv("some.tsv", PAIRS[:50])
    assert cli("split all.tsv --by length --out parts")[0] == 0
    before = {path: path.read_bytes() for path in Path("parts").iterdir()}
    for source, cause in [("parts/train.tsv", "its own input"), ("some.tsv", "would lose")]:
        status, _, errors = cli(f"split {source} --by random --out parts")
        assert status == 2 and cause in errors and "--dev-share" in errors
    assert {path: path.read_bytes() for path in Path("parts").iterdir()} == before


def test_a_development_set_is_cut_from_the_training_lines(cli):
    write_tsv("all.tsv", PAIRS)
    cli("split all.tsv --by word:zup --out parts")
    tested = rows_in("parts/test.tsv")
    assert cli("split all.tsv --by word:zup --dev-share 0.1 --out parts")[0] == 0
    train, dev, test = (rows_in(f"parts/{name}.tsv") for name in ("train", "dev", "test"))
    assert test == tested and len(dev) == round(0.1 * len(PAIRS))
    assert sorted(train + dev + test) == PAIRS
    cli("split all.tsv --by random --out parts")
    assert not Path("parts/dev.tsv").exists()  # it would overlap the new test set


@pytest.mark.parametrize(
    "case_of",
    [
        lambda n: f"prim to obj {n % 2}",
        lambda n: str(n % 3),
        lambda n: f'"{n}"',
        lambda n: "x" * (n % 2),
    ],
    ids=["spaces", "numbers", "quoted and all different", "some empty"],
)
def test_what_a_split_writes_reads_back_whole(cli, case_of):
    rows = [(*pair, case_of(n)) for n, pair in enumerate([("input", "output"), *PAIRS])][::-1]
    with Path("all.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("command", "target", "case"), *rows])
    assert cli("split all.csv --by random --out parts")[0] == 0
    assert sorted(rows_in("parts/train.tsv") + rows_in("parts/test.tsv")) == sorted(rows)


def test_a_held_out_word_is_held_out_in_every_spelling(cli):
    held = ["fly to Tokyo", "is it Tokyo?", "go to Tokyo.", "in tokyo, fly", "Tokyo's port"]
    kept = ["Tokyo", "fly to Oslo", "go to Tokyoland"]
    write_tsv("all.tsv", [(command, "GO") for command in held + kept])
    assert cli("split all.tsv --by word:Tokyo --out parts")[0] == 0
    assert [command for command, _ in rows_in("parts/test.tsv")] == held


def test_a_case_is_held_out(cli):
    write_tsv("all.tsv", [(*pair, "reversed" if "kiki" in pair[0] else "plain") for pair in PAIRS])
    assert cli("split all.tsv --by case:reversed --out parts")[0] == 0
    assert [row[:2] for row in rows_in("parts/test.tsv")] == [x for x in PAIRS if "kiki" in x[0]]
    assert "Did you mean 'reversed'" in cli("split all.tsv --by case:reverse --out other")[2]
    assert (
        "--test-share has no effect"
        in cli("split all.tsv --by case:plain --test-share 0.5 --out o")[2]
    )


def test_a_split_reports_its_overlap_beside_a_random_split(cli):
    write_tsv("all.tsv", PAIRS)
    found = json.loads(cli("split all.tsv --by mcd --out parts --json")[1])
    trained = {target for _, target in rows_in("parts/train.tsv")}
    overlap = sum(target in trained for _, target in rows_in("parts/test.tsv"))
    assert found["test_targets_in_training"] == overlap > 0
    assert found["compound_divergence"] > found["random_split"]["compound_divergence"] > 0
    printed = cli("split all.tsv --by mcd --out parts")[1]
    assert f"also appear in training: {overlap} of" in printed and "A random split" in printed
