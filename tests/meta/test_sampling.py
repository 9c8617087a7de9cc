"""Tests that tasks, supports and episodes are drawn from the right distributions."""

import itertools
import math
from collections import Counter

import chex
import jax
import numpy as np
import pytest
from helpers import job_of, tiny_meta
from hypothesis import given, settings
from hypothesis import strategies as st

from compjax import InputError
from compjax.datasets import make_corpus
from compjax.datasets.named import scan_splits
from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import make_examples
from compjax.meta import exposure, make_family
from compjax.meta.tasks import episodes
from compjax.meta.tasks.families import count_tasks, family_of_ids, sample_task

KEYS = jax.random.split(jax.random.key(0), 4000)
draw_tasks = jax.jit(jax.vmap(sample_task, in_axes=(0, None)))
draw_episodes = jax.jit(lambda experiment, keys: jax.vmap(experiment.episode)(keys))
draw_safe = jax.jit(jax.vmap(episodes.safe_support, (0, None, 0, None)), static_argnums=3)


@pytest.fixture(scope="module")
def row_a():
    return job_of(tiny_meta(row="A"))


@pytest.mark.parametrize(
    ("row", "hold_out", "tasks"),
    [
        ("A", "meaning", 552),
        ("A", "identity", 575),
        ("A", "none", 576),
        ("B", "meaning", 30),
        ("C", "meaning", 23),
        ("D", "meaning", 23),
        ("H", "meaning", 2),
        ("K", "meaning", math.factorial(13) * math.factorial(6) - math.factorial(6)),
    ],
)
def test_number_of_tasks(row, hold_out, tasks):
    assert job_of(tiny_meta(row=row, hold_out=hold_out)).manifest["tasks"] == tasks


def every_permutation(groups):
    """Returns every permutation of the ids 0 to 4 that keeps each id in its group."""
    group_of = {word: tuple(group) for group in groups for word in group}
    everything = itertools.permutations(range(5))
    return [p for p in everything if all(p[w] in group_of.get(w, (w,)) for w in range(5))]


GROUPS = st.tuples(st.permutations([1, 2, 3, 4]), st.integers(0, 3)).map(
    lambda drawn: [drawn[0][: drawn[1]], drawn[0][drawn[1] : drawn[1] + 2]]
)
LEXICONS = st.tuples(st.permutations([1, 2, 3, 4]), st.sets(st.integers(1, 4))).map(
    lambda drawn: {word: drawn[0][word - 1] for word in drawn[1]}
)


HOLD_OUTS = st.sampled_from(["meaning", "identity", "none"])
IDS = st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple)
LINES = st.lists(st.tuples(IDS, IDS), min_size=4, max_size=12)


def allowed_tasks(words, tokens, lexicon, hold_out):
    """Lists by brute force the tasks that are not held out."""
    entries = set(lexicon.items()) if hold_out == "meaning" else set()
    other_words = set(range(5)) - {word for word, _ in entries}
    other_tokens = set(range(5)) - {token for _, token in entries}

    def held_out(new_word, new_token):
        return (
            hold_out != "none"
            and all(new_word[word] == word for word in other_words)
            and all(new_token[token] == token for token in other_tokens)
            and {(new_word[word], new_token[token]) for word, token in entries} == entries
        )

    everything = itertools.product(every_permutation(words), every_permutation(tokens))
    return {task for task in everything if not held_out(*task)}


@given(GROUPS, GROUPS, LEXICONS, HOLD_OUTS)
def test_tasks_are_uniform_over_exactly_those_not_held_out(words, tokens, lexicon, hold_out):
    allowed = allowed_tasks(words, tokens, lexicon, hold_out)
    family = family_of_ids((5, 5), words, tokens, lexicon, hold_out)
    tasks = [map(tuple, side.tolist()) for side in draw_tasks(KEYS, family)]
    counts, expected = Counter(zip(*tasks, strict=True)), len(KEYS) / len(allowed)
    assert counts.keys() == allowed
    assert count_tasks(family) == len(allowed)
    assert all(abs(count - expected) < 5 * expected**0.5 for count in counts.values())


@settings(max_examples=100)
@given(GROUPS, GROUPS, LEXICONS, HOLD_OUTS, LINES)
def test_exposure_equals_trying_every_task(words, tokens, lexicon, hold_out, train):
    def renamed(tasks):
        return {
            (tuple(c[w] for w in x), tuple(t[w] for w in y)) for c, t in tasks for x, y in train
        }

    reachable = renamed(allowed_tasks(words, tokens, lexicon, hold_out))
    test = renamed(allowed_tasks(words, tokens, lexicon, "none")) | {((1, 1, 1, 1), (2,))}
    as_words = jax.tree.map(str, (train, sorted(test)))
    examples = (make_examples(lines, tuple("1234"), tuple("1234")) for lines in as_words)
    found = exposure(*examples, family_of_ids((5, 5), words, tokens, lexicon, hold_out))
    for name, part in [("commands", slice(1)), ("targets", slice(1, 2)), ("pairs", slice(2))]:
        shown, asked = ({line[part] for line in lines} for lines in (reachable, test))
        assert found[name] == pytest.approx(100 * len(shown & asked) / len(asked))


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (["a", "b"], "list of lists"),
        ([["a", "bb"]], "Did you mean 'b'"),
        ([["a"], ["a", "b"]], "once"),
    ],
)
def test_bad_groups_are_refused(groups, cause):
    with pytest.raises(InputError, match=cause):
        make_family(make_corpus([("a b", "X")], [("a", "X")]), groups, [])


def test_a_family_with_only_held_out_tasks_is_refused():
    with pytest.raises(InputError, match="no task to train on"):
        family_of_ids((3, 3), [[1]], [], {}, "identity")


def test_row_a_trains_on_the_true_meanings_only_if_just_the_identity_is_held_out(row_a):
    vocabularies = row_a.manifest["command_vocabulary"], row_a.manifest["target_vocabulary"]
    test = {tuple(map(" ".join, pair)) for pair in scan_splits.load("addprim_jump").test}

    def whole_episodes_with_true_meanings(job):
        meanings = {
            " ".join(c): " ".join(t) for half in scan_splits.load("addprim_jump") for c, t in half
        }
        support = jax.device_get(draw_episodes(job.experiment, KEYS[:400]).support)
        for commands, targets in zip(support.commands.tokens, support.targets.tokens, strict=True):
            rows = zip(commands, targets, strict=True)
            lines = {tuple(map(pairs.decode, row, vocabularies)) for row in rows}
            every_verb = {*" ".join(c for c, _ in lines).split()} >= {"walk", "run", "look"}
            if every_verb and lines & test and all(meanings[c] == t for c, t in lines):
                yield lines

    assert not list(whole_episodes_with_true_meanings(row_a))
    without_identity = job_of(tiny_meta(row="A", hold_out="identity"))
    assert list(whole_episodes_with_true_meanings(without_identity))


def test_row_b_never_shows_a_test_command_or_target():
    job = job_of(tiny_meta(row="B"))
    drawn = draw_episodes(job.experiment, KEYS[:400])
    for examples in drawn:
        for side, test in zip(examples, job.experiment.test, strict=True):
            seen = set(map(tuple, side.tokens.reshape(-1, side.tokens.shape[-1]).tolist()))
            assert len(seen) > 100
            assert not seen & set(map(tuple, test.tokens.tolist()))


def test_primitive_support_is_the_four_verbs(row_a):
    support = episodes.sample_support(
        KEYS[0], row_a.experiment.pool, np.ones((1, 1), int), "primitives"
    )
    words = [pairs.decode(row, row_a.manifest["command_vocabulary"]) for row in support[0].tokens]
    assert words == ["jump", "look", "run", "walk"]


def test_uniform_support_weighs_duplicates(row_a):
    pool = row_a.experiment.pool
    lines = jax.vmap(lambda key: episodes.uniform_support(key, pool, 20))(KEYS)
    has_jump = (pool.examples.commands.tokens[lines] == 4).any(axis=(1, 2))
    assert row_a.manifest["command_vocabulary"][4 - 1] == "jump"
    assert has_jump.mean() == pytest.approx(1 - 0.9**20, abs=0.02)


def assert_covers(pool, queries, lines):
    """Asserts that each support contains every training word of its queries."""
    commands = pool.examples.commands.tokens
    known = set(commands.ravel())
    for asked, chosen in zip(queries, np.asarray(lines), strict=True):
        assert set(asked.ravel()) & known <= set(commands[chosen].ravel())


@pytest.mark.parametrize("size", [13, 20])
def test_every_safe_support_covers_its_scan_queries(row_a, size):
    pool = row_a.experiment.pool
    queries = row_a.experiment.test.commands.tokens[:7700].reshape(-1, 20, 10)
    assert_covers(pool, queries, draw_safe(KEYS[: len(queries)], pool, queries, size))


def pool_and_test_lines(train, test):
    corpus = make_corpus(*([(command, "X") for command in commands] for commands in (train, test)))
    return episodes.make_pool(corpus.train, corpus.sizes[0]), corpus.test


def test_safe_support_covers_rare_words_and_ignores_unknown_words():
    pool, test = pool_and_test_lines(["common"] * 5000 + list("abcdef"), ["a b c", "d e unknown"])
    queries = np.broadcast_to(test.commands.tokens, (200, 2, 4))
    assert_covers(pool, queries, draw_safe(KEYS[:200], pool, queries, 5))


@pytest.mark.parametrize(("row", "size"), [("H", 20), ("K", 13), ("K", 2)])
def test_parallel_tries_draw_the_same_episodes(row, size):
    experiment = job_of(tiny_meta(row=row)).experiment.replace(support_size=size)
    drawn = (draw_episodes(experiment.replace(parallel=each), KEYS[:200]) for each in (True, False))
    chex.assert_trees_all_equal(*drawn)


def test_a_safe_support_is_uniform_among_those_that_cover_the_queries():
    pool, test = pool_and_test_lines(["a", "b", "c"], ["a"])
    queries = np.broadcast_to(test.commands.tokens, (len(KEYS), 1, 2))
    counts = Counter(map(tuple, draw_safe(KEYS, pool, queries, 2).tolist()))
    assert counts.keys() == {(0, 0), (0, 1), (0, 2), (1, 0), (2, 0)}
    np.testing.assert_allclose(list(counts.values()), len(KEYS) / 5, rtol=0.12)


def test_primitives_are_refused_where_there_are_none():
    pool, _ = pool_and_test_lines(["a b"], ["a"])
    with pytest.raises(InputError, match="no one-word command"):
        episodes.check_support(pool, "primitives", 20, 20)
