import functools
import gzip
import itertools
import json
import os
import random
import re
import subprocess
import sys
import time

import languages
import pytest
from languages import NOUNS, VERBS, positional, scene

from compjax import InputError, meta, scoring
from compjax.datasets.named import download
from compjax.datasets.text.pairs import MAX_LENGTH, to_words, vocabulary
from compjax.datasets.text.tokenization import Tokenizer
from compjax.meta import alignment
from compjax.meta.notations.base import VERBATIM, sample
from compjax.meta.notations.selection import from_json, round_trip_share, to_json

NAMES = ["Ada", "Bo", "Cyd", "Dov", "Eli", "Fay"]


def arbitrary(rng):
    numbers = rng.sample(range(50), 20)
    return scene(rng, lambda place: f"v{numbers[place]}")


def triples(rng):
    verbs, names = rng.sample(VERBS, rng.choice([1, 2])), rng.sample(NAMES, rng.choice([1, 2, 3]))
    noun = rng.choice(NOUNS)
    clauses = [f"$0 rel:{verb} {name}" for verb in verbs for name in names]
    body = " . ".join(sorted([*clauses, f"$0 kind type:{noun}"]))
    return f"which {noun} {' and '.join(verbs)} {' and '.join(names)}", f"ASK $0 {{ {body} }}"


def sorted_list(rng):
    slots = {
        "from": ["Oslo", "Rome", "Bern", "Riga"],
        "on": ["Monday", "Friday", "Sunday"],
        "with": ["beds", "meals", "bikes"],
    }
    chosen = [(x, rng.choice(slots[x])) for x in rng.sample(list(slots), rng.randrange(4))]
    vehicle = rng.choice(["ships", *(f"bus{number}" for number in range(25))])
    command = " ".join(itertools.chain([vehicle], *chosen))
    return command, " ".join(["FIND", vehicle, *(f"{x.upper()} {y}" for x, y in sorted(chosen))])


def ignoring_numbers(prediction, target):
    """Compares two sets of clauses, after naming each variable after its own one-place clause."""

    def named(text):
        names = {variable: name for name, variable in re.findall(r"(\w+) \( (\w\d+) \)", text)}
        return set(" ".join(names.get(x, x) for x in text.split()).split(" & "))

    return named(prediction) == named(target)


METRICS = {
    positional: scoring.exact,
    arbitrary: ignoring_numbers,
    triples: scoring.exact,
    sorted_list: scoring.exact,
}
each_language = pytest.mark.parametrize("language", METRICS, ids=lambda x: x.__name__)


def draw(language, count=120, seed=0):
    rng = random.Random(seed)
    return [tuple(map(to_words, language(rng))) for _ in range(count)]


@functools.cache
def fitted(language):
    return meta.find_notation(draw(language), METRICS[language])


@each_language
def test_new_targets_are_written_back(language):
    assert round_trip_share(fitted(language), draw(language, 50, seed=1), METRICS[language]) == 1


@pytest.mark.parametrize(
    ("language", "command", "target", "view"),
    [
        (
            positional,
            "some owl greets some eel",
            "owl ( v # 1 ) & greets ( v # 2 ) & doer ( v # 2 , v # 1 ) & object ( v # 2 , v # 4 ) "
            "& eel ( v # 4 )",
            "doer ( owl ) greets object ( eel )",
        ),
        (
            arbitrary,
            "some owl greets some eel",
            "owl ( v9 ) & greets ( v3 ) & doer ( v3 , v9 ) & object ( v3 , v0 ) & eel ( v0 )",
            "doer ( owl ) greets object ( eel )",
        ),
        (
            triples,
            "which owl wakes and greets Bo and Ada",
            "ASK $0 { $0 kind type:owl . $0 rel:greets Ada . $0 rel:greets Bo . $0 rel:wakes Ada . "
            "$0 rel:wakes Bo }",
            "ASK·$0·{·…·} kind=type:owl { rel:wakes rel:greets } ( Bo ; Ada )",
        ),
        (
            sorted_list,
            "ships with beds from Oslo",
            "FIND ships FROM Oslo WITH beds",
            "⟨ FIND ships ⟩ ⟨ WITH beds ⟩ ⟨ FROM Oslo ⟩",
        ),
    ],
    ids=[language.__name__ for language in METRICS],
)
def test_a_view_follows_its_command(language, command, target, view):
    assert fitted(language).read(to_words(command), to_words(target)) == to_words(view)


def test_the_metric_decides_whether_arbitrary_variables_fit():
    assert meta.find_notation(draw(arbitrary)) is None


@each_language
def test_the_order_the_repeats_and_the_type_of_the_lines_do_not_matter(language):
    lines = [tuple(map(" ".join, pair)) for pair in draw(language)[::-1]]
    found = meta.find_notation(iter(lines + lines[:30]), METRICS[language])
    assert to_json(found) == to_json(fitted(language))


@each_language
def test_renaming_every_word_changes_nothing(language):
    # The new letters keep the alphabetical order, by which a notation may sort its clauses.
    letters = {x: x + 0x4E00 for x in range(128) if chr(x).isalpha()}

    def renamed(tokens):
        return tuple(token.translate(letters) for token in tokens)

    other = meta.find_notation([map(renamed, pair) for pair in draw(language)], METRICS[language])
    for command, target in draw(language, 30, seed=1):
        view = fitted(language).read(command, target)
        assert other.read(renamed(command), renamed(target)) == renamed(view)
        written = other.write(renamed(command), renamed(view))
        assert written == renamed(fitted(language).write(command, view))


@each_language
def test_a_stored_notation_behaves_the_same(language):
    notation, stored = fitted(language), from_json(to_json(fitted(language)))
    assert to_json(stored) == to_json(notation)
    for command, target in draw(language, 30, seed=1):
        assert stored.read(command, target) == (view := notation.read(command, target))
        assert stored.write(command, view) == notation.write(command, view)


@pytest.mark.parametrize(
    ("text", "view", "target"),
    [
        (
            '{"format":1,"kind":"sorted_list","keywords":["A","B"],"before":[[["B"],["A"]]],'
            '"lexicon":{"a":[[["A"],0.9]]},"repeated":["A"],"companions":[["A","a"]]}',
            "⟨ A ⟩ ⟨ B ⟩",
            "B A",
        ),
        (
            '{"format":1,"kind":"clauses","has_triples":false,"separators":["&"],"prefix":"v",'
            '"link":"","marks":[],"relations":["r"],"attributes":[],"nouns":["a","b"],'
            '"has_constants":false,"styles":{"":"&"},"implied":{},'
            '"conventions":{"":{"numbering":"position","first":1,"order":"text"}},'
            '"target_tokens":["&","(",")",",","a","b","r"],'
            '"lexicon":{},"repeated":[],"companions":[]}',
            "r ( a ) b",
            "a ( v1 ) & b ( v2 ) & r ( v2 , v1 )",
        ),
    ],
    ids=["sorted_list", "clauses"],
)
def test_the_first_stored_format_still_opens(text, view, target):
    assert from_json(text).write(("a", "b"), to_words(view)) == to_words(target)


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "damaged"), ('{"format":1,"kind":"clauses"}', "damaged"), ('{"format":2}', "later")],
)
def test_an_unreadable_stored_notation_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        from_json(text)


def test_the_hash_seed_changes_nothing():
    program = """
import json, sys
from compjax.meta.notations.selection import find_notation, to_json
for pairs in json.load(sys.stdin):
    notation = find_notation(pairs)
    print(json.dumps([to_json(notation), [notation.read(*map(tuple, x)) for x in pairs]]))
"""
    tried = [positional, triples, sorted_list]
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        input=json.dumps([draw(language) for language in tried]),
        env=os.environ | {"PYTHONHASHSEED": seed},
        text=True,
    )
    expected = [[to_json(fitted(x)), [fitted(x).read(*pair) for pair in draw(x)]] for x in tried]
    assert output.splitlines() == list(map(json.dumps, expected))


ODD_TOKENS = to_words(
    "( ) { } ; , ⟨ ⟩ ↑0 ↑1 ↑9 ↑1:doer ↑ · a·b … a…b …·… □ □·□ kind= kind=q·r = v7"
)


@each_language
def test_any_tokens_are_written_with_known_tokens(language):
    notation, pairs, rng = fitted(language), draw(language), random.Random(0)
    views = [notation.read(*pair) for pair in pairs]
    tokens, known = vocabulary(views) + ODD_TOKENS, set(vocabulary(y for _, y in pairs))
    for _ in range(300):
        command = rng.choice(pairs)[0][: rng.randrange(12)]
        view = list(rng.choice([(), *views[:2], rng.choice(views)]))
        for token in rng.choices((*tokens, VERBATIM), k=rng.choice([0, 1, 3, 30])):
            view.insert(rng.randint(0, len(view)), token)
        variables = notation.variable_tokens(len(command) + len(view) + 2)
        assert set(notation.write(command, tuple(view))) <= {*known, *view, *command, *variables}


@each_language
def test_long_and_deep_views_are_written_quickly(language):
    relation = "rel:wakes" if language is triples else "doer"
    views = [
        f"{relation} ( owl " * 600,
        f"{relation} ( " + "owl ; eel ; yak , " * 300,
        "{ " + "owl ; " * 400 + f"}} {relation} ( " + "↑0 ; " * 200 + ", ↑0 " * 200,
        "{ " * 2_000,
        " ".join(f"⟨ {number}" for number in range(1_000)),
    ]
    for view in map(to_words, views):
        start = time.process_time()
        assert len(fitted(language).write(("owl",) * 100, view)) < 10 * MAX_LENGTH
        assert time.process_time() - start < 2


@each_language
def test_any_target_has_a_view(language):
    notation, pairs, rng = fitted(language), draw(language), random.Random(0)
    for command, target in pairs:
        changed = list(target)
        changed[rng.randrange(len(target))] = rng.choice(target + ODD_TOKENS)
        assert notation.read(command, tuple(changed))


@pytest.mark.parametrize(
    ("language", "target"),
    [
        *(
            (positional, f"{token} ( v # 0 )")
            for token in ["a·b", "a…", "□", "↑0", VERBATIM, ";", "doer"]
        ),
        (positional, "owl"),
        (positional, "owl ( v # 0 ) & unheard ( v # 0 , v # 1 )"),
        (triples, "ASK $0 { $0 rel:wakes Bo . UNLESS $0 is asleep }"),
        *((sorted_list, f"FIND {x} ON Monday") for x in ["⟨", "⟩", VERBATIM, "ships ON Monday"]),
    ],
)
def test_a_target_that_no_view_expresses_is_kept(language, target):
    command, target = ("owl",), to_words(target)
    assert (view := fitted(language).read(command, target)) == (VERBATIM, *target)
    assert fitted(language).write(command, view) == target


def test_targets_that_are_kept_verbatim_do_not_count_as_written_back():
    others = languages.draw(languages.postfix, 60, (2, 3))
    assert meta.find_notation(draw(positional) + others[:10])
    assert meta.find_notation(draw(positional) + others) is None


@pytest.mark.parametrize(
    "name", ["postfix", "kinship", "head_final", "infix", "unaccusative", "wordy"]
)
def test_other_languages_have_no_notation(name):
    assert meta.find_notation(languages.draw(getattr(languages, name), 300, (1, 2, 3))) is None


def test_bad_pairs_are_refused():
    with pytest.raises(InputError, match="`pairs` must hold pairs"):
        meta.find_notation([])


def test_the_aligner_reads_only_the_views_that_it_needs(monkeypatch):
    monkeypatch.setattr(alignment, "_MAX_COOCCURRENCES", 2_000)
    monkeypatch.setattr(alignment, "_COUNTED_VIEWS", 50)
    pairs, calls = [((f"w{n % 7}", "go"), (f"W{n % 7}", "GO")) for n in range(2_000)], []

    def read(command, target):
        calls.append(command)
        return target

    assert alignment.Aligner.fit(pairs, read) == alignment.Aligner.fit(pairs)
    assert len(calls) < 600


def _training_lines(path):
    if not (file := download.provided(path)):
        pytest.skip(f"COMPJAX_DATA_DIR holds no {path}")
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return sample(lines.readlines(), 1_200 if "okapi" in path else 150)


@pytest.mark.parametrize(
    ("name", "metric", "share"),
    [
        ("cogs", scoring.exact, 0.95),
        ("recogs", scoring.recogs, 0.95),
        ("slog", scoring.slog, 0.95),
        ("cfq-mcd1", scoring.exact, 0.85),
        ("okapi/calendar", scoring.exact, 0.95),
        ("okapi/document", scoring.exact, 0.85),
        ("cogs-variable-free", scoring.exact, None),
        ("slog-variable-free", scoring.exact, None),
        ("geoquery/tmcd", scoring.exact, None),
        ("text2sql/geography", scoring.exact, None),
        ("scan-mcd", scoring.exact, None),
    ],
)
def test_real_training_sets(name, metric, share):
    if name == "cfq-mcd1":
        rows = zip(
            *(_training_lines(f"{name}/train_{x}code.txt.gz") for x in ["en", "de"]), strict=True
        )
    elif name == "scan-mcd":
        lines = _training_lines(f"{name}/tasks_train_mcd1.txt.gz")
        rows = [line.removeprefix("IN:").split("OUT:") for line in lines]
    else:
        rows = [line.split("\t")[:2] for line in _training_lines(f"{name}/train.tsv.gz")]
    pairs = [tuple(map(to_words, row)) for row in rows]
    pairs = Tokenizer("words", True).pairs(pairs) if "okapi" in name else pairs
    notation = meta.find_notation(pairs, metric)
    if share is None:
        assert notation is None
    else:
        assert round_trip_share(notation, sample(pairs, 100), metric) >= share


def test_a_view_with_two_names_for_one_node_is_not_well_formed():
    names = ["Bo", "Ada", "Cy", "Di"]
    lines = [
        (f"who {verb} {x} and {y}", f"ASK $0 {{ $0 {verb} {x} . $0 {verb} {y} }}")
        for verb in ("greets", "wakes")
        for x in names
        for y in names
        if x < y
    ]
    notation = meta.find_notation(lines)
    command, target = (tuple(side.split()) for side in lines[0])
    view = notation.read(command, target)
    assert notation.is_well_formed(command, view)
    assert not notation.is_well_formed(command, tuple(x for x in view if x != ";"))
