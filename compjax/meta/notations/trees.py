"""Turns a graph into a tree, and a tree into the tokens of a tree view, and back.

A *graph* has nodes, which are variables or constants. Each node has labels, and edges to other
nodes. In the *tree view*, a node is written as a list of items, in any order:

```
owl                         a label
theme ( NODE )              an edge
{ feeds washes } ( A ; B )  several edges: each of the relations goes to each of the nodes
gave ( A , B )              an edge of a relation with three arguments
{ A ; B }                   several nodes, to each of which the node's other items apply
↑1                          the parent of the node that has this edge
↑1:agent                    the `agent` of that parent
```

So `Ann hopes to sing` becomes `agent ( Ann ) hope goal ( agent ( ↑1:agent ) sing )`.
"""

import dataclasses
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from compjax.datasets.text.pairs import Words

UP = "↑"
"""The first character of a reference to another node."""
_REFERENCE = re.compile(UP + r"(\d{1,3})(?::(.+))?")
_PUNCTUATION = frozenset("(){};,")
MAX_DEPTH = 100
"""A tree may be nested this deep."""


@dataclasses.dataclass(eq=False)
class Label:
    """A label of a node, with the position of the word that it stands for, if that is known."""

    tokens: Words
    position: float | None = None


@dataclasses.dataclass(eq=False)
class Branch:
    """Some relations, and for each further argument of theirs a list of nodes.

    A branch without relations lists nodes that share the other items of its own node.
    """

    relations: list[Label]
    arguments: list[list["Tree"]]


@dataclasses.dataclass(eq=False)
class Tree:
    """A node of a tree view. `name` is its variable or constant in the logical form."""

    items: list[Label | Branch] = dataclasses.field(default_factory=list)
    name: str = ""

    @property
    def labels(self) -> list[Label]:
        return [item for item in self.items if isinstance(item, Label)]

    @property
    def branches(self) -> list[Branch]:
        return [item for item in self.items if isinstance(item, Branch)]

    def child(self, relation: str) -> "Tree | None":
        """Returns the first node that an edge with this relation leads to."""
        named = (x for x in self.branches if (relation,) in (y.tokens for y in x.relations))
        return next((branch.arguments[0][0] for branch in named), None)


Part = Tree | Branch | Label


def reference(levels: int, relation: str = "") -> Tree:
    """Returns a node that stands for an ancestor, or for a child of that ancestor."""
    return Tree([Label((f"{UP}{levels}{':' * bool(relation)}{relation}",))])


def referent(tree: Tree, ancestors: Sequence[Tree]) -> Tree | None:
    """Returns the node that `tree` stands for, which is itself unless it is a reference."""
    if len(tree.items) != 1 or not isinstance(label := tree.items[0], Label):
        return tree
    if not (match := _REFERENCE.fullmatch(label.tokens[0])):
        return tree
    if (depth := len(ancestors) - 1 - int(match[1])) < 0:
        return None
    if not match[2]:
        return ancestors[depth]
    child = ancestors[depth].child(match[2])
    return None if child is None or not int(match[1]) else referent(child, ancestors[: depth + 1])


def flattened(tree: Tree) -> list[Label | str]:
    """Returns the labels and the punctuation of a tree view, from left to right."""
    parts: list[Label | str] = []
    for item in tree.items:
        if isinstance(item, Label):
            parts.append(item)
            continue
        opening, closing = "()" if item.relations else "{}"
        parts += ["{", *item.relations, "}"] if item.relations[1:] else item.relations
        for number, trees in enumerate(item.arguments):
            for index, child in enumerate(trees):
                parts.append(";" if index else "," if number else opening)
                parts += flattened(child)
        parts.append(closing)
    return parts


def to_tokens(parts: Iterable[Label | str]) -> Words:
    """Returns the tokens of a flattened tree view."""
    return tuple(y for x in parts for y in (x.tokens if isinstance(x, Label) else [x]))


def is_writable(tree: Tree, relations: Container[str], marks: Container[str]) -> bool:
    """Returns whether `from_tokens` would recognize each label and each relation as such."""
    for item in tree.items:
        if isinstance(item, Label):
            token = item.tokens[-1]
            if not token or token in _PUNCTUATION or token in relations or token in marks:
                return False
            continue
        names = (label.tokens[0] for label in item.relations)
        if any(name in _PUNCTUATION or name not in relations for name in names):
            return False
        if not all(is_writable(x, relations, marks) for each in item.arguments for x in each):
            return False
    return True


def from_tokens(tokens: Words, relations: Container[str], marks: Container[str]) -> Tree:
    """Reads a tree view. A model may have written it, so any tokens give some tree.

    A token in `marks` belongs to the label after it, as `*` does in `* owl`.
    """
    path, branches, waiting = [Tree()], list[Branch](), list[str]()
    for token in tokens:
        if token in ("(", "{") and len(path) < MAX_DEPTH:
            named = [Label((x,)) for x in waiting if x in relations and token == "("]
            branches.append(Branch(named, [[Tree()]]))
            path[-1].items.append(branches[-1])
            path.append(branches[-1].arguments[0][0])
            waiting = [x for x in waiting if x not in relations or not named]
        elif token in (";", ",") and branches:
            branches[-1].arguments += [[]] * (token == ",")
            path[-1] = Tree()
            branches[-1].arguments[-1].append(path[-1])
        elif token in (")", "}") and branches:
            closed, branch = path.pop(), branches.pop()
            if not (branch.relations or closed.items):  # These braces held a list of relations.
                path[-1].items.remove(branch)
        elif token in relations or token in marks:
            waiting.append(token)
        elif token not in _PUNCTUATION:
            path[-1].items.append(Label((*(x for x in waiting if x in marks), token)))
            waiting = [x for x in waiting if x not in marks]
    return path[0]


def sort_by_position(part: Part) -> float | None:
    """Puts every list in the order of its words, and returns the position of the part's first word.

    Whatever stands for no word comes first.
    """
    if isinstance(part, Label):
        return part.position
    lists: list[list] = (
        [part.items] if isinstance(part, Tree) else [part.relations, *part.arguments]
    )
    found = []
    for parts in lists:
        positions = {x: first for x in parts if (first := sort_by_position(x)) is not None}
        if len(parts) > 1:
            parts[:] = sorted(parts, key=(dict.fromkeys(parts, -1.0) | positions).__getitem__)
        found += list(positions.values())
    return min(found, default=None)


def nodes(tree: Tree, order: Callable[[list[Label], Tree], tuple] | None = None) -> Iterator[Tree]:
    """Yields a tree's nodes in preorder. Siblings are sorted by `order(relations, sibling)`."""
    yield tree
    children = [(x.relations, y) for x in tree.branches for trees in x.arguments for y in trees]
    for _, child in sorted(children, key=lambda x: order(*x)) if order else children:
        yield from nodes(child, order)
