"""Reads a logical form into a list of clauses, and writes clauses back as tokens.

Two syntaxes are known. A *call* puts its arguments in brackets, as in `owl ( x _ 1 )`, and a
*triple* puts its predicate between its two arguments, as in SPARQL's `?x0 feeds Ann`. The tokens
that separate clauses are found from the data.
"""

import dataclasses
import functools
import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, Self

from compjax.datasets.text.pairs import Words

JOIN = "·"
"""The character that joins several tokens into one, as in `lies·.·on`."""
BODY = "…"
"""The place of the clauses in a frame, as in `SELECT·?x0·WHERE·{·…·}`."""
HOLE = "□"
"""The place of an argument in the predicate of a clause that is neither a call nor a triple."""
RESERVED = re.compile(f"[{JOIN}{BODY}{HOLE}]")
"""The characters that a target may not contain if it is to be read into clauses."""
_MIN_SEPARATOR_SHARE = 0.02  # A separator is more than this share of the tokens that follow a call.
_CACHED_CLAUSES = 2**14  # Clauses recur, so this many of them are parsed only once.


class Clause(NamedTuple):
    """A predicate with its arguments. An argument of several tokens is joined into one."""

    predicate: Words
    arguments: Words
    separator: str = ""  # the token after the clause, if another clause follows


class Form(NamedTuple):
    """A logical form: its clauses, and the text around them, which is empty if there is none."""

    frame: str
    clauses: tuple[Clause, ...]


def joined(tokens: Iterable[str]) -> str:
    """Returns several tokens as one."""
    return JOIN.join(tokens)


def unjoined(token: str) -> Words:
    """Returns the tokens that `joined` made into this one."""
    return tuple(token.split(JOIN)) if token else ()


def _unframed(target: Words) -> tuple[str, Words]:
    """Splits a target into its frame, and the body between its outermost braces."""
    if "{" not in target or "}" not in target[target.index("{") :]:
        return "", target
    start, stop = target.index("{") + 1, len(target) - target[::-1].index("}") - 1
    return joined([*target[:start], BODY, *target[stop:]]), target[start:stop]


def _split_at(tokens: Words, separators: Container[str]) -> list[tuple[Words, str]]:
    """Splits at the separators outside brackets. Each piece comes with the separator after it."""
    pieces, start, depth = [], 0, 0
    for position, token in enumerate(tokens):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if not depth and token in separators:
            pieces.append((tokens[start:position], token))
            start = position + 1
    return [*pieces, (tokens[start:], "")]


@dataclasses.dataclass(frozen=True)
class Syntax:
    """How a data set spells its clauses.

    Attributes:
        has_triples: Whether the clauses are triples, and not calls.
        separators: The tokens that stand between clauses, the commonest first.
    """

    has_triples: bool
    separators: Words

    @classmethod
    def fit(cls, targets: Sequence[Words]) -> Self:
        """Returns the syntax that reads the most targets."""
        bodies = [_unframed(target)[1] for target in targets]
        after_calls = Counter(y for x in bodies for z, y in itertools.pairwise(x) if z == ")")
        after_triples = Counter(body[3] for body in bodies if len(body) > 3)
        least = _MIN_SEPARATOR_SHARE * after_calls.total()
        common = tuple(token for token, count in after_calls.most_common() if count > least)
        options = cls(False, common), cls(True, tuple(x for x, _ in after_triples.most_common(1)))
        return max(options, key=lambda x: sum(x.read(target) is not None for target in targets))

    def read(self, target: Words) -> Form | None:
        """Returns the clauses of a target, or None if it has another syntax, or no variable."""
        frame, body = _unframed(target)
        clauses: list[Clause] = []
        for tokens, separator in _split_at(body, self.separators):
            if not (clause := _clause(tokens, separator, self.has_triples)):
                return None
            clauses.append(clause)
        arguments = [x for clause in clauses for x in clause.arguments]
        has_variable = any(x[-1].isdecimal() for x in arguments)
        return Form(frame, tuple(clauses)) if has_variable or (frame and arguments) else None

    def spell(self, clause: Clause) -> Words:
        """Returns the tokens of one clause, without its separator."""
        arguments = [unjoined(argument) for argument in clause.arguments]
        if HOLE in clause.predicate or not arguments:
            unused = iter(arguments)
            filled = (next(unused, ()) if x == HOLE else (x,) for x in clause.predicate)
            return tuple(itertools.chain(*filled))
        if self.has_triples:
            return (*arguments[0], *clause.predicate, *itertools.chain(*arguments[1:]))
        listed = [token for argument in arguments for token in (",", *argument)]
        return (*clause.predicate, "(", *listed[1:], ")")

    def write(self, form: Form) -> Words:
        """Returns the tokens of a form. A clause without a separator gets the commonest one."""
        usual = (*self.separators, ",")[0]
        body = [x for each in form.clauses for x in (*self.spell(each), each.separator or usual)]
        frame = unjoined(form.frame)
        place = frame.index(BODY) if BODY in frame else len(frame)
        return (*frame[:place], *body[:-1], *frame[place + 1 :])


@functools.lru_cache(_CACHED_CLAUSES)
def _clause(tokens: Words, separator: str, is_triple: bool) -> Clause | None:
    """Parses one clause. Among triples, a longer one, such as a `FILTER`, is left unparsed."""
    if not is_triple:
        return Clause(*call, separator) if (call := _call(tokens)) else None
    if len(tokens) == 3:
        return Clause(tokens[1:2], tokens[::2], separator)
    return Clause(tokens, (), separator) if len(tokens) > 3 else None


def _call(tokens: Words) -> tuple[Words, Words] | None:
    """Returns the predicate and the arguments of a call, which may not contain another call."""
    if tokens[-1:] != (")",) or tokens.count("(") != 1 or tokens.count(")") != 1:
        return None
    opening = tokens.index("(")
    arguments = tuple(joined(x) for x, _ in _split_at(tokens[opening + 1 : -1], (",",)))
    return (tokens[:opening], arguments) if opening and all(arguments) else None
