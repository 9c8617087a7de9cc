"""Small invented languages. Each draws a command and its target, as text, of a given depth."""

import random


def draw(language, count, depths, seed=0):
    rng = random.Random(seed)
    lines = (language(rng, rng.choice(depths)) for _ in range(count))
    return [tuple(tuple(side.split()) for side in line) for line in lines]


def _word(rng, kind, count):
    word = f"{kind}{rng.randrange(count)}"
    return word, word.upper()


def postfix(rng, depth):
    """Every word has a token, so only categories tell one operator's arity from another's."""
    if depth == 0:
        return _word(rng, "n", 8)
    arity = rng.choice([1, 2])
    word, token = _word(rng, "fg"[arity - 1], 2)
    parts = [postfix(rng, depth - 1), postfix(rng, rng.randrange(depth))][:arity]
    words, tokens = zip(*rng.sample(parts, arity), strict=True)
    return " ".join([word, *words]), " ".join([*tokens, token])


def kinship(rng, depth):
    """`the r of p 's r` has two bracketings, and the possessive binds closer."""
    command, target = _word(rng, "p", 6)
    for form in sorted(rng.choices(["the {1} of {0}", "{0} 's {1}"], k=depth), reverse=True):
        word, token = _word(rng, "r", 4)
        command, target = form.format(command, word), f"{token} {target}"
    return f"meet {command}", f"MEET {target}"


def head_final(rng, depth):
    """No noun stands without its determiner, so no single word ever replaces a noun phrase."""

    def noun_phrase(depth):
        words, tokens = zip(_word(rng, "d", 2), _word(rng, "n", 30), strict=True)
        if depth == 0:
            return " ".join(words), " ".join(tokens)
        (word, token), inner = _word(rng, "p", 3), noun_phrase(depth - 1)
        return " ".join([*words, word, inner[0]]), " ".join([inner[1], token, *tokens])

    subject, verb, thing = noun_phrase(0), _word(rng, "v", 5), noun_phrase(depth)
    return f"{subject[0]} {verb[0]} {thing[0]}", f"{subject[1]} {thing[1]} {verb[1]}"


def infix(rng, depth):
    """The operators `m` bind closer than `a`, and those lean left."""

    def chain(kind, operand, length):
        command, target = operand()
        for _ in range(length):
            (word, token), right = _word(rng, kind, 2), operand()
            command, target = f"{command} {word} {right[0]}", f"{token} {target} {right[1]}"
        return command, target

    return chain("a", lambda: chain("m", lambda: _word(rng, "n", 12), rng.randrange(2)), depth)


def unaccusative(rng, depth):
    """A verb's class, which no word shows, says whether its subject acts."""
    (noun, thing), (verb, event) = _word(rng, "n", 10), _word(rng, "v", 8)
    if depth:
        other = _word(rng, "n", 10)
        return f"{noun} {verb} {other[0]}", f"{event} agent {thing} theme {other[1]}"
    return f"{noun} {verb}", f"{event} {'agent' if verb < 'v4' else 'theme'} {thing}"


def wordy(rng, depth):
    """Nested calls, among so many idle words that few commands share a template."""
    command, target = _word(rng, "n", 6)
    for _ in range(depth):
        word, token = _word(rng, "f", 4)
        command, target = f"{word} {_word(rng, 'idle', 150)[0]} {command}", f"{token} ( {target} )"
    return f"{_word(rng, 'idle', 150)[0]} {command}", f"ANSWER ( {target} )"


NOUNS = ["owl", "newt", "crab", "moth", "yak", "eel", "wren", "vole"]
VERBS = ["tickles", "follows", "greets", "paints", "wakes"]


def scene(rng, variable, nouns=None):
    """Draws a sentence such as `some owl greets some eel near some yak`, and its clauses."""
    nouns, verb = rng.sample(NOUNS, nouns or rng.choice([2, 3, 4])), rng.choice(VERBS)
    words = ["some", nouns[0], verb, "some", nouns[1]]
    clauses = [(nouns[0], 1), (verb, 2), ("doer", 2, 1), ("object", 2, 4), (nouns[1], 4)]
    for noun in nouns[2:]:
        words += ["near", "some", noun]
        clauses += [("beside", len(words) - 4, len(words) - 1), (noun, len(words) - 1)]
    spelled = (f"{name} ( {' , '.join(map(variable, places))} )" for name, *places in clauses)
    return " ".join(words), " & ".join(spelled)


def positional(rng, nouns=None):
    return scene(rng, lambda place: f"v # {place}", nouns)
