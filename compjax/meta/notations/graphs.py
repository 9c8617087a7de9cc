"""Converts between the clauses of a logical form and a tree of labelled nodes."""

import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Self, TypeVar

from compjax.datasets.text.pairs import Words
from compjax.meta.notations import trees
from compjax.meta.notations.syntax import HOLE, Clause, Form, joined, unjoined
from compjax.meta.notations.trees import Branch, Label, Tree

T = TypeVar("T", bound=Hashable)
_MAX_DIGITS = 9  # A longer number is a constant, and not the number of a variable.
_NUMBERED = re.compile(rf"(\D*)(\d{{1,{_MAX_DIGITS}}})")
_NO_CLAUSE = "none"  # the style of a label that appears only in the names of its node's relations
_MIN_IMPLIED_SHARE = 0.9  # An implied clause comes with more than this share of a relation's uses.
_Edge = tuple[str, tuple[Tree, ...]]  # a relation, and its arguments after the first


def _commonest(items: Iterable[T], default: T) -> T:
    return next((item for item, _ in Counter(items).most_common(1)), default)


@dataclasses.dataclass(frozen=True)
class GraphSchema:
    """What the training set shows about how its clauses describe a graph.

    Attributes:
        prefix: The text before the number of a variable, such as `?x`.
        link: The token between a node's label and a relation, if relations are named after their
            first argument, as `.` is in `sing . agent ( x _ 2 , Ann )`.
        marks: The tokens that may stand before a label, as `*` does in `* owl ( x _ 1 )`.
        relations: The predicates that have several arguments.
        attributes: The relations whose second argument is always a constant of their own, as in
            `?x0 colour brown`. Such a relation and its constant together count as one label.
        nouns: The labels that have a clause of their own somewhere.
        has_constants: Whether any argument is a constant. If so, an unknown label is a constant.
        styles: For a mark, a relation or neither (the empty key), the separator after the clause of
            a label on a node that has it. `none` says that such a label has no clause of its own.
        implied: For some relations, a clause that always comes with them, as SPARQL's
            `FILTER ( □ != □ )` may. It has the same arguments, and the tree view leaves it out.
    """

    prefix: str
    link: str
    marks: Collection[str]
    relations: Collection[str]
    attributes: Collection[str]
    nouns: Collection[str]
    has_constants: bool
    styles: Mapping[str, str]
    implied: Mapping[str, Sequence[str]]

    @classmethod
    def fit(cls, forms: Sequence[Form], before_brackets: Iterable[str], words: set[str]) -> Self:
        """Describes these forms.

        `before_brackets` has the tokens that any target has before an opening bracket, and `words`
        has the words of the commands, none of which is a variable unless it is a bare number.
        """
        clauses = [clause for form in forms for clause in form.clauses]
        arguments = Counter(x for clause in clauses for x in clause.arguments)
        prefixes = Counter[str]()
        for argument, count in arguments.items():
            if (match := _NUMBERED.fullmatch(argument)) and (argument not in words or not match[1]):
                prefixes[match[1]] += count
        prefix = max(prefixes, key=prefixes.__getitem__, default="x")
        unary = {x.predicate for x in clauses if len(x.arguments) == 1}
        marks = frozenset(x[0] for x in unary if x[1:] in unary)
        edges = [x for x in dict.fromkeys(clauses) if x.arguments[1:]]
        schema = cls(prefix, _link(forms), marks, (), (), (), False, {}, _implied(forms))

        def is_constant(argument: str) -> bool:
            return schema.number(argument) is None

        objects: dict[str, set[str]] = defaultdict(set)
        for clause in edges:
            objects[schema._split(clause)[1]].update(clause.arguments[1:])
        entities = {x for each in objects.values() if not all(map(is_constant, each)) for x in each}
        entities |= words
        attributes = frozenset(x for x, each in objects.items() if each.isdisjoint(entities))
        return dataclasses.replace(
            schema,
            relations=frozenset(objects) - attributes,
            attributes=attributes,
            nouns=frozenset(joined(x[x[0] in marks :]) for x in unary).union(before_brackets),
            has_constants=any(map(is_constant, arguments)),
            styles=schema._styles(forms),
        )

    def number(self, argument: str) -> int | None:
        """Returns the number of a variable, or None for a constant."""
        digits = argument[len(self.prefix) :]
        is_number = digits.isdecimal() and len(digits) <= _MAX_DIGITS
        return int(digits) if is_number and argument.startswith(self.prefix) else None

    def _split(self, clause: Clause) -> tuple[str, str]:
        """Returns the label that an edge's predicate gives its first argument, and its relation."""
        if self.link and clause.predicate[1:2] == (self.link,):
            return clause.predicate[0], joined(clause.predicate[2:])
        return "", joined(clause.predicate)

    def _styles(self, forms: Sequence[Form]) -> dict[str, str]:
        """Returns the commonest style of a label for each key that `styles` describes."""
        seen: dict[str, list[str]] = defaultdict(list)
        for form in forms:
            relations = defaultdict(list)
            for clause in form.clauses:
                if clause.arguments[1:] and self.number(clause.arguments[0]) is not None:
                    relations[clause.arguments[0]].append(self._split(clause)[1])
            for predicate, arguments, separator in form.clauses:
                if len(arguments) == 1:
                    own = relations.pop(arguments[0], [""])
                    for key in predicate[:1] if predicate[0] in self.marks else own:
                        seen[key] += [separator] * bool(separator)
            for key in itertools.chain(*relations.values()) if self.link else ():
                seen[key].append(_NO_CLAUSE)
        return {key: _commonest(styles, "") for key, styles in sorted(seen.items())}

    def to_tree(self, form: Form, command: Words) -> Tree | None:
        """Returns a form's graph as a tree, or None if a tree view cannot express it."""
        if not all(x.arguments or self._may_be_implied(x.predicate) for x in form.clauses):
            return None
        nodes, edges = self._graph(form, command)
        reached = {x for each in edges.values() for _, arguments in each for x in arguments}
        selected = dict.fromkeys(x for x in unjoined(form.frame) if self.number(x) is not None)
        roots = [nodes[x] for x in selected if x in nodes]
        roots = roots or [node for node in nodes.values() if node not in reached]
        owners = _owners(roots, edges)
        for node in sorted(nodes.values(), key=lambda x: self.number(x.name) or 0):
            if node not in owners:  # It lies on a cycle, as the noun of a relative clause does.
                roots.append(node)
                owners = _owners(roots, edges)
        top = roots[0]
        if roots[1:]:
            top = _joint_root(roots, edges)
            edges[top].insert(0, ("", tuple(roots)))
            owners = _owners([top], edges)
            del edges[top][0]
        try:
            _grow(top, [], edges, owners)
            for root in roots if roots[1:] else ():
                _grow(root, [top], edges, owners)
        except LookupError:
            return None
        return top if trees.is_writable(top, self.relations, self.marks) else None

    def _may_be_implied(self, tokens: Words) -> bool:
        """Returns whether an unparsed clause has the shape of one that a relation implies."""
        return any(
            len(shape) == len(tokens)
            and all(x in (HOLE, y) for x, y in zip(shape, tokens, strict=True))
            for shape in self.implied.values()
        )

    def _graph(self, form: Form, command: Words) -> tuple[dict[str, Tree], dict[Tree, list[_Edge]]]:
        """Returns the nodes, with their labels, that are variables or have edges, and the edges."""
        nodes: dict[str, Tree] = {}
        leaves: dict[str, Tree] = {}
        edges: dict[Tree, list[_Edge]] = defaultdict(list)
        uses = Counter(x for clause in form.clauses for x in clause.arguments[1:])

        def node(name: str, is_first: bool = False) -> Tree:
            if self.number(name) is not None:
                return nodes.setdefault(name, Tree([], name))
            new = Tree([Label((name,))], name)
            if is_first:
                return nodes.setdefault(name, new)
            # A constant is one shared node if the command mentions it less often than it is used.
            return leaves.setdefault(name, new) if 0 < command.count(name) < uses[name] else new

        for clause in (x for x in form.clauses if x.arguments):
            head, (label, relation) = node(clause.arguments[0], True), self._split(clause)
            if len(clause.arguments) == 1:
                marked = clause.predicate[0] in self.marks
                tokens = *clause.predicate[:marked], joined(clause.predicate[marked:])
                head.items = [*(x for x in head.labels if x.tokens != tokens[-1:]), Label(tokens)]
                continue
            if label and all(x.tokens[-1] != label for x in head.labels):
                head.items.append(Label((label,)))
            if relation in self.attributes:
                head.items.append(Label((f"{relation}={clause.arguments[1]}",)))
            else:
                edges[head].append((relation, tuple(map(node, clause.arguments[1:]))))
        return nodes, edges

    def constant(self, tree: Tree) -> Label | None:
        """Returns the label that names this node, if the node is a constant."""
        if not self.has_constants or self._style(tree) == _NO_CLAUSE:
            return None
        plain = (x for x in tree.labels if len(x.tokens) == 1 and not self._attribute(x))
        return next((x for x in plain if x.tokens[0] not in self.nouns), None)

    def _attribute(self, label: Label) -> tuple[str, str] | None:
        """Returns the relation and the constant of a label such as `colour=brown`."""
        relation, _, value = label.tokens[0].partition("=")
        return (relation, value) if value and relation in self.attributes else None

    def _style(self, tree: Tree) -> str:
        """Returns the style of this node's labels, unless their own marks say otherwise."""
        keys = *(x.tokens[0] for branch in tree.branches for x in branch.relations), ""
        return next((self.styles[key] for key in keys if key in self.styles), "")

    def to_clauses(self, tree: Tree, ancestors: Sequence[Tree] = ()) -> Iterator[Clause]:
        """Yields the clauses of a tree whose nodes have their names, in the order of its items."""
        path, constant, unmarked = [*ancestors, tree], self.constant(tree), self._style(tree)
        heads = [head.name for head in members(tree)]
        plain = [x for x in tree.labels if not self._attribute(x)]
        named_after = (plain[-1].tokens[-1], self.link) if plain and self.link else ()

        def edges(relation: str, arguments: Sequence[str]) -> Iterator[Clause]:
            for head in heads:
                yield Clause((*named_after, *unjoined(relation)), (head, *arguments))

        def names(listed: list[Tree]) -> list[str]:
            referents = dict.fromkeys(trees.referent(child, path) for child in listed)
            return [member.name for node in referents if node for member in members(node)]

        for item in tree.items:
            if isinstance(item, Branch):
                relations = [label.tokens[0] for label in item.relations]
                ends = map(names, item.arguments if relations else ())
                for relation, *arguments in itertools.product(relations, *ends):
                    yield from edges(relation, arguments)
                for child in itertools.chain(*item.arguments):
                    if trees.referent(child, path) is child:
                        yield from self.to_clauses(child, path)
            elif attribute := self._attribute(item):
                yield from edges(attribute[0], attribute[1:])
            elif item is not constant:
                marked = (self.styles[mark] for mark in item.tokens[:-1] if mark in self.styles)
                if (style := next(marked, unmarked)) != _NO_CLAUSE:
                    predicate = tuple(x for token in item.tokens for x in unjoined(token))
                    yield from (Clause(predicate, (head,), style) for head in heads)

    def with_implied(self, clauses: Iterable[Clause]) -> list[Clause]:
        """Returns the clauses without repeats, followed by the clauses that they imply."""
        unique = list(dict.fromkeys(clauses))
        implied = ((self.implied.get(joined(x.predicate)), x.arguments) for x in unique)
        return unique + [Clause(tuple(x), arguments) for x, arguments in implied if x]


def members(tree: Tree) -> list[Tree]:
    """Returns the nodes that a node stands for: those that it lists, or else itself."""
    listed = [x for branch in tree.branches if not branch.relations for x in branch.arguments[0]]
    return [member for each in listed for member in members(each)] or [tree]


def _link(forms: Sequence[Form]) -> str:
    """Returns the token after the label in the names of relations, if most begin with a label.

    A relation begins with a label if its first token is the same in all clauses about its node.
    """
    links = []
    for form in forms:
        names = defaultdict(set)
        for predicate, arguments, _ in form.clauses:
            names[arguments[:1]].add(predicate[0 if arguments[1:] else -1])
        links += [
            predicate[1] if predicate[2:] and len(names[arguments[:1]]) == 1 else ""
            for predicate, arguments, _ in form.clauses
            if arguments[1:]
        ]
    return _commonest(links, "")


def _implied(forms: Sequence[Form]) -> dict[str, Words]:
    """Finds the relations whose arguments nearly always also appear in one unparsed clause."""
    uses, together = Counter[str](), Counter[tuple[str, Words]]()
    for form in forms:
        others = {x.predicate for x in form.clauses if not x.arguments}
        for predicate, arguments, _ in form.clauses:
            uses[joined(predicate)] += 1
            for other in others if arguments else ():
                if tuple(x for x in other if x in arguments) == arguments:
                    holes = tuple(HOLE if x in arguments else x for x in other)
                    together[joined(predicate), holes] += 1
    return {
        x: holes
        for (x, holes), count in sorted(together.items())
        if count > _MIN_IMPLIED_SHARE * uses[x]
    }


def _owners(roots: Sequence[Tree], edges: Mapping[Tree, list[_Edge]]) -> dict[Tree, Tree | None]:
    """Gives each node that the roots reach the parent that is nearest to a root."""
    owners: dict[Tree, Tree | None] = dict.fromkeys(roots)
    for parent in (queue := list(roots)):
        for child in (x for _, arguments in edges.get(parent, ()) for x in arguments):
            if child not in owners:
                owners[child] = parent
                queue.append(child)
    return owners


def _joint_root(roots: Sequence[Tree], edges: dict[Tree, list[_Edge]]) -> Tree:
    """Returns a node that lists the roots, and moves to it the edges and labels that all have."""
    top = Tree([Branch([], [list(roots)])])
    edges[top] = [edge for edge in edges[roots[0]] if all(edge in edges[x] for x in roots)]
    has_other_edges = any(len(edges[root]) > len(edges[top]) for root in roots)
    labels = [{label.tokens for label in root.labels} for root in roots]
    shared = set.intersection(*labels) if edges[top] or not has_other_edges else set()
    top.items += [Label(tokens) for tokens in sorted(shared)]
    for root in roots:
        edges[root] = [edge for edge in edges[root] if edge not in edges[top]]
        root.items = [label for label in root.labels if label.tokens not in shared]
    return top


def _grow(
    node: Tree,
    ancestors: list[Tree],
    edges: Mapping[Tree, list[_Edge]],
    owners: Mapping[Tree, Tree | None],
) -> None:
    """Adds a node's edges to it as branches, and does the same for the nodes that it owns.

    Raises:
        LookupError: The tree is too deep, or it has a shared node that no reference can reach.
    """
    path = [*ancestors, node]
    if len(path) >= trees.MAX_DEPTH:
        raise LookupError
    relations: dict[tuple[Tree, ...], list[str]] = defaultdict(list)
    for relation, arguments in edges.get(node, ()):
        relations[arguments].append(relation)

    def written(child: Tree) -> Tree:
        if owners[child] is node:
            if child.branches:  # Two edges of this node share it, and a copy would be another node.
                raise LookupError
            _grow(child, path, edges, owners)
            return child
        for levels, ancestor in enumerate(reversed(path)):
            if ancestor is child:
                return trees.reference(levels)
            for relation, arguments in edges.get(ancestor, ()) if levels else ():
                if arguments[0] is child:
                    return trees.reference(levels, relation)
        if child.name == child.labels[0].tokens[0] and not edges.get(child):
            return Tree([Label((child.name,))], child.name)  # A constant can simply be repeated.
        raise LookupError

    branches: dict[Hashable, Branch] = {}
    for arguments, names in relations.items():
        # Nodes that have the same relations share a branch.
        key = (*sorted(names), arguments if arguments[1:] else None)
        new = Branch([Label((name,)) for name in names], [[] for _ in arguments])
        for listed, child in zip(branches.setdefault(key, new).arguments, arguments, strict=True):
            listed.append(written(child))
    node.items += branches.values()
