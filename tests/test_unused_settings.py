"""Every setting either changes what a run computes, or is refused with what it applies to."""

import contextlib
import dataclasses
import functools
import hashlib
import re

import jax
import numpy as np
import pytest
from jax.interpreters.partial_eval import dce_jaxpr
from toy_models import write_t5
from toys import colour_language

import compjax
from compjax import InputError, meta_config, settings, transfer_config
from compjax.meta.config import MetaConfig
from compjax.meta.learners import LEARNERS
from compjax.runner.build import prepare
from compjax.transfer.config import VARIANTS, TransferConfig

TRAIN, TEST = colour_language()
META = {"train": TRAIN, "test": TEST, "width": 8, "layers": 2, "episodes": 8, "eval_samples": 10}
TRANSFER = {"steps": 20, "batch_size": 12, "latent_size": 4}
# These choose the data, the learner or other settings, and each has tests of its own.
CHOOSERS = {"preset", "row", "learner", "variant", "task", "dataset", "split", "train", "test"}
CHOOSERS |= {"data", "images", "factors", "thresholds", "tokenize", "lowercase", "metric"}
CHOOSERS |= {"classifier", "loss"}
# These act only on data that needs them, which the toy language does not.
CHOOSERS |= {"tree_view", "skipping", "reparsing", "exceptions"}
# A variant turns these off by a weight of zero, so its program still holds their terms.
WEIGHTED = {"hidden_l2", "manifold_l2", "memory_size"}
OTHER_VALUES = {
    "additive": False,
    "command_words": "dax wif",
    "target_words": "RED GREEN",
    "dev": TEST[:4],
    "columns": [2, 1],
    "width": 16,
    "heads": 2,
    "fragment_limit": 5,
    "image_size": 16,
    "real_share": 0.5,
    "decay_after": 0.25,
    "partners": 1,
    "lora": 2,
    "unseen_bonus": 0.5,
}


def other_value(config, field):
    now = getattr(config, field.name)
    if field.name in OTHER_VALUES:
        return OTHER_VALUES[field.name]
    if choices := settings.choices(field):
        return next(value for value in choices.values() if value != now)
    kind = settings.base_type(field)
    return not now if kind is bool else now + 1 if kind is int else now / 2 or 0.25


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _traced(structure, shapes, name):
    """Returns a hash of the program, and which of the experiment's leaves it reads."""

    def program(leaves, key):
        experiment = jax.tree.unflatten(structure, leaves)
        state = experiment.init(key)
        if name == "step":
            return experiment.step(state)
        return experiment.score(key, state.params, 0)._replace(items=None)  # those only illustrate

    traced = jax.make_jaxpr(program)(list(shapes), jax.random.key(0))
    live, is_read = dce_jaxpr(traced.jaxpr, [True] * len(traced.jaxpr.outvars))
    return _digest(re.sub("0x[0-9a-f]+", "", str(live))), is_read


def computation(job, name):
    """Hashes one of a job's programs, with the values that it reads."""
    leaves, structure = jax.tree.flatten(job.experiment)
    shapes = tuple(jax.ShapeDtypeStruct(np.shape(x), x.dtype) for x in leaves)
    program, is_read = _traced(structure, shapes, name)
    read = [np.asarray(x).tobytes() for x, used in zip(leaves, is_read, strict=False) if used]
    return _digest(program, read, job.steps, job.experiment.evaluation_batches)


def differ(first, second):
    """Tracing is slow, so this starts with the program that the settings more likely change."""
    names = (
        ("score", "step") if first.config.training == second.config.training else ("step", "score")
    )
    return any(computation(first, name) != computation(second, name) for name in names)


def wrongly_handled(make, given, job_of):
    """Lists the settings that are accepted with no effect, and those refused in spite of one."""
    base = job_of(make(**given))
    for field in dataclasses.fields(base.config):
        if field.name in CHOOSERS or (field.metadata["path"] and field.name not in OTHER_VALUES):
            continue
        change = {field.name: other_value(base.config, field)}
        try:
            job = job_of(make(**given | change))
            job.config.check_used(change)
        except InputError as error:
            if (
                "has no effect here: it applies only to" in str(error)
                and field.name not in WEIGHTED
            ):
                with contextlib.suppress(InputError):
                    if differ(base, job_of(base.config.replace(**change))):
                        yield f"{field.name} is refused, and has an effect"
        else:
            is_noted = any(
                re.search(f"no effect: .*{settings.flag(field.name)}", x) for x in job.notes
            )
            if not is_noted and not differ(base, job):
                yield f"{field.name} is accepted, and has no effect"


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_meta_setting(learner, tmp_path):
    job_of = functools.partial(prepare, kernels="plain", parts={})
    given = META | {"learner": learner}
    if learner == "pretrained":
        given = {name: x for name, x in given.items() if name not in ("width", "layers")}
        given["model"] = write_t5(tmp_path)
    assert list(wrongly_handled(meta_config, given, job_of)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "task"),
    [(variant, "words") for variant in VARIANTS]
    + [(variant, "overlap") for variant in ("standard", "recombine")],
)
def test_every_transfer_setting(variant, task, fake_digits):
    def job_of(config):
        """The choice of a form trains networks, so this assumes one."""
        chosen = "occlusive" if config.recombine == "auto" else config.recombine
        choice = {"chosen": chosen, "real_share": config.real_share or 0.2, "summary": ""}
        return prepare(config, "plain", {}).with_choice(choice | {"jitter": bool(config.jitter)})

    given = {"variant": variant, "task": task}
    unused = transfer_config(**given).unused()
    given |= {name: x for name, x in TRANSFER.items() if name not in unused}
    assert list(wrongly_handled(transfer_config, given, job_of)) == []


@pytest.mark.parametrize(
    ("make", "given", "applies_to"),
    [
        (meta_config, {"fragment_size": 2}, "--augment geca"),
        (meta_config, {"dev_checks": 2}, "a run with a development set"),
        (meta_config, {"learner": "seq2seq", "role_size": 2}, "--learner align or fit"),
        (meta_config, {"learner": "seq2seq", "mismatched_support": True}, "a learner that reads"),
        (meta_config, {"learner": "transformer", "layers": 1, "shared_layers": True}, "a Trans"),
        (meta_config, {"learner": "seq2seq", "row": "A"}, "the other learners"),
        (meta_config, {"learner": "grammar", "row": "A"}, "the other learners"),
        (transfer_config, {"variant": "best", "gamma": 1}, "a variant that searches"),
        (transfer_config, {"variant": "standard", "real_share": 0.5}, "--variant recombine and"),
    ],
)
def test_a_refusal_says_what_the_setting_applies_to(make, given, applies_to):
    with pytest.raises(InputError, match=f"has no effect here.* applies only to {applies_to}"):
        make(**given)


@pytest.mark.parametrize(
    ("config", "values"),
    [
        (meta_config(learner="seq2seq"), {"row": ["A", "B", "K"]}),
        (meta_config(learner="grammar"), {"row": ["A", "B"]}),
        (transfer_config(task="words", variant="standard"), {"gamma": [0.1, 1]}),
    ],
)
def test_a_sweep_over_a_setting_with_no_effect_is_refused(config, values):
    with pytest.raises(InputError, match="has no effect here"):
        compjax.sweep(config, values)


@pytest.mark.parametrize("kind", [MetaConfig, TransferConfig])
def test_a_setting_at_its_usual_value_is_never_refused(kind):
    config = kind.resolve()
    assert kind.resolve(**{name: getattr(config, name) for name in config.unused()}) == config
