"""The metrics as functions on strings, and as the `metric` of a run."""

import random
import re
from pathlib import Path

import pytest
from helpers import read_json
from hypothesis import given
from hypothesis import strategies as st
from toys import Constant, toy_config, toy_run

import compjax
from compjax import InputError, scoring

RECOGS = "* cat ( 1 ) ; dog ( 4 ) ; see ( 2 ) AND agent ( 2 , 1 ) AND theme ( 2 , 4 )"
COGS = "* cat ( x _ 1 ) ; see . agent ( x _ 2 , x _ 1 ) AND see . theme ( x _ 2 , x _ 4 )"


@pytest.mark.parametrize(
    ("prediction", "is_right"),
    [
        (RECOGS.replace(" ", ""), True),
        (RECOGS.replace(";", "AND"), True),
        ("theme ( 9 , 3 ) AND * cat ( 7 ) ; dog ( 3 ) ; see ( 9 ) AND agent ( 9 , 7 )", True),
        (RECOGS.replace("* ", ""), False),
        (RECOGS.replace("4", "1"), False),
        (RECOGS.replace("( 2 , 1 )", "( 1 , 2 )"), False),
        (RECOGS + " AND see ( 2 )", False),
        (RECOGS + " AND", False),
        ("", False),
    ],
)
def test_recogs(prediction, is_right):
    assert scoring.recogs(prediction, RECOGS) is is_right


@pytest.mark.parametrize(
    ("prediction", "official", "lenient"),
    [
        (COGS.replace("2", "7"), True, True),
        (" AND ".join(COGS.split(" AND ")[::-1]), False, True),
        (
            "* cat ( x _ 1 ) ; " + " AND ".join(COGS.split(" ; ")[1].split(" AND ")[::-1]),
            True,
            True,
        ),
        (COGS.replace(";", "AND"), False, True),
        (COGS.replace("4", "1"), False, False),
        (COGS.replace("* ", ""), False, False),
    ],
)
def test_slog_is_stricter_than_conjuncts(prediction, official, lenient):
    assert (scoring.slog(prediction, COGS), scoring.conjuncts(prediction, COGS)) == (
        official,
        lenient,
    )


@pytest.mark.parametrize(
    ("target", "same", "other"),
    [
        (
            "SELECT count(*) WHERE { ?x0 a ns:film.actor . ?x0 ns:film.edited M1 }",
            "SELECT count(*) WHERE { ?y ns:film.edited M1 . ?y a ns:film.actor . }",
            "SELECT count(*) WHERE { ?x0 a ns:film.actor . ?x0 ns:film.edited M2 }",
        ),
        (
            "answer(A,(state(A),next_to(A,B),const(B,texas)))",
            "answer(C,(const(A,texas),state(C),next_to(C,A)))",
            "answer(B,(state(A),next_to(A,B),const(B,texas)))",
        ),
        (
            "( lambda $0 e ( and ( flight $0 ) ( from $0 ci0 ) ( to $0 ci1 ) ) )",
            "( lambda $1 e ( and ( to $1 ci1 ) ( flight $1 ) ( from $1 ci0 ) ) )",
            "( lambda $0 e ( and ( flight $0 ) ( from $0 ci1 ) ( to $0 ci0 ) ) )",
        ),
        (
            "SELECT a FROM t WHERE b = 1 AND c BETWEEN 2 AND 3",
            "SELECT a FROM t WHERE c BETWEEN 2 AND 3 AND b = 1",
            "SELECT a FROM t WHERE b = 2 AND c BETWEEN 1 AND 3",
        ),
        ("p AND q OR r", "q AND p OR r", "p AND r OR q"),
        ("not ( p & q ) & r", "r & not ( q & p )", "not ( p & r ) & q"),
        ("move ( 1 , 2 )", "move(1,2)", "move ( 2 , 1 )"),
    ],
    ids=["SPARQL", "Prolog", "lambda", "SQL", "or", "brackets", "constants"],
)
def test_conjuncts_reads_the_usual_notations(target, same, other):
    assert scoring.conjuncts(same, target) and not scoring.conjuncts(other, target)


@given(
    st.lists(st.tuples(st.sampled_from("pq"), *[st.integers(0, 5)] * 2), min_size=2), st.integers()
)
def test_shuffling_and_renaming_keep_a_verdict_and_another_predicate_does_not(edges, seed):
    rng, edges = random.Random(seed), sorted(set(edges))
    names = rng.sample(range(10, 20), 6)

    def write(edges):
        nouns = sorted({f"n ( {variable} )" for _, *both in edges for variable in both})
        return " AND ".join([*nouns, *("{} ( {} , {} )".format(*edge) for edge in edges)])

    renamed = write([(name, names[a], names[b]) for name, a, b in rng.sample(edges, len(edges))])
    for metric in (scoring.recogs, scoring.conjuncts):
        assert metric(renamed, write(edges))
        assert not metric(re.sub("[pq]", "r", renamed, count=1), write(edges))


def test_conjuncts_tells_one_ring_from_two():
    def ring(*variables):
        pairs = zip(variables, [*variables[1:], variables[0]], strict=True)
        return " AND ".join(f"next ( ?x{a} , ?x{b} )" for a, b in pairs)

    assert scoring.conjuncts(ring(3, 1, 5, 0, 2, 4), ring(*range(6)))
    assert not scoring.conjuncts(f"{ring(0, 1, 2)} AND {ring(3, 4, 5)}", ring(*range(6)))


@given(st.text("()[]{};,.&^ ANDx_?$012\\'\"", max_size=30), st.sampled_from([RECOGS, COGS]))
def test_any_text_gets_a_verdict(text, target):
    for metric in (scoring.exact, scoring.recogs, scoring.slog, scoring.okapi, scoring.conjuncts):
        assert metric(text, target) is False


FORM = "newt ( 1 ) ; swim ( 2 ) AND agent ( 2 , 1 )"
TRAIN = [("a newt swam", FORM), ("a newt sang", FORM.replace("swim", "sing"))]
TEST = [("newt swam", "newt ( 2 ) ; agent ( 1 , 2 ) AND swim ( 1 )"), ("newt sang", TRAIN[1][1])]
LEARNER = Constant.saying(FORM, TRAIN)


def accuracy(result):
    return result["metrics"]["test_accuracy"]["mean"]


@pytest.mark.slow
def test_a_result_names_its_metric_and_counts_what_another_would_accept(tmp_path, cli):
    result = toy_run(TRAIN, TEST, tmp_path / "exact", LEARNER, seeds=2)
    assert (result["config"]["metric"], accuracy(result)) == ("exact", 0)
    assert "Wrong test answers that --metric recogs would accept: 1, 1." in result["notes"]
    again = compjax.evaluate(
        "exact", out="recogs", metric="recogs", learner=LEARNER, progress=False
    )
    assert (again["config"]["metric"], accuracy(again)) == ("recogs", 50)
    assert [row["correct"] for row in compjax.read_predictions("recogs")] == [True, False] * 2

    assert "different metrics (exact; recogs)" in cli("compare exact recogs")[2]
    assert len({record["test_set"] for record in compjax.records(tmp_path)}) == 2


def test_a_benchmark_has_its_official_metric_by_default():
    named = {name: compjax.meta_config(dataset=name).metric for name in ("cogs", "recogs", "slog")}
    assert named == {"cogs": "exact", "recogs": "recogs", "slog": "slog"}


def test_a_metric_of_the_users_own(cli):
    source = "def same_start(prediction, target):\n    return prediction[:4] == target[:4]\n"
    Path("own_metric.py").write_text(source)
    result = toy_run(TRAIN, TEST, "run", LEARNER, metric="own_metric:same_start")
    assert accuracy(result) == 100 and result["test_set"]["metric_version"]

    # A run that somebody shares must not make `evaluate` call a function of their choice.
    path = Path("run/checkpoint/manifest.json")
    path.write_text(path.read_text().replace("own_metric:same_start", "os:rename"))
    assert read_json(path)["config"]["metric"] == "os:rename"
    with pytest.raises(InputError, match="To call that, pass --metric os:rename"):
        compjax.evaluate("run", learner=LEARNER)


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("recog", "Did you mean 'recogs'"),
        ("absent_module:f", "cannot import absent_module"),
        ("math:absent", "has no function absent"),
        ("math:sqrt", "must take a prediction and a target"),
        ("operator:add", "must return True or False"),
    ],
)
def test_a_metric_that_cannot_score_is_refused_before_training(metric, cause):
    with pytest.raises(InputError, match=cause):
        compjax.build(toy_config(TRAIN, TEST, metric=metric), learner=LEARNER)


def test_a_metric_that_rejects_the_targets_themselves_is_refused():
    with pytest.raises(InputError, match="rejects even a perfect answer"):
        compjax.build(toy_config([("a", COGS)], [("a a", COGS)], metric="recogs"), learner=LEARNER)


def test_empty_answers_are_counted():
    notes = toy_run(TRAIN, TEST, learner=Constant(()))["notes"]
    assert "Test answers that were given up or left empty, and count as wrong: 2." in notes


@pytest.mark.parametrize(
    ("prediction", "is_right"),
    [
        ("GET event COUNT FILTER name eq  top floor FILTER day eq Monday", True),
        ("GET event FILTER day eq monday COUNT COUNT FILTER name eq Top floor", True),
        ("GET event FILTER name eq Monday FILTER day eq top floor COUNT", False),
        ("GET event FILTER day eq Monday FILTER name eq top floor", False),
        ("so GET event FILTER day eq Monday FILTER name eq top floor COUNT", False),
    ],
)
def test_okapi_compares_sets_of_clauses_with_or_without_lowercasing(prediction, is_right):
    target = "GET event FILTER day eq Monday FILTER name eq top floor COUNT"
    assert scoring.okapi(prediction, target) == is_right
    assert scoring.okapi(prediction.lower(), target.lower()) == is_right
