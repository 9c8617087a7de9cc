"""The pass `phrases` of induction, which cuts long rules into short ones that they share.

It starts from one rule for each shape of training pair. In each round it estimates how many symbols
each part would save if it were cut out of every rule that has it, and then cuts each rule at its
best part. It ends when no cut makes the rules shorter. Reliable parts with few words are tried
first, so that a word which merely tends to stand beside a phrase does not become part of its rule.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from compjax import host_progress
from compjax.meta.learners.grammar import cuts
from compjax.meta.learners.grammar.cuts import Bracket, Cut
from compjax.meta.learners.grammar.rules import PHRASE, SENTENCE, Node, Phrase, Rule

_SAMPLE = 2_000  # A round estimates the savings from at most this many rules.
_RELIABLE = 0.8  # The first stages cut only the parts that are more reliable than this.

_Replacement = tuple[Rule, Rule, list[int]]  # a frame, a part, and the first slot of each cut


def split_rules(roots: Sequence[Node], brackets: Sequence[Bracket]) -> None:
    """Rewrites derivations in place with shorter rules, so that they derive the same pairs."""
    uses = Counter(root.rule for root in roots)
    first_tokens = Counter(root.rule.phrase.target[0] for root in roots)
    fixed = {x for x, n in first_tokens.items() if isinstance(x, str) and n > 0.8 * len(roots)}
    replaced: dict[Rule, _Replacement] = {}
    # A stage has the most words around a part's only slot, and whether parts must be reliable.
    stages = [*((words, True) for words in range(1, cuts.MAX_WORDS + 1)), (cuts.MAX_WORDS, False)]
    while stages:
        words, is_strict = stages[0]
        host_progress.report(f"inducing a grammar, cutting {len(uses):,} rules")
        rules = list(uses)
        sampled = {
            x: list(_cuts(x, brackets, fixed, words)) for x in rules[:: 1 + len(rules) // _SAMPLE]
        }
        merits, before = _merits(sampled, uses, is_strict), len(replaced)
        for rule in rules:
            found = sampled[rule] if rule in sampled else _cuts(rule, brackets, fixed, words)
            smaller = [x for x in found if x.part in merits and Rule(PHRASE, x.part) != rule]
            if smaller:
                best = max(smaller, key=lambda cut: merits[cut.part]).part
                made = _disjoint([cut for cut in smaller if cut.part == best])
                frame = Rule(rule.category, cuts.frame(rule.phrase, made))
                replaced[rule] = frame, Rule(PHRASE, best), [cut.slot for cut in made]
        if len(replaced) == before:
            del stages[0]
        pending, uses = list(uses.items()), Counter()
        for rule, count in pending:
            if rule in replaced:
                frame, part, slots = replaced[rule]
                pending += [(frame, count), (part, count * len(slots))]
            else:
                uses[rule] += count
    for root in roots:
        for node in root.walk():
            while node.rule in replaced:
                node.rule, part, slots = replaced[node.rule]
                for slot in slots:
                    inner = slice(slot, slot + len(part.phrase.slots))
                    node.children[inner] = [Node(part, node.children[inner])]


def _cuts(rule: Rule, brackets: Sequence[Bracket], fixed: set[str], words: int) -> Iterator[Cut]:
    """Yields a rule's cuts, except those that would leave a phrase that is only a slot.

    A token in `fixed` begins nearly all targets, and so stays in the rule for the whole command.
    """
    for cut in cuts.cuts(rule.phrase, brackets, words):
        if rule.category == SENTENCE:
            if cut.places[0] or cut.part.target[0] not in fixed:
                yield cut
        elif cut.part.command != rule.phrase.command or cut.part == rule.phrase:
            yield cut


def _merits(
    sampled: Mapping[Rule, list[Cut]], uses: Counter[Rule], is_strict: bool
) -> dict[Phrase, float]:
    """Scores the parts that would shorten the grammar. The best should be cut first.

    A part's merit is the number of symbols that it saves, times its *reliability*: the share of the
    places with its command at which it can be cut. So `[1] after [2]` waits until the phrases on
    both sides have been cut. A part that begins or ends with a word must be reliable at most
    places, or else that word is not the cause of its target. With `is_strict`, every part must be
    highly reliable.
    """
    savings, valid = defaultdict[Phrase, float](float), Counter[Phrase]()
    for rule, found in sampled.items():
        valid.update({x: n * uses[rule] for x, n in Counter(cut.part for cut in found).items()})
        for part, cut in {cut.part: cut for cut in found}.items():
            frame = Rule(rule.category, cuts.frame(rule.phrase, [cut]))
            if rule != Rule(PHRASE, part):
                # The rule pays for its share of the frame, so a rare frame is no bargain.
                share = uses[rule] / (uses[rule] + uses[frame])
                savings[part] += rule.phrase.size - share * frame.phrase.size
    wanted = {part.command for part in savings}
    lengths, places = {len(command) for command in wanted}, Counter[tuple]()
    for rule in sampled:
        command = rule.phrase.command
        for length in lengths:
            for start in range(len(command) - length + 1):
                if (window := command[start : start + length]) in wanted:
                    places[window] += uses[rule]
    merits = {}
    for part, saving in savings.items():
        saving -= (Rule(PHRASE, part) not in uses) * part.size
        reliability = valid[part] / places[part.command]
        has_outer_word = not (part.command[0] == part.command[-1] == PHRASE)
        if saving > 0 and reliability > (_RELIABLE if is_strict else 0.5 * has_outer_word):
            merits[part] = saving * reliability
    return merits


def _disjoint(found: Sequence[Cut]) -> list[Cut]:
    """Returns cuts of one part that do not overlap, from right to left."""
    kept: list[Cut] = []
    taken: set[int] = set()
    for cut in sorted(found, key=lambda cut: -cut.start):
        tokens = {place + x for place in cut.places for x in range(len(cut.part.target))}
        if (not kept or cut.start + len(cut.part.command) <= kept[-1].start) and not tokens & taken:
            kept.append(cut)
            taken |= tokens
    return kept
