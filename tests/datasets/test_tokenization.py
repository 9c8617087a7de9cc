"""Tokenization rules apply all the way from a user's file to the stored answers."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import Constant, toy_run, write_tsv

import compjax
from compjax import datasets
from compjax.datasets.text.tokenization import Detokenizer

SUMS = [(f"{a}{sign}{b}", f"{sign}{a}{b}") for a in "123" for b in "456" for sign in "+-"]


@pytest.mark.parametrize(
    ("rule", "tokens"),
    [
        ("whitespace", "Où est get_id(x)?"),
        ("words", "Où est get_id ( x ) ?"),
        ("characters", "O ù <space> e s t <space> g e t _ i d ( x ) ?"),
    ],
)
def test_the_rules(rule, tokens):
    assert datasets.Tokenizer(rule)(" Où  est get_id(x)?") == tuple(tokens.split())
    assert datasets.Tokenizer(rule, True)("Où est get_id(x)?") == tuple(tokens.lower().split())


@given(
    st.lists(st.text("abAİ(),. ", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.builds(
        datasets.Tokenizer, st.sampled_from(["whitespace", "words", "characters"]), st.booleans()
    ),
)
def test_written_tokens_are_read_as_the_same_tokens(texts, tokenizer):
    write = Detokenizer.fit(tokenizer, [tuple(text.split()) for text in texts])
    for text in texts:
        assert tokenizer(write(tokenizer(text))) == tokenizer(text)


def test_a_run_stores_its_rule_and_answers_as_the_targets_were_written(tmp_path):
    train = [("Is it Tokyo?", "isCity(Tokyo, now)"), ("Is Oslo, now?", "isCity(Oslo, then)")]
    test = [("is it oslo?", "isCity(Oslo, now)"), ("Oslo?", "ISCITY ( oslo,now )")]
    learner = Constant.saying(test[0][1], train, datasets.Tokenizer("words", lowercase=True))
    result = toy_run(train, test, tmp_path, learner, tokenize="words", lowercase=True)
    assert result["metrics"]["test_accuracy"]["mean"] == 100
    assert any("only when ignoring letter case and spacing: 1." in x for x in result["notes"])
    rows = compjax.read_predictions(tmp_path)
    assert [(row["input"], row["target"]) for row in rows] == test
    assert {row["prediction"] for row in rows} == {"isCity(Oslo, now)"}
    assert compjax.load_run(tmp_path, learner=learner).predict(["IS IT OSLO?"]) == [test[0][1]]


def test_text_without_spaces_stops_a_run_and_a_split(cli):
    write_tsv("train.tsv", SUMS[:14]), write_tsv("test.tsv", SUMS[14:])
    files = "--train train.tsv --test test.tsv"
    for line in (f"meta {files}", f"audit {files}", "split train.tsv --by random --out parts"):
        status, _, errors = cli(line)
        assert status == 2 and "--tokenize characters" in errors
    assert cli("split train.tsv --by word:3 --tokenize characters --out parts")[0] == 0
    assert Path("parts/test.tsv").read_text() == "3+4\t+34\n3-4\t-34\n"


def test_whole_lines_as_words_have_no_compounds_and_a_count_in_powers_of_ten(cli):
    write_tsv("train.tsv", SUMS), write_tsv("test.tsv", [("9+9", "+99")])
    audit = "audit --train train.tsv --test test.tsv --tokenize whitespace"
    assert json.loads(cli(f"{audit} --json")[1])["compound_divergence"] is None
    assert "about 10^32 tasks" in cli(f"{audit} --command-words all --target-words all")[1]
