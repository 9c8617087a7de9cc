import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, normal, tiny_words

import compjax
from compjax.jobs import tasks, transfer
from compjax.runs.loop import scalars
from compjax.transfer import compositions, sampling
from compjax.transfer.compositions import MONTHS, make_source

KEY = jax.random.key(0)


def initial(job):
    return jax.jit(job.trainer.init)(KEY, job.train_data, scalars(job.train_hyper))


def test_overlap_is_the_mean_of_an_image_and_a_transposed_one():
    images = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 1), np.uint8)
    x = compositions.Overlap().compose(
        KEY, make_source(images, np.array([2, 0, 1])), jnp.array([2, 1])
    )
    assert_close(x[..., 0], (images[0, ..., 0] / 255 + images[2, ..., 0].T / 255) / 2)


@pytest.mark.parametrize(("color", "rgb"), [(0, [1, 0, 0]), (1, [0, 0, 1]), (2, [0, 1, 0])])
def test_colors_are_red_blue_green(color, rgb):
    source = make_source(np.full((1, 2, 2, 1), 255, np.uint8), np.array([0]))
    assert compositions.Colored().compose(KEY, source, jnp.array([0, color]))[1, 1].tolist() == rgb


@pytest.mark.parametrize(("labels", "text"), [((7, 4), "augustmay"), ((8, 8), "september" * 2)])
def test_words_are_joined_and_padded(labels, text):
    x = compositions.Compound().compose(KEY, compositions.spell(MONTHS), jnp.array(labels))
    assert x.shape == (18, 27)
    assert x.sum() == 18
    assert "".join(" abcdefghijklmnopqrstuvwxyz"[i] for i in x.argmax(axis=1)) == text.ljust(18)


SEEN = {
    "overlap": lambda a, b: (a + b) % 2 == 0,
    "words": lambda a, b: (a + b) % 2 == 0,
    "colored": lambda a, b: a % 3 != b,
}


@pytest.mark.parametrize(
    ("task", "sizes"), [("overlap", (50, 50)), ("words", (50, 50)), ("colored", (20, 10))]
)
def test_no_test_combination_reaches_training(fake_digits, task, sizes):
    job = transfer.build(compjax.transfer_config(task=task), tuned=True)
    composition = job.trainer.composer
    _, trained = sampling.sample(KEY, composition, job.train_data, jnp.arange(2000))
    (_, tested), _ = sampling.sample_evenly(KEY, composition, job.eval_data.unseen, jnp.arange(50))
    assert SEEN[task](*trained.T).all()
    assert not SEEN[task](*tested.T).any()
    assert tuple(len(np.unique(labels, axis=0)) for labels in (trained, tested)) == sizes


def test_scored_images_are_never_trained_on(real_mnist):
    def images(source):
        return {image.tobytes() for image in source.pixels}

    (train, test), (rest, validation) = (
        tasks.load_images(compjax.transfer_config(validation=each))[:2] for each in (False, True)
    )
    assert [len(source.pixels) for source in (train, test, rest, validation)] == [
        60_000,
        10_000,
        50_000,
        10_000,
    ]
    assert not images(train) & images(test)
    assert not images(rest) & images(validation)
    assert images(validation) < images(train)


@pytest.mark.parametrize(
    ("task", "sizes"),
    [
        (
            "overlap",
            {
                "extractor": 2 * (320 + 18_496 + 7_744 * 32 + 32),
                "predictor": 2 * 330,
                "decoder": 2 * (33 * 1_568 + 18_496 + 18_464 + 289),
            },
        ),
        (
            "colored",
            {
                "extractor": 2 * (896 + 18_496 + 7_744 * 32 + 32),
                "predictor": 330 + 99,
                "decoder": 65 * 1_568 + 18_496 + 18_464 + 867,
            },
        ),
        (
            "words",
            {
                "extractor": 2 * (487 * 96 + 97 * 64 + 65 * 32),
                "predictor": 2 * 330,
                "decoder": 2 * (33 * 64 + 65 * 96 + 97 * 486),
            },
        ),
    ],
)
def test_sizes_are_those_of_appendix_a(fake_digits, task, sizes):
    job = transfer.build(compjax.transfer_config(task=task), tuned=True)
    params = jax.eval_shape(job.trainer.init, KEY, job.train_data, scalars(job.train_hyper)).params
    assert {name: sum(x.size for x in jax.tree.leaves(p)) for name, p in params.items()} == sizes


@pytest.mark.parametrize("task", ["overlap", "colored"])
def test_twins_agree_on_a_step_and_on_a_search(fake_digits, task):
    config = compjax.transfer_config(task=task, batch_size=13, inference_steps=2)
    jobs = [transfer.build(config, tuned) for tuned in (True, False)]
    state, rng = initial(jobs[1]), np.random.default_rng(0)
    x = normal(rng, 5, *jobs[0].manifest["input_shape"])
    arguments = state.params, normal(rng, 9, 2, 32), x, normal(rng, 5, 2, 32)
    results = []
    for job in jobs:
        after, info = jax.jit(job.trainer.step)(state, job.train_data, scalars(job.train_hyper))
        found, _ = jax.jit(job.evaluator.search)(*arguments, scalars(job.eval_hyper))
        results.append(
            (info, after.opt_state[0].mu, found)
        )  # Adam's first mean is the gradient's tenth
    assert_close(*results, 2e-3)


def test_the_training_loss_is_algorithm_1():
    job = transfer.build(tiny_words(alpha=2, beta=0.5, eta=0.7), tuned=True)
    params, model = initial(job).params, job.trainer.model
    x, labels = sampling.sample(KEY, job.trainer.composer, job.train_data, jnp.arange(1))
    latents = model.apply("extractor", params, x)
    noisy = latents + 0.7 * jax.random.normal(KEY, (1, 2, 32))
    logits = model.apply("predictor", params, noisy)
    expected = (
        -sum(jax.nn.log_softmax(logits[k][0])[labels[0, k]] for k in range(2))
        + 2 * np.linalg.norm(np.ravel(model.apply("decoder", params, noisy) - x))
        + 0.5 * np.sum(latents**2) / 32
    )
    losses = job.trainer.losses(params, (x, labels, KEY[None]), scalars(job.train_hyper))
    assert_close(losses["loss"][0], expected)


def test_the_search_treats_each_sample_alone():
    job, rng = transfer.build(tiny_words(), tuned=True), np.random.default_rng(0)
    params, hyper = initial(job).params, scalars(job.eval_hyper)
    memory, x, start = normal(rng, 9, 2, 32), normal(rng, 6, 18, 27), normal(rng, 6, 2, 32)
    search = jax.jit(job.evaluator.search)
    together, _ = search(params, memory, x, start, hyper)
    assert_close(search(params, memory, x[4:5], start[4:5], hyper)[0], together[4:5], 1e-3)
    assert not np.allclose(together, start, atol=0.1)


def test_a_smaller_memory_is_a_prefix_and_parts_change_no_count():
    job = transfer.build(tiny_words(), tuned=True)
    state, hyper = initial(job), scalars(job.train_hyper)
    train = lambda state, _: job.trainer.step(state, job.train_data, hyper)  # noqa: E731
    params = jax.lax.scan(train, state, length=40)[0].params
    other = dataclasses.replace(job.evaluator, memory_size=7)
    large, small = (e.memory(KEY, params, job.train_data) for e in (job.evaluator, other))
    assert_close(small, large[:7])

    def counts(evaluator):
        score, arguments = jax.jit(evaluator), (KEY, params, job.eval_data, scalars(job.eval_hyper))
        parts = [score(*arguments, part)[:3] for part in range(evaluator.parts)]
        return jax.tree.map(lambda *numbers: sum(numbers).tolist(), *parts)

    whole = counts(job.evaluator)
    assert counts(dataclasses.replace(job.evaluator, part_size=16)) == whole
    assert 0 < whole[0]["train_accuracy_before_search"][0] < 50

    # The transfer error rate and the search's curves, from the items themselves.
    scores = jax.jit(job.evaluator)(KEY, params, job.eval_data, scalars(job.eval_hyper), 0)
    labels, predicted = (np.asarray(scores.items["each"][k][1]) for k in ("labels", "predictions"))
    errors = predicted[(predicted != labels).any(axis=1)]
    expected = int(SEEN["words"](*errors.T).sum()), len(errors)
    assert 0 < expected[0] < expected[1]
    assert whole[1]["transfer_error_rate"] == expected
    for name, (curve, _) in whole[2].items():
        ends = whole[0] | whole[1]
        assert (len(curve), curve[0], curve[-1]) == (
            6,
            ends[f"{name}_before_search"][0],
            ends[name][0],
        )


def test_the_search_beats_the_standard_network_on_unseen_words(optimized):
    def metrics(variant):
        config = compjax.transfer_config(task="words", variant=variant)
        result = compjax.run(config.replace(batch_size=100), seeds=2, progress=False)
        return {name: metric["mean"] for name, metric in result["metrics"].items()}

    standard, proposed = metrics("standard"), metrics("proposed")
    assert standard["train_accuracy"] == proposed["train_accuracy"] == 100
    assert proposed["test_accuracy"] > standard["test_accuracy"] + 15
    assert proposed["test_accuracy"] > proposed["test_accuracy_before_search"] + 5
    assert "test_accuracy_before_search" not in standard


def test_a_short_run_learns_real_digits(real_mnist, optimized):
    config = compjax.transfer_config(
        task="colored", variant="no-auxiliary", steps=120, batch_size=40, eval_samples=50
    )
    metrics = compjax.run(config, progress=False)["metrics"]
    assert metrics["train_accuracy"]["mean"] > 60
