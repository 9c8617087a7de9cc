"""The learner `pretrained` trains, resumes, predicts and shards, and can serve the grammar."""

import json
import random

import jax
import numpy as np
import pytest
from helpers import assert_close, job_of, last_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from toy_models import write_t5
from toys import colour_language

import compjax
from compjax import InputError, meta_config
from compjax.datasets.text import pairs
from compjax.keys import seed_data
from compjax.meta.learners.fine_tuning.line_groups import balanced_groups
from compjax.meta.outputs import copied_words, output_ids
from compjax.report.runs import Run
from compjax.runner.execution import devices
from compjax.runner.execution.sharded_seed import ShardedSeed

TRAIN, TEST = colour_language()
KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_t5(tmp_path_factory.mktemp("t5"))


def config(model, **settings):
    usual = {"learner": "pretrained", "train": TRAIN, "test": TEST[:12], "episodes": 10}
    return meta_config(**usual | {"model": model, "eval_samples": 16} | settings)


def predictions(out):
    (path,) = out.rglob("predictions.jsonl")
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@given(st.integers(1, 60), st.integers(1, 6))
def test_every_line_is_in_equally_many_groups(count, size):
    lengths = np.random.default_rng(count).integers(1, 30, (count, 2))
    groups = balanced_groups(lengths, size)
    assert groups.shape[1] == size
    assert len(set(np.bincount(groups.ravel(), minlength=count))) == 1


def test_groups_leave_little_padding():
    lengths = np.random.default_rng(0).integers(5, 60, (400, 2))
    totals = lengths[balanced_groups(lengths, 4)].sum(axis=1)
    assert (totals.max(axis=0) < 1.1 * totals.mean(axis=0)).all()


@given(st.lists(st.text(min_size=1) | st.sampled_from(["RED", "dax"]), max_size=6))
def test_an_answer_keeps_words_that_have_no_id(answer):
    ids = np.array(output_ids(answer, pairs.word_ids(("BLUE", "RED")), ("wif", "dax")), int)
    assert copied_words(ids, ("BLUE", "RED"), ("wif", "dax")) == tuple(answer)


def test_the_packed_loss_and_its_gradient_equal_those_of_separate_lines(model):
    experiment = job_of(config(model, lora=2, dropout=0.0)).experiment
    learner = experiment.learner.with_attributes(experiment.learner_attributes)
    episode, tokenizer = jax.jit(experiment.episode)(KEY), learner.tokenizer
    assert learner.packing[0] > 1
    params = jax.tree.map(lambda x: x + 0.05, learner.init(KEY, episode))
    sources, targets = (
        tokenizer.rows([pairs.decode(row, words) for row in side.tokens.tolist()])
        for side, words in zip(episode.queries, (learner.words, learner.tokens), strict=True)
    )

    def separate(params):
        losses = learner.model.token_losses(learner.weights | params, sources, targets)
        return losses.sum() / targets.segments.sum()

    packed = jax.jit(jax.value_and_grad(lambda x: learner.loss(KEY, x, episode)))
    assert_close(packed(params), jax.jit(jax.value_and_grad(separate))(params))


@pytest.mark.slow
def test_a_run_learns_to_write_characters_that_the_model_lacks(model, tmp_path, optimized):
    train = [(x, f"{{ {y} }}<") for x, y in TRAIN if len(x.split()) == 1]
    test = [*dict(train).items(), ("naïve", "{ x }<")]
    settings = {"train": train, "test": test, "dev": test[:3], "dev_checks": 2, "dropout": 0.0}
    learning = config(model, **settings, episodes=400, learning_rate=0.02)
    result = compjax.run(learning, out=tmp_path, progress=False)
    rows = predictions(tmp_path)
    assert [row["correct"] for row in rows] == [True] * (len(test) - 1) + [False]
    assert result["metrics"]["dev_accuracy"]["mean"] == 100
    assert any(note.endswith("the model lacks: < { }") for note in result["notes"])
    answers = compjax.load_run(tmp_path).predict([command for command, _ in test])
    assert answers == [row["prediction"] for row in rows]
    assert compjax.compare(tmp_path, tmp_path)["comparisons"][0]["difference"] == 0
    assert any(choice.startswith("--model ") for choice in Run(tmp_path, "T5").choices)


@pytest.mark.slow
def test_a_lora_run_stores_only_adapters_resumes_and_refuses_a_changed_model(tmp_path):
    model, out = write_t5(tmp_path / "model"), tmp_path / "stopped"
    lora = config(model, lora=2, episodes=20)

    def stop(seed, step, params, values):
        if step == 20:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        compjax.run(lora, out=out, callback=stop, checkpoint_seconds=0, progress=False)
    assert compjax.run(lora, out=out, progress=False)["resumed_from_step"] == 10
    compjax.run(lora, out=tmp_path / "whole", progress=False)
    run = compjax.load_run(out)
    assert_close(run.params, compjax.load_run(tmp_path / "whole").params)
    stored = [name for name in last_checkpoint(out, 0) if "coder/" in name or "embedding" in name]
    assert {name.rpartition("/")[2] for name in stored} == {"down", "up"}
    # An untrained model writes words that no vocabulary has, and they are reported as written.
    first = predictions(out)[0]
    known = {word for pair in TRAIN for side in pair for word in side.split()}
    assert set(first["prediction"].split()) - known
    assert run.predict([first["input"]])[0][:10] == first["prediction"][:10]

    write_t5(tmp_path / "model", seed=1)
    with pytest.raises(InputError, match="has changed since this run was trained"):
        compjax.load_run(out)
    with pytest.raises(InputError, match="read its data differently"):
        compjax.run(lora, out=out, seeds=2, progress=False)


@pytest.mark.slow
def test_a_sharded_seed_trains_as_it_does_on_one_device(model, tmp_path):
    sharded = config(model, dev=TEST[12:16], dev_checks=1)
    for shard in (False, True):
        compjax.run(sharded, out=tmp_path / str(shard), shard=shard, progress=False)
    assert_close(*(compjax.load_run(tmp_path / x).params for x in ("True", "False")), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("lora", [None, 2])
def test_a_sharded_step_divides_its_state_and_lowers_for_accelerators(model, lora):
    experiment = job_of(config(model, lora=lora), "fused").experiment
    seed = ShardedSeed.on_all_devices()
    placed = seed.place([experiment], seed.share(devices.common([experiment])))
    state = seed.program(devices.init)(placed, seed.stack([seed_data(0)]))
    step = seed.program(devices.advance, 1)
    moments = [x for x in jax.tree.leaves(step(placed, state)[0].opt_state) if x.ndim > 1]
    assert {x.size // x.addressable_shards[0].data.size for x in moments} == {2}
    exported = jax.export.export(step, platforms=("cuda", "tpu"))(placed, state)
    assert exported.nr_devices == 2
    assert '[{"shards"}, {}]' in exported.mlir_module()  # These are the rows of the batch.


@pytest.mark.slow
def test_the_grammar_reranks_with_the_pretrained_model(model, tmp_path):
    rng, fillers = random.Random(0), ["please", "now", "do", "just", "kindly", "then", "so", "ok"]

    def reworded(command):
        return " ".join(x for word in command.split() for x in (word, rng.choice(fillers)))

    train, test = ([(reworded(x), y) for x, y in lines] for lines in (TRAIN, TEST[:12]))
    both = config(model, learner="grammar", train=train, test=test, lora=2, candidates=2)
    result = compjax.run(both, out=tmp_path, progress=False)
    # The network is untrained, so the right answers can only have come from the grammar.
    assert result["metrics"]["test_accuracy"]["mean"] > 0
    run = compjax.load_run(tmp_path)
    assert "decoder/0/mlp/input/up" in run.params["network"]
    row = next(row for row in predictions(tmp_path) if row["correct"])
    assert (row["answered_by"], run.predict([row["input"]])) == ("grammar", [row["target"]])


def test_a_candidate_has_the_log_probability_of_its_text(model):
    experiment = job_of(config(model)).experiment
    learner = experiment.learner.with_attributes(experiment.learner_attributes)
    commands = experiment.test.take(np.zeros(3, int)).commands
    (command, *_), texts = pairs.to_sequences(commands.tokens, learner.words), ["RED ab", "zup", ""]
    answers = np.zeros((3, 6), np.int32)
    for row, text in zip(answers, texts, strict=True):
        ids = output_ids(text.split(), pairs.word_ids(learner.tokens), command)
        row[: len(ids)] = ids
    log_p = jax.jit(learner.log_probability)({}, commands, answers)
    rows = map(learner.tokenizer.rows, ([" ".join(command)] * 2, texts[:2]))
    assert_close(log_p[:2], -jax.jit(learner.model.token_losses)(learner.weights, *rows).sum(1))
    assert log_p[2] < -1_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "pretrained"}, "needs a model, such as --model google-t5/t5-small"),
        ({"learner": "seq2seq", "model": "x"}, "applies only to --learner pretrained or grammar"),
        ({"learner": "grammar", "lora": 4}, "applies only to a pretrained model"),
        ({"learner": "grammar", "model": "x", "width": 8}, "LSTM, which --model replaces"),
        ({"learner": "pretrained", "model": "x", "width": 8}, "--width has no effect"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        meta_config(**settings)


def test_only_a_pretrained_model_is_sharded():
    with pytest.raises(InputError, match=r"--shard has no effect here.*--model"):
        compjax.run(meta_config(train=TRAIN, test=TEST), shard=True)
