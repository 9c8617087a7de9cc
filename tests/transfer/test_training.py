import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, normal, tiny_words

import compjax
from compjax import transfer
from compjax.transfer import by_class
from compjax.transfer.tasks.colored import Colored
from compjax.transfer.tasks.images import load_images
from compjax.transfer.tasks.overlap import Overlap
from compjax.transfer.tasks.words import MONTHS, Compound, spell

KEY = jax.random.key(0)


def test_overlap_is_the_mean_of_an_image_and_a_transposed_one():
    images = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 1), np.uint8)
    x = Overlap().compose(KEY, by_class(images, np.array([2, 0, 1])), jnp.array([2, 1]))
    assert_close(x[..., 0], (images[0, ..., 0] / 255 + images[2, ..., 0].T / 255) / 2)


@pytest.mark.parametrize(("color", "rgb"), [(0, [1, 0, 0]), (1, [0, 0, 1]), (2, [0, 1, 0])])
def test_colors_are_red_blue_green(color, rgb):
    source = by_class(np.full((1, 2, 2, 1), 255, np.uint8), np.array([0]))
    assert Colored().compose(KEY, source, jnp.array([0, color]))[1, 1].tolist() == rgb


@pytest.mark.parametrize(("labels", "text"), [((7, 4), "augustmay"), ((8, 8), "september" * 2)])
def test_words_are_joined_and_padded(labels, text):
    x = Compound().compose(KEY, spell(MONTHS), jnp.array(labels))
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
    experiment = compjax.build(compjax.transfer_config(task=task, batch_size=2000))
    _, trained = jax.jit(experiment.batch)(KEY)
    (_, tested), _ = jax.jit(experiment.unseen_data.sample_evenly)(KEY, jnp.arange(50))
    assert SEEN[task](*trained.T).all()
    assert not SEEN[task](*tested.T).any()
    assert tuple(len(np.unique(labels, axis=0)) for labels in (trained, tested)) == sizes


def test_scored_images_are_never_trained_on(real_mnist):
    def images(source):
        return {image.tobytes() for image in source.pixels}

    (train, test), (rest, validation) = (
        load_images(compjax.transfer_config(validation=each))[:2] for each in (False, True)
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
    params = jax.eval_shape(compjax.build(compjax.transfer_config(task=task)).init, KEY).params
    assert {name: sum(x.size for x in jax.tree.leaves(p)) for name, p in params.items()} == sizes


@pytest.mark.slow
def test_kernels_agree_on_a_step_and_on_a_search(fake_digits):
    config = compjax.transfer_config(task="overlap", batch_size=13, inference_steps=2)
    tuned, plain = (compjax.build(config, kernels=kernels) for kernels in ("tuned", "plain"))
    state, rng = plain.init(KEY), np.random.default_rng(0)
    arguments = state.params, normal(rng, 9, 2, 32), normal(rng, 5, *plain.batch(KEY)[0].shape[1:])
    results = []
    for experiment in (tuned, plain):
        after, info = experiment.step(state)
        latents, _ = jax.jit(experiment.search)(*arguments)
        results.append((info, after.opt_state[0].mu, latents))  # mu is 0.1 times the gradient.
    assert_close(*results, 2e-3)


def test_the_training_loss_is_algorithm_1():
    experiment = compjax.build(tiny_words(batch_size=1))
    params, model = experiment.init(KEY).params, experiment.model

    @jax.jit
    def both(x, labels):
        latents = model.extract(params, x)
        noisy = latents + 0.7 * jax.random.normal(jax.random.split(KEY, 1)[0], (1, 2, 32))
        logits = model.logits(params, noisy)
        expected = (
            -sum(jax.nn.log_softmax(logits[k][0])[labels[0, k]] for k in range(2))
            + 2 * jnp.linalg.norm(jnp.ravel(model.decode(params, noisy) - x))
            + 0.5 * jnp.sum(latents**2) / 32
        )
        loss, _ = transfer.training_loss(
            KEY, model, params, (x, labels), alpha=2, beta=0.5, eta=0.7
        )
        return loss, expected

    assert_close(*both(*experiment.batch(KEY)))


def test_the_search_treats_each_sample_alone():
    experiment, rng = compjax.build(tiny_words()), np.random.default_rng(0)
    params, memory, x = experiment.init(KEY).params, normal(rng, 9, 2, 32), normal(rng, 6, 18, 27)
    search = jax.jit(experiment.search)
    together, _ = search(params, memory, x)
    assert_close(search(params, memory, x[4:5])[0], together[4:5], 1e-3)
    assert not np.allclose(together, experiment.model.extract(params, x), atol=0.1)


@pytest.mark.slow
def test_a_smaller_memory_is_a_prefix_and_batches_change_no_count():
    experiment = compjax.build(tiny_words(steps=40))
    params = experiment.train(KEY)[0].params
    large, small = (
        jax.jit(experiment.replace(memory_size=size).memory)(KEY, params) for size in (20, 7)
    )
    assert_close(small, large[:7])

    def counts(experiment):
        each = [experiment.score(KEY, params, n)[:3] for n in range(experiment.evaluation_batches)]
        return jax.tree.map(lambda *numbers: sum(numbers).tolist(), *each)

    whole = counts(experiment)
    assert counts(experiment.replace(evaluation_batch_size=16)) == whole
    assert 0 < whole[0]["train_accuracy_before_search"][0] < 50

    # The transfer error rate and the search's curves must agree with the single predictions.
    scores = experiment.score(KEY, params, 0)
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


@pytest.mark.slow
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
