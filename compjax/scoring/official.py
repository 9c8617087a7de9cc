"""The official metrics of ReCOGS, SLOG and Okapi, which give the verdicts of their own scripts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

_NUMBER = re.compile(r"\b(\d+)\b")
_PREDICATE = re.compile(r"(\w+)\((\d+)(?:,(\d+))?\)")
_OKAPI_KEYWORD = r"(?<!\S)(?=(?:GET|FILTER|SEARCH|ORDERBY|TOP|COUNT)(?!\S))"

Conjunct = tuple[str, ...]
"""A conjunct's text, cut at its variables. The variables are the entries at odd positions."""


def recogs(prediction: str, target: str) -> bool:
    """Returns the official ReCOGS verdict (Wu, Manning and Potts 2023).

    The prediction is right if renaming its variables, which are numbers, gives the target's set of
    conjuncts. Spacing does not count, and `;` and `AND` both separate conjuncts. A variable can
    only take the name of one that is an argument of the same predicates, equally often, so
    repeating a conjunct makes an answer wrong.

    Args:
        prediction: A logical form in the notation of ReCOGS.
        target: The right logical form.

    Examples:
        >>> from compjax import scoring
        >>> target = "cat ( 1 ) ; run ( 2 ) AND agent ( 2 , 1 )"
        >>> scoring.recogs("cat ( 7 ) ; agent ( 4 , 7 ) AND run ( 4 )", target)
        True
        >>> scoring.recogs("cat ( 7 ) ; agent ( 7 , 4 ) AND run ( 4 )", target)
        False
    """
    predicted, expected = ("".join(form.split()) for form in (prediction, target))
    ours, theirs = _predicates_by_variable(predicted), _predicates_by_variable(expected)
    if ours is None or theirs is None or set(ours.values()) != set(theirs.values()):
        return False
    with_predicates = defaultdict(list)
    for variable, predicates in theirs.items():
        with_predicates[predicates].append(variable)
    options = {variable: with_predicates[predicates] for variable, predicates in ours.items()}
    return _can_rename(_conjuncts(predicted), _conjuncts(expected), options)


def _conjuncts(form: str) -> set[Conjunct]:
    return {tuple(_NUMBER.split(conjunct)) for conjunct in re.split("AND|;", form)}


def _predicates_by_variable(form: str) -> dict[str, tuple[str, ...]] | None:
    """Lists the predicates of each variable, or returns None if some number has no predicate."""
    found = defaultdict(list)
    for predicate, *variables in _PREDICATE.findall(form.replace("AND", ";")):
        for variable in filter(None, variables):
            found[variable].append(predicate)
    if found.keys() != set(re.findall(r"\d+", form)):
        return None
    return {variable: tuple(sorted(predicates)) for variable, predicates in found.items()}


def _can_rename(
    predicted: set[Conjunct], expected: set[Conjunct], options: Mapping[str, Sequence[str]]
) -> bool:
    """Searches for one of each variable's `options` that makes the two sets of conjuncts equal."""
    if {conjunct[::2] for conjunct in predicted} != {conjunct[::2] for conjunct in expected}:
        return False
    target_variables = len({name for names in options.values() for name in names})
    uses = defaultdict(list)
    for conjunct in predicted:
        for variable in conjunct[1::2]:
            uses[variable].append(conjunct)

    def renamed(conjunct: Conjunct, names: Mapping[str, str]) -> Conjunct:
        return tuple(names[part] if place % 2 else part for place, part in enumerate(conjunct))

    def priority(variable: str, names: Mapping[str, str]) -> tuple[bool, int]:
        """Puts first the neighbours of named variables, where a wrong name shows at once."""
        has_neighbour = any(other in names for each in uses[variable] for other in each[1::2])
        return not has_neighbour, len(options[variable])

    pending: list[dict[str, str]] = [{}]
    while pending:
        names = pending.pop()
        unnamed = options.keys() - names.keys()
        if len(set(names.values())) + len(unnamed) < target_variables:
            continue  # Too few variables are left to cover those of the target.
        if not unnamed:
            if {renamed(conjunct, names) for conjunct in predicted} == expected:
                return True
            continue
        variable = min(unnamed, key=lambda variable: priority(variable, names))
        for name in options[variable]:
            tried = names | {variable: name}
            complete = (each for each in uses[variable] if tried.keys() >= set(each[1::2]))
            if all(renamed(conjunct, tried) in expected for conjunct in complete):
                pending.append(tried)
    return False


def slog(prediction: str, target: str) -> bool:
    """Returns the official SLOG verdict, its reformatted exact match (Li et al. 2023).

    In both forms the conjuncts are sorted as text, and the variables are then numbered in order of
    appearance. The definite nouns, each followed by `;`, are sorted apart from the conjuncts that
    `AND` joins. Sorting comes before numbering, so a right form in which a predicate repeats can be
    rejected. `conjuncts` accepts those.

    Args:
        prediction: A logical form in the notation of COGS, with spaces between its tokens.
        target: The right logical form.

    Examples:
        >>> from compjax import scoring
        >>> target = "* cat ( x _ 1 ) ; see . agent ( x _ 2 , x _ 1 ) AND see . theme ( x _ 2 , ? )"
        >>> scoring.slog(target.replace("2", "5"), target)
        True
        >>> scoring.slog(target.replace(";", "AND"), target)
        False
    """
    return _reformatted(prediction) == _reformatted(target)


def _reformatted(form: str) -> list[str]:
    parts = " ".join(token for token in form.split() if token not in ("x", "_")).split(" ; ")
    single = [part for part in parts if " AND " not in part]
    joined = [part for part in parts if " AND " in part]
    # The official script leaves one or two single conjuncts in their order, and of several parts
    # that hold an AND it reads only the first.
    if joined or len(parts) > 2:
        body = sorted(joined[0].split(" AND ")) if joined else []
        parts = [*sorted(single), " AND ".join(body)]
    numbers: dict[str, str] = {}
    return [
        numbers.setdefault(token, str(len(numbers) + 1)) if token.isnumeric() else token
        for token in " ; ".join(parts).split()
    ]


def okapi(prediction: str, target: str) -> bool:
    """Returns the verdict that Lindemann, Koller and Titov 2023 use for their splits of Okapi.

    The prediction is right if it has the target's set of clauses, in any order and any letter case.
    A clause begins with `GET`, `FILTER`, `SEARCH`, `ORDERBY`, `TOP` or `COUNT`. These keywords must
    be in capitals, unless the target has been lowercased.

    Args:
        prediction: An API call.
        target: The right call.

    Examples:
        >>> from compjax import scoring
        >>> scoring.okapi("GET event TOP 2 SEARCH lunch", "GET event SEARCH Lunch TOP 2")
        True
    """
    keyword = re.compile(_OKAPI_KEYWORD, re.IGNORECASE if target.islower() else re.NOFLAG)
    predicted, expected = (
        {tuple(clause.lower().split()) for clause in keyword.split(call) if clause.strip()}
        for call in (prediction, target)
    )
    return predicted == expected
