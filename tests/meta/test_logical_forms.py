"""Tests the comparison of logical forms against a brute-force search over renamings."""

import itertools

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from compjax import meta
from compjax.datasets.text import pairs

VARIABLES = ("1", "2", "3", "4")
VOCABULARY = (*VARIABLES, "cat", "dog", "on", "(", ")", "AND", ";")
VARIABLE = st.sampled_from(VARIABLES)
CONJUNCT = st.tuples(st.sampled_from(["cat", "dog"]), VARIABLE) | st.tuples(
    st.just("on"), VARIABLE, VARIABLE
)
FORM = st.lists(CONJUNCT, min_size=1, max_size=5)
MATCH = jax.jit(meta.equivalent_forms)


def are_equivalent(*texts):
    # The long third row fixes the padded width, so that `MATCH` is compiled only once.
    tokens, _ = pairs.encode([*(text.split() for text in texts), ["on"] * 40], VOCABULARY)
    return bool(MATCH(tokens[:1], tokens[1:2, :-3], meta.token_kinds(VOCABULARY))[0])


def text(form):
    return " AND ".join(f"{name} ( {' '.join(arguments)} )" for name, *arguments in form)


def renamed(form, order):
    names = dict(zip(VARIABLES, order, strict=True))
    return [tuple(names.get(token, token) for token in conjunct) for conjunct in form]


@given(FORM, st.data())
def test_equivalence_agrees_with_trying_every_renaming(form, data):
    same = data.draw(st.permutations(renamed(form, data.draw(st.permutations(VARIABLES)))))
    assert are_equivalent(text(form), text(same))
    for last in data.draw(st.lists(CONJUNCT, min_size=4, max_size=4)):
        other = [*same[:-1], last]
        orders = itertools.permutations(VARIABLES)
        expected = any(sorted(renamed(form, order)) == sorted(other) for order in orders)
        assert are_equivalent(text(form), text(other)) == expected


def test_malformed_and_unended_forms_are_wrong():
    assert are_equivalent("cat ( 1 ) ; dog ( 2 )", "dog ( 1 ) AND cat ( 4 )")
    for wrong in ("cat ( 1 ) AND", "cat ( 1", "cat ( 1 ) AND cat ( 1 )", "( cat 1 )"):
        assert not are_equivalent(wrong, "cat ( 1 )")
    unended = np.full((1, 41), VOCABULARY.index("on") + 1, np.int32)
    assert not MATCH(unended, unended[:, :-3], meta.token_kinds(VOCABULARY))[0]
