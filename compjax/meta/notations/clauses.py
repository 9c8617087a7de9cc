"""The notation of logical forms that are a set of clauses over numbered variables.

COGS, ReCOGS, SLOG and CFQ write such forms. A form describes a graph, but the numbers of its
variables and the order of its clauses depend on the whole sentence, so no phrase has one fixed
translation. The tree view (`trees.py`) has neither. To write a form back, the notation tries a few
conventions for both on the training set, and keeps those that reproduce the most targets.
"""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from compjax.datasets.text.pairs import MAX_LENGTH, Pair, Words, vocabulary
from compjax.meta.alignment import Aligner
from compjax.meta.notations import trees
from compjax.meta.notations.base import VERBATIM, Notation, from_verbatim, sample, verbatim
from compjax.meta.notations.graphs import GraphSchema, members
from compjax.meta.notations.syntax import BODY, RESERVED, Clause, Form, Syntax, unjoined
from compjax.meta.notations.trees import Branch, Label, Tree

_SYNTAX_LINES = 2_000  # The syntax is found from this many training lines.
_SCREENED_LINES = 200  # It must read half of this many lines, or nothing more is fitted.
_TRIAL_LINES = 200  # The conventions are tried on this many training lines for each frame.


def _text(part: trees.Part) -> tuple[Any, ...]:
    """Returns a key that sorts parts alphabetically, whatever the order of their items."""
    if isinstance(part, Label):
        return (part.tokens,)
    if isinstance(part, Tree):
        return tuple(x for key in sorted(map(_text, part.items)) for x in key)
    below = sorted(_text(x) for each in part.arguments for x in each)
    return (*sorted(x.tokens for x in part.relations), *itertools.chain(*below))


# A numbering that is not by `position` counts the nodes from the root down, and takes siblings in
# the order of one of these keys.
_SIBLING_ORDERS: dict[str, Callable[[list[Label], Tree], tuple] | None] = {
    "sentence": None,
    "relation": lambda relations, tree: (sorted(x.tokens for x in relations), _text(tree)),
    "content": lambda relations, tree: (_text(tree), sorted(x.tokens for x in relations)),
}
_CLAUSE_ORDERS = ("view", "words", "text")  # See `Conventions.order`.


def _form(syntax: Syntax, target: Words) -> Form | None:
    """Returns a target's clauses, or None if it has none or holds a character that views use."""
    text = " ".join(target)
    is_reserved = RESERVED.search(text) or VERBATIM in target or trees.UP in text
    return None if is_reserved else syntax.read(target)


def _frame(view: Words) -> str:
    """Returns the token of a view that holds the text around its clauses, if there is one."""
    return next((token for token in view if BODY in token), "")


def _limited(clauses: Iterable[Clause]) -> Iterator[Clause]:
    """Yields clauses until they are longer than any target may be.

    The lists of a view multiply out, so a short but wrong view may stand for billions of clauses.
    """
    length = 0
    for clause in clauses:
        if (length := length + len(clause.predicate) + len(clause.arguments)) > MAX_LENGTH:
            return
        yield clause


class Conventions(NamedTuple):
    """How a logical form numbers its variables and orders its clauses.

    Attributes:
        numbering: `position` gives each variable the position of its word. For the other values,
            see `_SIBLING_ORDERS`.
        first: The number of the first word, or of the first variable.
        order: The clauses are in the order of their arguments' `words`, of their `text`, or of the
            tree `view`. Clauses that have an unusual separator after them come first.
    """

    numbering: str = "sentence"
    first: int = 0
    order: str = "view"


@dataclasses.dataclass(frozen=True, eq=False)
class ClauseNotation(Notation):
    """Clauses over variables, whose tree view follows the order of the command.

    Attributes:
        syntax: How the clauses are spelled.
        schema: How the clauses describe a graph.
        aligner: The alignment that says which word each label and relation comes from.
        conventions: The conventions for each *frame*, which is the text around the clauses.
        target_tokens: The tokens of the training targets, or None while the notation is fitted.
    """

    name: ClassVar[str] = "clauses over variables"
    syntax: Syntax
    schema: GraphSchema
    aligner: Aligner
    conventions: Mapping[str, Conventions]
    target_tokens: frozenset[str] | None = None

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self | None:
        syntax = Syntax.fit([target for _, target in sample(pairs, _SYNTAX_LINES)])
        screened = [syntax.read(target) for _, target in sample(pairs, _SCREENED_LINES)]
        if 2 * screened.count(None) > len(screened):
            return None
        forms, by_frame = [], defaultdict(list)
        for pair in pairs:
            if form := _form(syntax, pair[1]):
                forms.append(form)
                by_frame[form.frame].append(pair)
        targets = [] if syntax.has_triples else [target for _, target in pairs]
        called = {
            x for target in targets for x, after in itertools.pairwise(target) if after == "("
        }
        schema = GraphSchema.fit(forms, called, set(vocabulary(command for command, _ in pairs)))
        heads = (x.arguments[0] for form in forms for x in form.clauses if x.arguments)
        if all(schema.number(head) is None for head in heads):
            return None
        aligner = Aligner.fit(pairs, cls(syntax, schema, Aligner({}), {}).read)
        notation = cls(syntax, schema, aligner, {})
        conventions = {frame: notation._best_conventions(each) for frame, each in by_frame.items()}
        return cls(syntax, schema, aligner, conventions, frozenset(vocabulary(y for _, y in pairs)))

    def _best_conventions(self, pairs: Sequence[Pair]) -> Conventions:
        """Returns the first of the conventions that reproduce the most of a sample of targets."""
        trial = [(x, self.read(x, y), y) for x, y in sample(pairs, _TRIAL_LINES)]
        trial = [(command, view, target) for command, view, target in trial if VERBATIM not in view]
        options = itertools.product([*_SIBLING_ORDERS, "position"], [0, 1], _CLAUSE_ORDERS)
        best, fewest = Conventions(), len(trial)
        for tried in itertools.starmap(Conventions, options):
            misses = (1 for x, view, y in trial if self._write(x, view, tried) != y)
            # The count stops as soon as these conventions can no longer be the best.
            if (count := sum(itertools.islice(misses, fewest))) < fewest:
                best, fewest = tried, count
        return best

    def read(self, command: Words, target: Words) -> Words:
        form = _form(self.syntax, target)
        if not form or not (tree := self.schema.to_tree(form, command)):
            return verbatim(target)
        if self.aligner.lexicon:
            self._place(tree, command)
        if self._sources and self._split_lists(tree, command):
            self._place(tree, command)
        numbering, first, _ = self.conventions.get(form.frame, Conventions())
        for node in trees.nodes(tree) if numbering == "position" else ():
            if (number := self.schema.number(node.name)) is not None and len(node.labels) == 1:
                node.labels[0].position = number - first
        trees.sort_by_position(tree)
        return (form.frame,) * bool(form.frame) + trees.to_tokens(trees.flattened(tree))

    def _place(self, tree: Tree, command: Words) -> None:
        """Gives each label the position of the word that it is aligned with."""
        labels: list[Label | None] = []
        for part in (parts := trees.flattened(tree)):
            if isinstance(part, Label):
                labels += [None] * (len(part.tokens) - 1) + [part]
            else:
                labels.append(None)
        for link in self.aligner.links((command, trees.to_tokens(parts))):
            for start in link.places:
                for label in filter(None, labels[start : start + len(link.tokens)]):
                    label.position = link.start

    def _split_lists(self, tree: Tree, command: Words) -> bool:
        """Splits each list of nodes whose relation the command repeats, and says if there was one.

        `saw A and B` has the same graph as `saw A and saw B`, but the view of the second should
        have the relation twice. Each node goes to the last mention before it. If the first node
        comes before all mentions, each node goes to the first mention after it.
        """
        placed = [x for x in trees.flattened(tree) if isinstance(x, Label)]
        spare, was_split = set(range(len(command))) - {x.position for x in placed}, False
        for node in list(trees.nodes(tree)):
            for branch in node.branches:
                if not (branch.relations and branch.arguments[0][1:]) or branch.arguments[1:]:
                    continue
                relation = branch.relations[0]
                words = self._sources.get(relation.tokens[0], ())
                mentions = [x for x in range(len(command)) if command[x] in words]
                mentions = [x for x in mentions if x in spare or x == relation.position]
                starts = {x: trees.sort_by_position(x) or 0 for x in branch.arguments[0]}
                if len(mentions) < 2:
                    continue
                follow, groups = mentions[0] < min(starts.values()), defaultdict(list)
                for child, start in starts.items():
                    before = sum(x < start for x in mentions)
                    groups[min(before - follow, len(mentions) - 1)].append(child)
                node.items.remove(branch)
                for _, children in sorted(groups.items()):
                    relations = [Label(x.tokens) for x in branch.relations]
                    node.items.append(Branch(relations, [children]))
                was_split = True
        return was_split

    @functools.cached_property
    def _sources(self) -> dict[str, set[str]]:
        """The words that may produce each token of a view."""
        sources = defaultdict(set)
        for word, entries in self.aligner.lexicon.items():
            for token in itertools.chain(*entries):
                sources[token].add(word)
        return dict(sources)

    def write(self, command: Words, view: Words) -> Words:
        if VERBATIM in view:
            return from_verbatim(view)
        target = self._write(command, view, self.conventions.get(_frame(view), Conventions()))
        if self.target_tokens is None:
            return target
        # Splitting a joined token that training never showed may give tokens that nobody knows.
        if unknown := set(target).difference(view, command) - self.target_tokens:
            unknown -= set(self.variable_tokens(len(command) + len(view) + 2))
        return tuple(token for token in target if token not in unknown)

    def _write(self, command: Words, view: Words, conventions: Conventions) -> Words:
        body = tuple(token for token in view if BODY not in token)
        tree = trees.from_tokens(body, self.schema.relations, self.schema.marks)
        positions = self._name_nodes(tree, command, conventions)
        clauses = self.schema.with_implied(_limited(self.schema.to_clauses(tree)))

        def key(clause: Clause) -> tuple[Any, ...]:
            is_usual = clause.separator in ("", *self.syntax.separators[:1])
            if conventions.order == "words":
                return is_usual, [positions.get(x, -1) for x in clause.arguments]
            return is_usual, self.syntax.spell(clause) if conventions.order == "text" else ()

        return self.syntax.write(Form(_frame(view), tuple(sorted(clauses, key=key))))

    def variable_tokens(self, count: int) -> Words:
        names = (f"{self.schema.prefix}{number}" for number in range(count))
        return tuple(dict.fromkeys(token for name in names for token in unjoined(name)))

    def _name_nodes(self, tree: Tree, command: Words, conventions: Conventions) -> dict[str, float]:
        """Names every node after its constant or its variable, and returns each name's position.

        A view follows the order of its command, so each label takes the next word that may have
        produced it.
        """
        unused, last = list(range(len(command))), -1
        order = _SIBLING_ORDERS.get(conventions.numbering)
        nodes = [x for x in trees.nodes(tree, order) if trees.referent(x, ()) is x]
        labels = {label for node in nodes for label in node.labels}
        for label in (x for x in trees.flattened(tree) if x in labels):
            assert isinstance(label, Label)
            words = {label.tokens[-1], *self._sources.get(label.tokens[-1], ())}
            if found := [x for x in unused if command[x] in words]:
                label.position = last = next((x for x in found if x > last), found[-1])
                unused.remove(last)
        positions: dict[str, float] = {}
        is_positional = conventions.numbering == "position"
        numbers = itertools.count(conventions.first + is_positional * len(command))
        for node in (x for x in nodes if members(x) == [x]):
            constant = self.schema.constant(node)
            position = next((x.position for x in [constant, *node.labels[::-1]] if x), None)
            if constant:
                node.name = constant.tokens[0]
            elif is_positional and position is not None:
                node.name = f"{self.schema.prefix}{position + conventions.first}"
            else:
                node.name = f"{self.schema.prefix}{next(numbers)}"
            positions[node.name] = -1 if position is None else position
        return positions
