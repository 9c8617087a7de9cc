"""Word alignment, which finds the target tokens that each word of a command produces.

The notations use it to put a target in the order of its command, and the grammar learner starts
from it. `Aligner.fit` estimates from all training pairs which tokens each word may produce, much as
IBM Model 1 does (Brown et al. 1993). `Aligner.links` then links the words of one pair to positions
in its target.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse

from compjax.datasets.text.pairs import Pair, Words

BRACKETS = [("(", ")"), ("[", "]"), ("{", "}"), ("⟨", "⟩")]
"""The usual brackets. They show the structure of a target, and are aligned with no word."""
_EM_ROUNDS = 20  # The rates of `_responsibilities` get this many rounds of estimation.
_MAX_COOCCURRENCES = 3_000_000  # If words and tokens co-occur more often, pairs are subsampled.
_COUNTED_VIEWS = 4_000  # The co-occurrences in all views are estimated from about this many.
_MIN_SAMPLED_USES = 5  # A word that a subsample would show less often keeps all its pairs.
_MIN_CONFIDENCE = 0.3  # An entry of the lexicon needs more confidence than this.
_MIN_ASSOCIATION = _MIN_CONFIDENCE / 3  # A word and a token need this in one direction to count.
_SURE = 0.9  # An event with a higher probability than this counts as certain.
_FEW_LINES = 3  # So few lines cannot show that a word causes a token which is common without it.
_MANY_LINES = 30  # With fewer lines, a word may accompany a common token by chance.


class Link(NamedTuple):
    """Some adjacent words of a command, and the tokens that they produce in its target."""

    start: int  # the position of the first word
    stop: int  # the position after the last word
    tokens: Words
    places: tuple[int, ...]  # the position of each occurrence of the tokens in the target


@dataclasses.dataclass(frozen=True)
class Aligner:
    """A lexicon of the tokens that each word may produce.

    Attributes:
        lexicon: For each word, the sequences of tokens that it may produce, with a confidence.
        repeated: The tokens that one word may produce several times, as in `hop twice`.
        companions: Pairs of a token and a word that helps another word to produce that token. In
            `bus driver`, for example, `bus` may produce no token of its own.
    """

    lexicon: Mapping[str, Mapping[Words, float]]
    repeated: frozenset[str] = frozenset()
    companions: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def fit(
        cls, pairs: Sequence[Pair], read: Callable[[Words, Words], Words] | None = None
    ) -> Self:
        """Finds the tokens that each word produces.

        A word and a token belong together if each explains the presence of the other, and their
        confidence is the geometric mean of those two probabilities. A token that is usually a copy
        of a word belongs to that word.

        Args:
            pairs: The training pairs.
            read: A function from a command and its target to a view, which is aligned in place of
                the target. On a large training set, it is called only for a sample of the pairs.
        """
        pairs = _sample(pairs, read)
        brackets = set(itertools.chain(*BRACKETS))
        associations = [x for x in _associations(pairs) if x[1] not in brackets]
        targets_of, sure = defaultdict(list), defaultdict(set)
        for command, target in pairs:
            for word in set(command):
                targets_of[word].append(target)
        token_lines = Counter(token for _, target in pairs for token in set(target))
        for word, token, forward, backward in associations:
            lines = len(targets_of[word])
            is_shown = backward > _SURE or lines > _FEW_LINES or token_lines[token] <= lines
            if forward > _SURE and is_shown:
                sure[word].add(token)
        copies = _copies(pairs)
        lexicon: dict[str, dict[Words, float]] = defaultdict(dict)
        for word, token, forward, backward in associations:
            is_copy = word == token and (token in copies or forward > _SURE)
            confidence = 1 + forward if is_copy else (forward * backward) ** 0.5
            if confidence > _MIN_CONFIDENCE:
                tokens = _extended((token,), sure[word] - copies, targets_of[word])
                lexicon[word][tokens] = max(confidence, lexicon[word].get(tokens, 0))
        lexicon = _without_bystanders(lexicon, pairs)

        def goes_with(word: str, token: str) -> bool:
            """Says whether the word has many lines, or else doubles the frequency of the token."""
            if len(targets := targets_of[word]) >= _MANY_LINES:
                return True
            share = sum(token in target for target in targets) / len(targets)
            return share >= 2 * token_lines[token] / len(pairs)

        companions = {  # The token is the reason for most of the word's occurrences beside it.
            (token, word)
            for word, token, _, backward in associations
            if backward > 0.5 and word in lexicon and goes_with(word, token)
        }
        return cls(dict(lexicon), _explained_tokens(pairs, lexicon), frozenset(companions))

    def links(self, pair: Pair) -> list[Link]:
        """Returns the links of a pair, from left to right. No word or token is in two links."""
        command = pair[0]
        links = self._assign(pair, self._claims(pair))
        linked = {link.start for link in links}

        def grown(edge: int, step: int, tokens: Words) -> int:
            while 0 <= (beside := edge + step) < len(command) and beside not in linked:
                if (tokens[0], command[beside]) not in self.companions:
                    break
                linked.add(edge := beside)
            return edge

        return [
            link._replace(
                start=grown(link.start, -1, link.tokens), stop=grown(link.start, 1, link.tokens) + 1
            )
            for link in sorted(links)
        ]

    def _claims(self, pair: Pair) -> list[tuple[list[int], Words, list[int]]]:
        """Lists sequences of tokens, with the words that claim them and the places that have them.

        The most confident entries of the lexicon come first. A word makes a claim only if the
        tokens occur more often than the words that have already claimed them.
        """
        command, target = pair
        free = defaultdict(list)
        for position, word in enumerate(command):
            free[word].append(position)
        present = set(target)
        entries = [
            (confidence, word, tokens)
            for word in free
            for tokens, confidence in self.lexicon.get(word, {}).items()
            if tokens[0] in present
        ]
        claims: dict[Words, tuple[list[int], Words, list[int]]] = {}
        unspent = {word: len(positions) for word, positions in free.items()}
        wanted: Counter[Words] = Counter()
        taken: set[int] = set()
        for _, word, tokens in sorted(entries, key=lambda entry: -entry[0]):
            if not unspent[word]:
                continue
            if tokens not in claims:
                spans = [range(x, x + len(tokens)) for x in _places(tokens, target)]
                spans = [span for span in spans if taken.isdisjoint(span)]
                taken.update(itertools.chain(*spans))
                claims[tokens] = [], tokens, [span.start for span in spans]
            words, _, places = claims[tokens]
            if spent := min(unspent[word], len(places) - wanted[tokens]):
                words += free[word]
                unspent[word] -= spent
                wanted[tokens] += spent
        return [claim for claim in claims.values() if claim[0]]

    def _assign(self, pair: Pair, claims: list[tuple[list[int], Words, list[int]]]) -> list[Link]:
        """Decides which word produced which occurrence, where a claim leaves a choice.

        The choice keeps neighbours in the command close together in the target. Giving a place to a
        word costs the distance to the nearest settled link, summed over both sides. Words and
        places are matched one to one at the least cost. If the tokens may be repeated, a place that
        is left over goes to its cheapest word.
        """
        links, unsettled = [], []
        for words, tokens, places in claims:
            if len(words) == 1 and (len(places) == 1 or tokens[0] in self.repeated):
                links.append(Link(words[0], words[0] + 1, tokens, tuple(places)))
            else:
                unsettled.append((words, tokens, places))
        for words, tokens, places in unsettled:
            if not (words := sorted(set(words) - {link.start for link in links})):
                continue
            rows, columns = np.array(words)[:, None], np.array(places)
            cost = (rows / len(pair[0]) - columns / len(pair[1])) ** 2  # This only breaks ties.
            if links:
                settled = np.array([(x.start, place) for x in links for place in x.places]).T
                apart = abs(rows[..., None] - settled[0]) + abs(columns[:, None] - settled[1])
                cost += apart.min(axis=-1)
            owners = cost.argmin(axis=0) if tokens[0] in self.repeated else np.full(len(places), -1)
            matched_words, matched_places = optimize.linear_sum_assignment(cost)
            owners[matched_places] = matched_words
            links += [
                Link(words[x], words[x] + 1, tokens, tuple(columns[owners == x].tolist()))
                for x in matched_words
            ]
        return links


def _sample(pairs: Sequence[Pair], read: Callable[[Words, Words], Words] | None) -> list[Pair]:
    """Returns evenly spaced pairs, few enough to fit, and all pairs with a word rare among them."""

    def viewed(lines: Sequence[Pair]) -> list[Pair]:
        return [(x, read(x, y)) for x, y in lines] if read else list(lines)

    counted = viewed(pairs[:: max(1, len(pairs) // _COUNTED_VIEWS)] if read else pairs)
    cooccurrences = sum(len(set(command)) * len(set(target)) for command, target in counted)
    stride = max(1, -(-cooccurrences * len(pairs) // (len(counted) * _MAX_COOCCURRENCES)))
    if stride == 1 and len(counted) == len(pairs):
        return counted
    counts = Counter(word for command, _ in pairs for word in command)
    rare = {word for word, count in counts.items() if count < _MIN_SAMPLED_USES * stride}
    return viewed([x for n, x in enumerate(pairs) if n % stride == 0 or not rare.isdisjoint(x[0])])


def _copies(pairs: Sequence[Pair]) -> set[str]:
    """Returns the tokens that are usually in the command too, beyond what chance would give.

    The share of a token's lines that have it as a word must be nearer to one than to the (smoothed)
    share of the other lines that do.
    """
    as_word, as_token, as_both = Counter[str](), Counter[str](), Counter[str]()
    for command, target in pairs:
        as_word.update(set(command))
        as_token.update(set(target))
        as_both.update(set(command) & set(target))
    return {
        token
        for token, both in as_both.items()
        if 2 * both / as_token[token]
        > 1 + (as_word[token] - both + 0.5) / (len(pairs) - as_token[token] + 1)
    }


def _without_bystanders(
    lexicon: Mapping[str, Mapping[Words, float]], pairs: Sequence[Pair]
) -> dict[str, dict[Words, float]]:
    """Removes a word's entry if the word nearly always comes with a far surer source of it."""
    lines_of, surest = defaultdict(set), dict[Words, tuple[float, str]]()
    for line, (command, _) in enumerate(pairs):
        for word in command:
            lines_of[word].add(line)
    for word, entries in lexicon.items():
        for tokens, confidence in entries.items():
            surest[tokens] = max(surest.get(tokens, (0, "")), (confidence, word))
    kept: dict[str, dict[Words, float]] = defaultdict(dict)
    for word, entries in lexicon.items():
        for tokens, confidence in entries.items():
            (best, other), lines = surest[tokens], lines_of[word]
            is_weak = best > 2 * confidence and len(lines) > _FEW_LINES
            if not (is_weak and len(lines & lines_of[other]) > _SURE * len(lines)):
                kept[word][tokens] = confidence
    return kept


def _explained_tokens(
    pairs: Sequence[Pair], lexicon: Mapping[str, Mapping[Words, float]]
) -> frozenset[str]:
    """Returns the tokens that almost never appear without a word that produces them."""
    produced = {word: {x[0] for x in entries} for word, entries in lexicon.items()}
    lines, explained = Counter[str](), Counter[str]()
    for command, target in pairs:
        lines.update(tokens := set(target))
        explained.update(tokens & {x for word in command for x in produced.get(word, ())})
    return frozenset(x for x, count in explained.items() if count > _SURE * lines[x])


def _associations(pairs: Sequence[Pair]) -> Iterator[tuple[str, str, float, float]]:
    """Yields `(word, token, forward, backward)` for each word and token that may belong together.

    Given a pair that has both, `forward` is the probability that the token is there because of the
    word, and `backward` is the probability that the word is there because of the token.
    """
    (words, word_of, word_lines), (tokens, token_of, token_lines) = (
        _occurrences(side) for side in zip(*pairs, strict=True)
    )
    cooccurrences = (word_lines @ token_lines.T).tocoo()
    # A cell is one entry of the table of all words by all tokens.
    cells, cell = np.unique(
        word_of[cooccurrences.row] * len(tokens) + token_of[cooccurrences.col], return_inverse=True
    )
    word, token = np.divmod(cells, len(tokens))
    forward = _responsibilities(
        cell, cooccurrences.col, token_of, np.bincount(word_of)[word], len(pairs)
    )
    backward = _responsibilities(
        cell, cooccurrences.row, word_of, np.bincount(token_of)[token], len(pairs)
    )
    for i in np.flatnonzero(np.maximum(forward, backward) > _MIN_ASSOCIATION):
        yield words[word[i]], tokens[token[i]], float(forward[i]), float(backward[i])


def _occurrences(side: Sequence[Words]) -> tuple[list[str], np.ndarray, sparse.csr_array]:
    """Lists the occurrences of words in these lines, counting a word once per line.

    Returns:
        The vocabulary, the word id of each occurrence, and a matrix of occurrences by lines that is
        true at the line of each occurrence.
    """
    ids: dict[str, int] = {}
    word_ids, lines = np.array(
        [
            (ids.setdefault(word, len(ids)), line)
            for line, words in enumerate(side)
            for word in dict.fromkeys(words)
        ]
    ).T
    rows = np.arange(len(lines))
    return list(ids), word_ids, sparse.csr_array((np.ones(len(lines), bool), (rows, lines)))


def _responsibilities(
    cell: np.ndarray, event: np.ndarray, effect_of: np.ndarray, cause_lines: np.ndarray, lines: int
) -> np.ndarray:
    """Estimates how often each cause is responsible for an effect that occurs in the same line.

    The causes are words and the effects are tokens, or the other way round. The model is additive,
    and is fitted by expectation maximization:

    ```
    rate(effect in a line) = background(effect) + sum over the line's causes of rate(cause, effect)
    ```

    Args:
        cell: For each co-occurrence, the index of its combination of a cause and an effect.
        event: For each co-occurrence, the index of its event, which is one effect in one line.
        effect_of: For each event, the id of its effect.
        cause_lines: For each cell, the number of lines that contain its cause.
        lines: The total number of lines.

    Returns:
        For each cell, the cause's share of the effect's rate, averaged over their co-occurrences.
    """
    # At the start all causes are alike, and the background explains half of each effect.
    rates, background = np.full(len(cause_lines), 0.1), np.bincount(effect_of) / lines / 2
    for _ in range(_EM_ROUNDS):
        totals = np.bincount(event, rates[cell]) + background[effect_of]
        caused = np.bincount(cell, rates[cell] / totals[event])
        rates = caused / (cause_lines + 1)  # The 1 keeps a rare cause from claiming its whole line.
        background = np.bincount(effect_of, background[effect_of] / totals) / lines
    return caused / np.bincount(cell)


def _places(tokens: Words, target: Words) -> list[int]:
    """Returns the positions at which the tokens occur in the target, without overlaps."""
    places: list[int] = []
    position = -1
    for _ in range(target.count(tokens[0])):
        position = target.index(tokens[0], position + 1)
        is_free = not places or position >= places[-1] + len(tokens)
        if is_free and target[position : position + len(tokens)] == tokens:
            places.append(position)
    return places


def _extended(tokens: Words, caused: set[str], targets: Sequence[Words]) -> Words:
    """Grows a word's tokens by each token of `caused` that always adjoins them in its targets.

    `caused` has the tokens that the word almost surely causes. This is how a word comes to produce
    several tokens in a row.
    """
    for token in sorted(caused - set(tokens)):
        containing = [target for target in targets if tokens[0] in target]
        for longer in ((*tokens, token), (token, *tokens)):
            if all(_places(longer, target) for target in containing):
                return _extended(longer, caused, containing)
    return tokens
