"""The grammar learner: induction, the inside algorithm, parsing and whole runs."""

import dataclasses
import itertools
import json
import random
import re
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import languages
import numpy as np
import pytest
from helpers import assert_close, random_like, read_json
from hypothesis import given
from hypothesis import strategies as st
from languages import draw

import compjax
from compjax import InputError, datasets, meta
from compjax.datasets.named import scan_splits
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.meta.learners.base import ANSWERERS
from compjax.meta.learners.grammar import (
    candidates,
    chart,
    estimation,
    fitting,
    plausibility,
    reparsing,
)
from compjax.meta.learners.grammar.candidates import Proposer
from compjax.meta.learners.grammar.chart import Parser
from compjax.meta.learners.grammar.diagnosis import diagnose
from compjax.meta.learners.grammar.recombination import recombine
from compjax.meta.learners.grammar.rules import SENTENCE
from compjax.meta.learners.grammar.scores import Scores
from compjax.meta.learners.grammar.weights import Weights, distributions, from_distributions

FOURTEEN = """
ka > RED;  lo > TAN;  mi > JET;  zu > SKY;  mi du > JET JET;  ka du > RED RED
mi wa lo > TAN JET TAN;  lo wa ka > RED TAN RED;  mi so lo > TAN JET;  ka so mi > JET RED
mi du so lo > TAN JET JET;  lo so ka wa mi > JET RED JET TAN;  mi so lo du > TAN TAN JET
lo wa ka so mi > JET RED TAN RED
"""
ASKED = "zu du > SKY SKY;  zu wa lo so ka du > RED RED TAN SKY TAN;  ka so lo so mi > JET TAN RED"


def as_tsv(text):
    return "".join(f"{line.strip()}\n" for line in text.strip().split(";")).replace(" > ", "\t")


def one_subcategory(grammar):
    return np.ones((len(grammar.rules), 1)), np.ones((grammar.slot_count, 1, 1))


def untrained(grammar):
    """Returns a proposer with one subcategory, whose weights need no training."""
    return Proposer(grammar, *one_subcategory(grammar), copies=False)


def trained(grammar, copies=False):
    start = distributions(grammar.init(jax.random.key(0)), grammar.table)
    return Proposer(grammar, *fitting.fit(grammar, *map(np.asarray, start)), copies)


def accuracy(proposer, lines):
    return np.mean(
        [[x.target for x in proposer.candidates(command, 1)] == [y] for command, y in lines]
    )


def test_an_ill_formed_answer_gives_way_to_a_well_formed_one():
    words = ["ka", "lo", "mi", "zu"]
    lines = [(x, x.upper()) for x in words]
    for number, (x, y) in enumerate(itertools.permutations(words, 2)):
        lines.append((f"{x} so {y}", (f"{x} {y}" if number % 3 else f"{y} {x}").upper()))
    grammar = meta.induce_grammar(lines, exceptions=False)

    def answer(check):
        proposer = Proposer(grammar, *one_subcategory(grammar), False, check)
        return " ".join(proposer.candidates(("ka", "so", "mi"), 1)[0].target)

    assert answer(None) == answer(lambda command, target: False) == "KA MI"
    assert answer(lambda command, target: target[0] == "MI") == "MI KA"


def test_many_pairs_are_reparsed_on_a_sample_first(monkeypatch):
    monkeypatch.setattr(reparsing, "_MANY_PAIRS", 300)
    monkeypatch.setattr(reparsing, "_SAMPLED_PAIRS", 200)
    train = draw(languages.kinship, 600, range(4))
    grammar = meta.induce_grammar(train)
    assert {root.pair() for root in grammar.derivations} == set(train)
    assert accuracy(trained(grammar), draw(languages.kinship, 20, range(5, 9), seed=1)) >= 0.9


@pytest.mark.parametrize("name", ["postfix", "kinship", "head_final", "infix"])
def test_recursion_holds_far_deeper_than_in_training(name):
    language = getattr(languages, name)
    train, test = draw(language, 600, range(4)), draw(language, 20, range(5, 9), seed=1)
    grammar = meta.induce_grammar(train)
    assert grammar.is_complete and not grammar.is_loose
    assert accuracy(trained(grammar), test) >= 0.9
    assert accuracy(untrained(meta.induce_grammar(train, phrases=False)), test) == 0


@pytest.mark.parametrize("frame", ["{0}", "A . {0} ( A )", "{0} A {0} B"])
@pytest.mark.parametrize("tokens", ["NEW", "NEW ONE"])
def test_a_word_seen_only_as_a_one_word_example_does_not_produce_that_template(frame, tokens):
    alone = [(f"p{n}", frame.format(f"P{n}")) for n in range(6)] + [("new", frame.format(tokens))]
    grammar = meta.induce_grammar(draw(languages.kinship, 200, range(3)) + alone)
    (found,) = untrained(grammar).candidates(("meet", "new", "'s", "r1"), 1)
    assert " ".join(found.target) == f"MEET R1 {tokens}"


def test_a_word_that_always_comes_with_another_does_not_take_its_token():
    train = [x for x in scan_splits.load("template_around_right").train if len(x[0]) < 7]
    grammar = meta.induce_grammar(train)
    (found,) = untrained(grammar).candidates(("walk", "around", "right"), 1)
    assert found.target == ("I_TURN_RIGHT", "I_WALK") * 4
    assert all(SENTENCE not in rule.phrase.slots for rule in grammar.rules)


@pytest.fixture(scope="module")
def unnested():
    lines = [x for x in scan_splits.load("length").train if len(x[0]) < 6]
    unseen = re.compile("after .* twice|opposite .* twice")
    return meta.induce_grammar([x for x in lines if not unseen.search(" ".join(x[0]))])


def test_a_rule_is_not_nested_where_training_never_nested_it(unnested):
    (found,) = trained(unnested).candidates(
        ("run", "after", "look", "opposite", "left", "twice"), 1
    )
    assert found.target[-2:] == ("I_LOOK", "I_RUN") and found.target.count("I_RUN") == 1


def test_induction_keeps_a_connective_outermost(unnested):
    nodes = [node for root in unnested.derivations for node in root.walk()]
    inner = [x for node in nodes if node.rule.phrase.command[1:] for x in node.children]
    assert not any("after" in node.rule.phrase.command for node in inner)


def test_depth_is_not_bounded_by_the_call_stack():
    grammar = meta.induce_grammar(draw(languages.postfix, 300, range(3)))
    (found,) = untrained(grammar).candidates(("f0",) * 1_200 + ("n1",), 1)
    assert found.target == ("N1",) + ("F0",) * 1_200


def test_neither_the_names_of_words_nor_the_order_of_lines_matter():
    train, test = draw(languages.kinship, 400, range(4)), draw(languages.kinship, 20, [6], seed=1)
    words = sorted({word for pair in train for side in pair for word in side})
    names = dict(zip(words, random.Random(0).sample(words, len(words)), strict=True))
    renamed = [[tuple(tuple(map(names.get, x)) for x in pair) for pair in y] for y in (train, test)]
    grammar, other = meta.induce_grammar(train), meta.induce_grammar(renamed[0])
    assert meta.induce_grammar(train[::-1] * 2) == grammar
    assert other.table.uses.tolist() == grammar.table.uses.tolist()
    assert accuracy(untrained(other), renamed[1]) == 1


def sides(letters):
    return st.lists(st.sampled_from(letters), min_size=1, max_size=6).map(tuple)


@given(st.lists(st.tuples(sides("abcd"), sides("AB()")), min_size=1, max_size=40))
def test_derivations_reproduce_any_training_pairs(pairs):
    grammar = meta.induce_grammar(pairs)
    derived = [root.pair() for root in grammar.derivations]
    corrected = {(x.command, x.target): (x.command, x.derived) for x in grammar.mistakes}
    assert derived == [corrected.get(x, x) for x in sorted(set(with_commonest_targets(pairs)))]
    assert not meta.induce_grammar(pairs, exceptions=False).mistakes
    proposer = untrained(grammar)
    for command, _ in derived[:5]:
        (best,) = proposer.candidates(command, 1)
        assert best.derivation.pair() == (command, best.target)


def test_a_chart_that_would_be_too_large_is_not_made(monkeypatch):
    train = draw(languages.postfix, 200, range(4))
    grammar, command = meta.induce_grammar(train), max((x for x, _ in train), key=len)
    assert untrained(grammar).candidates(command, 1)
    monkeypatch.setattr(chart, "_MAX_CELLS", 3)
    assert untrained(grammar).candidates(command, 1) == []


def test_the_chart_samples_each_derivation_by_its_probability():
    """The command `a x b x c` has two parses, `(a x b) x c` and `a x (b x c)`."""
    atoms = [(f"n{n}", f"N{n}") for n in range(4)]
    twos = [(f"{a} x {b}", f"X {c} {d}") for (a, c), (b, d) in itertools.permutations(atoms, 2)]
    left = [
        (f"{a} x {b}", f"X {c} {d}") for (a, c), (b, d) in zip(twos[:9], atoms * 3, strict=False)
    ]
    right = [(f"{b} x {a}", f"X {d} {c}") for (a, c), (b, d) in zip(twos[9:], atoms, strict=False)]
    grammar = meta.induce_grammar(atoms + twos + left + right, exceptions=False)
    scores = Scores(grammar, *one_subcategory(grammar), copies=False)
    found, rng = (
        Parser(grammar, scores).chart(("n0", "x", "n1", "x", "n2")),
        np.random.default_rng(0),
    )

    def probability(node):
        number = grammar.numbers[node.rule]
        result = scores.rules[number, 0]
        for slot, child in zip(grammar.slots[number], node.children, strict=True):
            inner = grammar.numbers[child.rule]
            result *= scores.novelty[slot, scores.kinds[inner]]
            if child.children:
                result *= scores.fillers[slot, 0, scores.states[inner]] * probability(child)
            else:
                ((_, states),) = scores.leaves[child.rule.phrase.command]
                result *= scores.fillers[slot, 0] @ states
        return result

    roots = [found.derivation(rng) for _ in range(2_000)]
    roots = [x for x in roots if not any(node.skipped for node in x.walk())]
    counts = Counter(tuple(x.steps()) for x in roots)
    exact = {tuple(x.steps()): probability(x) for x in roots}
    assert len({x.pair()[1] for x in roots}) == 2
    for steps, count in counts.items():
        assert count / len(roots) == pytest.approx(exact[steps] / sum(exact.values()), abs=0.03)


def test_expectation_maximization_raises_the_likelihood_that_inside_computes():
    grammar = meta.induce_grammar(draw(languages.unaccusative, 100, [0, 1]))
    weights = distributions(grammar.init(jax.random.key(0), 3), grammar.table)
    forest, values = estimation.Forest(grammar), []
    for _ in range(6):
        by_inside = meta.inside(from_distributions(Weights(*weights)), grammar.table, grammar.trees)
        *weights, log_likelihood = forest.improved(*(np.asarray(x, float) for x in weights))
        assert log_likelihood == pytest.approx(float(by_inside.sum()), rel=1e-4)
        values.append(log_likelihood)
    assert values == sorted(values) and values[-1] > values[0]


@pytest.mark.parametrize("name", ["postfix", "kinship", "head_final"])
def test_lines_with_a_wrong_token_are_taken_for_mistakes(name):
    language, rng = getattr(languages, name), random.Random(0)
    clean = sorted(set(draw(language, 1_500, range(4))))
    tokens, wrong = sorted({token for _, target in clean for token in target}), {}
    for command, target in rng.sample(clean, len(clean) // 20):
        place = rng.randrange(len(target))
        other = rng.choice([token for token in tokens if token != target[place]])
        wrong[command] = (*target[:place], other, *target[place + 1 :])
    grammar = meta.induce_grammar([(x, wrong.get(x, y)) for x, y in clean])
    found = {x.command: x.derived for x in grammar.mistakes}
    assert found.keys() <= wrong.keys() and len(found) >= 0.9 * len(wrong)
    assert len(found.items() & set(clean)) >= 0.95 * len(found)
    assert accuracy(trained(grammar), draw(language, 20, [5], seed=1)) >= 0.95


def test_a_new_name_is_copied():
    train = [(f"call name{n}", f"CALL name{n}") for n in range(30)]
    train += [(f"meet name{n} at place{n}", f"MEET place{n} name{n}") for n in range(30, 60)]
    asked = [(("meet", "ada", "at", "oslo"), ("MEET", "oslo", "ada"))]
    grammar = meta.induce_grammar(train)
    assert accuracy(trained(grammar, copies=True), asked) == 1
    assert accuracy(trained(grammar, copies=False), asked) == 0


@pytest.mark.parametrize(
    ("command", "target", "expected"),
    [
        ("zu du so ka", "RED SKY SKY", ("choice", ())),
        ("xo du", "PINK PINK", ("word", ("xo",))),
        ("ka du", "RED PINK", ("token", ("PINK",))),
        ("ka lo", "TAN RED", ("rule", ("[1] [2] => [2] [1]",))),
        ("du mi wa ka", "RED JET RED JET", ("rule", ("du [1] => [1] JET",))),
    ],
)
def test_a_diagnosis_names_what_the_grammar_lacks(command, target, expected):
    grammar = meta.induce_grammar(
        x.split("\t") for x in as_tsv(FOURTEEN.replace("\n", ";").strip(";")).splitlines()
    )
    assert diagnose(grammar, tuple(command.split()), tuple(target.split()), False) == expected


def test_inside_sums_over_every_choice_of_subcategories():
    grammar = meta.induce_grammar(draw(languages.postfix, 60, range(3)))
    weights = random_like(jax.eval_shape(lambda key: grammar.init(key, 2), jax.random.key(0)), 0.05)
    row = int(np.argmax((grammar.trees.rules >= 0).sum(axis=1) == 6))
    rules, parents, slots = (x[row, :6] for x in grammar.trees)
    choices = np.array(list(itertools.product(range(2), repeat=6)))
    above = np.where(np.arange(6)[None] == 0, 0, choices[:, parents])
    categories = grammar.table.categories

    def enumerated(weights):
        shares, transitions = distributions(weights, grammar.table)
        uses = grammar.table.uses[:, None] * shares
        probabilities = uses / ((categories[:, None] == categories[None]) @ uses)
        each = probabilities[rules[None], choices] * transitions[slots[None], above, choices]
        return jnp.log(each.prod(axis=1).sum())

    def by_inside(weights):
        return meta.inside(weights, grammar.table, grammar.trees)[row]

    assert_close(*(jax.jit(jax.value_and_grad(f))(weights) for f in (by_inside, enumerated)))


def test_subcategories_learn_the_classes_of_verbs():
    train = draw(languages.unaccusative, 500, [0, 1, 1, 1, 1])
    test = sorted(set(draw(languages.unaccusative, 200, [0], seed=1)) - set(train))
    config = compjax.meta_config(
        learner="grammar", train=train, test=test, episodes=400, tree_view=False
    )
    experiment = compjax.build(config)
    params, learner = experiment.train(jax.random.key(0))[0].params, experiment.learner
    assert np.mean([learner.derive(params, x).pair()[1] == y for x, y in test]) > 0.9
    assert accuracy(untrained(learner.grammar), test) < 0.7


@pytest.fixture(scope="module")
def wordy():
    train = draw(languages.wordy, 200, [0, 1, 2])
    return train, meta.induce_grammar(train)


def test_an_approximate_grammar_skips_filler_words_and_recombines(wordy):
    train, grammar = wordy
    assert grammar.is_loose and not grammar.is_complete
    assert accuracy(untrained(grammar), draw(languages.wordy, 20, [4], seed=1)) >= 0.8
    added = recombine(grammar.derivations, train, 50)
    assert len(dict(added).keys() - dict(train).keys()) == 50
    for command, target in added:
        meant = [word.upper() for word in command if not word.startswith("idle")]
        assert [token for token in target if token not in "()"] == ["ANSWER", *meant]


@dataclasses.dataclass(frozen=True)
class Stubborn:
    """A network that always gives the same answer, whose logits lead by a margin of `params`."""

    answer: tuple
    tokens: int

    def logits(self, params, episode):
        one_hot = jax.nn.one_hot(self._padded(episode.queries.targets.tokens.shape), self.tokens)
        return params * one_hot

    def predict(self, params, support, commands, limit):
        return compjax.Prediction(self._padded((len(commands.tokens), limit)))

    def _padded(self, shape):
        return jnp.zeros(shape, int).at[:, : len(self.answer)].set(jnp.array([self.answer]))


def test_the_network_reranks_and_is_penalized_for_ignoring_words(wordy):
    train, grammar = wordy
    asked = "idle1 f0 idle2 f1 n2", "ANSWER ( F0 ( F1 ( N2 ) ) )"
    corpus = datasets.make_corpus(train, [asked, ("n2", "ANSWER ( N2 )")])
    right, short = np.asarray(corpus.test.targets.tokens).tolist()
    network = Stubborn(tuple(short), corpus.sizes[1])
    learner = meta.GrammarLearner(grammar, *corpus.all_words, network, subcategories=1)
    weights, first = grammar.init(jax.random.key(0), 1)._asdict(), corpus.test.take([0])

    def predict(margin):
        params = {"grammar": weights, "network": margin}
        return learner.predict(params, first, first.commands, len(right))

    found = jax.jit(jax.vmap(predict))(jnp.array([1.0, 100.0]))
    assert found.tokens[:, 0].tolist() == [right, short]
    assert (found.derivation[:, 0, 0] >= 0).tolist() == [True, False]
    assert [ANSWERERS[x] for x in found.answered_by[:, 0]] == ["grammar", "network"]
    learner = dataclasses.replace(learner, network_weight=100.0)
    assert predict(1.0).tokens[0].tolist() == short


@pytest.mark.slow
def test_a_run_with_a_network_is_stored_whole(wordy, tmp_path):
    settings = {"width": 8, "episodes": 4, "eval_samples": 4, "recombined": 20, "candidates": 2}
    config = compjax.meta_config(learner="best", train=wordy[0], test=wordy[0][:4], **settings)
    result = compjax.run(config, out=tmp_path, kernels="plain", progress=False)
    again, loaded = compjax.evaluate(tmp_path, kernels="plain"), compjax.load_run(tmp_path)
    assert (again["metrics"], again["notes"]) == (result["metrics"], result["notes"])
    assert "Train accuracy is measured without the added pairs" in " ".join(result["notes"])
    assert loaded.grammar == wordy[1]
    assert loaded.experiment.pool.examples.size == len(wordy[0]) + 20


@pytest.mark.slow
def test_fourteen_lines_from_training_to_a_report(cli):
    Path("train.tsv").write_text(as_tsv(FOURTEEN))
    Path("test.tsv").write_text(as_tsv(ASKED))
    line = "meta --learner best --train train.tsv --test test.tsv --episodes 100 --eval-samples 20"
    assert cli(f"{line} --out run")[0] == 0
    result = read_json(Path("run/result.json"))
    assert result["config"]["learner"] == "grammar"
    assert result["metrics"]["test_accuracy"]["per_seed"] == [100]
    Path("train.tsv").unlink()
    assert "C1 -> [C1:1] wa [C1:2] => [2] [1] [2]\n" in cli("rules run")[1]
    _, output, errors = cli("predict run 'ka du du' 'du du' --derivation --json")
    twice = "C1 -> [C1:1] du => [1] [1]"
    steps = f"S -> [C1:1] => [1]\n  {twice}\n    {twice}\n      C1 -> ka => RED"
    assert [list(row.values())[1:] for row in json.loads(output)["predictions"]] == [
        ["RED RED RED RED", steps],
        ["", "(no parse: the grammar cannot derive this command)"],
    ]
    assert "no derivation of command 2" in errors
    assert "reads no support" in cli("predict run ka --support test.tsv")[2]
    assert cli("report run --out report.html")[0] == 0
    assert "derives the test command" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "grammar"),
        ({"split": "mcd1"}, "grammar"),
        ({"dataset": "cogs"}, "grammar"),
        ({"row": "K"}, "align"),
        ({"command_words": "auto", "target_words": "auto"}, "align"),
        ({"test_support": "safe"}, "align"),
        ({"memory": True}, "align"),
    ],
)
def test_best_is_recorded_as_the_learner_that_it_names(settings, named):
    best = compjax.meta_config(learner="best", **settings)
    assert best == compjax.meta_config(learner=named, **settings)


def test_settings_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="takes no family"):
        compjax.meta_config(learner="grammar", command_words="verbs")
    with pytest.raises(InputError, match="applies only to --learner grammar"):
        compjax.meta_config(subcategories=2)


def with_um(lines, share, seed=0):
    rng = random.Random(seed)
    return [
        (tuple(y for x in command for y in ["um"] * (rng.random() < share) + [x]), target)
        for command, target in lines
    ]


@pytest.mark.parametrize("name", ["kinship", "postfix"])
def test_a_filler_word_is_in_no_rule_and_may_stand_anywhere(name):
    language = getattr(languages, name)
    clean = draw(language, 400, range(4))
    train = [*clean, *with_um(clean, 0.2), (("um",), ("UM",))]
    grammar = meta.induce_grammar(train)
    assert {root.pair() for root in grammar.derivations} == set(train)
    assert not any("um" in x.phrase.command for x in grammar.rules if x.phrase.slots)
    assert accuracy(trained(grammar), with_um(draw(language, 20, [4], seed=1), 0.2)) == 1


@pytest.mark.parametrize(
    ("name", "few", "used"), [("infix", 8, 8), ("wordy", 8, 20), ("unaccusative", 1, 20)]
)
def test_spare_subcategories_stay_empty_if_few_translate_the_training_pairs(
    name, few, used, monkeypatch
):
    monkeypatch.setattr(fitting, "_FEW", few)
    grammar = meta.induce_grammar(draw(getattr(languages, name), 300, range(4)))
    assert grammar.is_loose == (name == "wordy")
    start = distributions(grammar.init(jax.random.key(0)), grammar.table)
    shares, transitions = fitting.fit(grammar, *map(np.asarray, start))
    assert (shares.shape, transitions.shape) == (start.rules.shape, start.slots.shape)
    assert np.count_nonzero(shares.any(axis=0)) == used


def test_a_negligible_rule_is_kept_only_if_it_has_a_word_of_its_own(monkeypatch):
    monkeypatch.setattr(candidates, "_NEGLIGIBLE_SHARE", 0.1)
    words = ["ka", "lo", "mi", "zu", "po"]
    lines = [(f"{x} so {y}", f"{x} {y}".upper()) for x, y in itertools.permutations(words, 2)]
    lines += [("ka wa lo", "LO KA"), ("so ka so lo", "LO KA")]
    proposer = untrained(meta.induce_grammar(lines, exceptions=False, skipping=False))
    assert proposer.candidates(("mi", "wa", "zu"), 1)[0].target == ("ZU", "MI")
    assert proposer.candidates(("so", "mi", "so", "zu"), 1)[0].target == ("MI", "ZU")


def test_parsing_does_not_depend_on_the_commands_before(monkeypatch):
    grammar = meta.induce_grammar(draw(languages.wordy, 200, range(3)))
    commands = [x for x, _ in draw(languages.wordy, 30, range(3), seed=1)]
    scores = Scores(grammar, *one_subcategory(grammar), copies=False)
    alone = [Parser(grammar, scores).chart(x).total for x in commands]
    for numbers in (0, 10**6):
        monkeypatch.setattr(chart, "_CACHED_NUMBERS", numbers)
        parser = Parser(grammar, scores)
        assert [parser.chart(x).total for x in commands] == alone


@pytest.mark.parametrize(
    ("answer", "oddities", "omits"),
    [
        ("GET BY ann lee", 0, False),
        ("GET", 1, True),
        ("BY ann lee", 3, False),
        ("GET BY ann BY lee", 3, False),
    ],
)
def test_an_answer_pays_for_a_missing_name_and_for_patterns_that_no_target_has(
    answer, oddities, omits
):
    lines = [(f"files by n{x}", f"GET BY n{x}") for x in range(200)] + [("files", "GET")]
    grammar, command = meta.induce_grammar(lines), ("files", "by", "ann", "lee")
    score = plausibility.Plausibility(grammar, copies=True)(command, tuple(answer.split()))
    omissions = 2 * omits * plausibility.OMISSION_WEIGHT * np.log(1 / 201)
    assert score == pytest.approx(omissions - plausibility.ODDITY_PRICE * oddities, abs=0.1)
