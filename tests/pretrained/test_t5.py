"""T5 computes what `transformers` does, and its packing and decoding change no value."""

import dataclasses
import itertools
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import assert_close, damage
from hypothesis import given
from hypothesis import strategies as st
from toy_models import write_t5

from compjax import InputError, pretrained
from compjax.pretrained import Rows, model_files, t5, t5_decoding
from compjax.pretrained.t5_weights import stored_name

SOURCES = [
    "translate English to German: The river that runs through the largest state is very long.",
    "translate English to French: Thank you.",
    "what is the capital of texas",
]
TARGETS = ["Der Fluss ist sehr lang.", "Merci.", "answer ( capital ( loc_2 ( texas ) ) )"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return pretrained.load_t5(write_t5(tmp_path_factory.mktemp("t5")))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_logits_gradients_and_answers_equal_those_of_transformers(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, weights, tokenizer, _, revision = pretrained.load_t5(name)
    assert len(revision) == 40
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    encode = transformers.AutoTokenizer.from_pretrained(name)
    inputs, labels = (encode(x, padding=True, return_tensors="pt") for x in (SOURCES, TARGETS))
    sources, targets = map(tokenizer.rows, (SOURCES, TARGETS))
    np.testing.assert_array_equal(sources.ids, inputs.input_ids)
    np.testing.assert_array_equal(targets.ids, labels.input_ids)

    output = theirs(**inputs, labels=labels.input_ids.masked_fill(labels.input_ids == 0, -100))
    output.loss.backward()
    is_real = targets.segments > 0

    def loss_and_logits(weights):
        loss = model.token_losses(weights, sources, targets).sum() / is_real.sum()
        return loss, model.logits(weights, sources, targets)

    (loss, logits), gradients = jax.jit(jax.value_and_grad(loss_and_logits, has_aux=True))(weights)
    assert_close(loss, output.loss.detach().numpy())
    assert_close(logits[is_real], output.logits.detach().numpy()[is_real])
    for path, gradient in gradients.items():
        expected = theirs.get_parameter(stored_name(path, model.gated)).grad.numpy()
        expected = expected.T if path.count("/") == 3 else expected
        assert np.linalg.norm(gradient - expected) < 1e-3 * np.linalg.norm(expected), path

    with torch.inference_mode():
        answers = theirs.generate(**inputs, max_new_tokens=24, do_sample=False)[:, 1:].numpy()
    ours, finite = pretrained.greedy(model, weights, sources, 24)
    np.testing.assert_array_equal(ours, np.pad(answers, ((0, 0), (0, 24 - answers.shape[1]))))
    assert finite
    assert tokenizer.decode(ours[1]) == encode.decode(answers[1], skip_special_tokens=True)


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_far_positions_get_the_classes_of_transformers(stack):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    classify = transformers.models.t5.modeling_t5.T5Attention._relative_position_bucket
    expected = classify(torch.arange(-300, 300), bidirectional=stack == "encoder")
    ours = pretrained.T5().position_classes(stack, np.arange(-300, 300))
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.slow
def test_odd_targets_survive_the_real_tokenizer():
    tokenizer = pretrained.load_t5("google-t5/t5-small").tokenizer
    texts = [
        "SELECT x { ?x0 a<b } ^~\\ `",
        "</s> <unk> <extra_id_0> <pad>",
        "ﬁ ① … 東京 a▁b ▁ ( , .",
    ]
    covering = tokenizer.covering(texts)
    assert [covering.decode(covering.encode(text)) for text in texts] == texts
    assert {"{", "<"} <= set(covering.added)


@pytest.mark.slow
def test_the_manuals_program_prints_what_it_shows(capsys):
    page = (Path(__file__).parents[2] / "docs" / "pretrained.md").read_text("utf-8")
    program, shown = re.findall(r"(?ms)^```(?:python|text)\n(.*?)^```", page)
    exec(program, {})
    assert capsys.readouterr().out == shown


@given(st.lists(st.text() | st.sampled_from(["</s>", "a▁b", "<pad>x"]), min_size=1, max_size=5))
def test_any_text_survives_the_round_trip(tiny, words):
    text = " ".join(" ".join(words).split())
    tokenizer = tiny.tokenizer.covering([text])
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_lines_that_share_a_row_do_not_affect_each_other(tiny):
    tokenizer = tiny.tokenizer.covering(["{"])
    model, key = tiny.model, jax.random.key(0)
    adapters = jax.tree.map(lambda x: x + 0.05, model.adapters(key, 2))
    weights = tiny.weights | adapters | model.added_tokens(key, tiny.weights, 1)
    apart = [tokenizer.rows(x) for x in (["dax fep", "a long { word"], ["RED { RED", "BLUE"])]
    together = [
        Rows(x.ids[x.segments > 0][None], (x.segments * [[1], [2]])[x.segments > 0][None])
        for x in apart
    ]

    def by_logits(weights):
        log_p = jax.nn.log_softmax(model.logits(weights, *apart))
        chosen = jax.numpy.take_along_axis(log_p, apart[1].ids[..., None], axis=2)[..., 0]
        return -(chosen * apart[1].segments).sum()

    packed = jax.jit(jax.value_and_grad(lambda x: model.token_losses(x, *together).sum()))
    assert_close(packed(weights), jax.jit(jax.value_and_grad(by_logits))(weights))


def test_a_dense_layer_has_the_derivatives_of_a_plain_product():
    x, kernel = np.random.default_rng(0).normal(size=(2, 5, 5)).astype("f")
    for derivative, arguments in itertools.product([jax.jacfwd, jax.jacrev], [0, 1, (0, 1)]):
        ours = derivative(lambda x, y: t5.linear({"layer": y}, "layer", x), arguments)
        assert_close(ours(x, kernel), derivative(lambda x, y: x @ y, arguments)(x, kernel))


@pytest.mark.parametrize(("batch", "time"), [(1, 3), (70, 9), (7, 130)])
def test_packing_gives_each_source_one_run_of_places_within_a_row(batch, time):
    for lengths in (np.random.default_rng(0).integers(1, time + 1, batch), np.full(batch, time)):
        is_real = np.arange(time) < lengths[:, None]
        places, blocks = jax.jit(t5_decoding._packed_places)(is_real)
        rows = np.asarray(places)[:blocks].reshape(-1, places.shape[2])
        assert rows[rows < is_real.size].tolist() == np.flatnonzero(is_real).tolist()
        assert all(row[0] % time == 0 for row in rows)


@pytest.mark.parametrize("tokens", [5, 128, 300])
def test_the_search_by_blocks_finds_the_first_largest_logit(tokens):
    logits = np.random.default_rng(0).integers(-200, 0, (40, tokens)).astype("f")
    np.testing.assert_array_equal(jax.jit(t5_decoding._argmax)(logits), logits.argmax(axis=1))


def test_new_adapters_change_no_output(tiny):
    rows, logits = tiny.tokenizer.rows(["dax fep"]), jax.jit(tiny.model.logits)
    adapted = tiny.weights | tiny.model.adapters(jax.random.key(0), 2)
    assert_close(logits(adapted, rows, rows), logits(tiny.weights, rows, rows))


def test_greedy_decoding_equals_its_reference_for_each_vmapped_seed(tiny):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 12, 50)
    segments = (np.arange(11) < lengths[:, None]).astype(np.int32)
    sources = Rows(rng.integers(2, 60, segments.shape) * segments, segments)
    # This output layer tends to count down to the end token, from an id that the source decides.
    model, table = dataclasses.replace(tiny.model, tied=False), tiny.weights["embedding"].copy()
    table[t5.START] = 0
    weights, outputs = tiny.weights | {"embedding": table}, np.zeros((2, *table.shape), "f")
    outputs[:, 1:20] = table[2:21] + rng.normal(0, 0.2, (2, 19, model.width))

    def decode(kernels):
        def one_seed(table):
            return pretrained.greedy(model, weights | {"output": table}, sources, 19, kernels)[0]

        return np.asarray(jax.vmap(one_seed)(outputs))

    expected = decode("plain")
    np.testing.assert_array_equal(decode("tuned"), expected)
    assert len(set((expected != t5.START).sum(axis=2).ravel())) > 8
    assert ((expected == t5.END).any(axis=2).mean(axis=1) > 0.5).all()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "bart"}, "type bart, but it must be T5 or Flan-T5"),
        ("config.json", {"d_ff": 8}, "do not fit its config.json, at encoder/0/mlp"),
        ("config.json", {"feed_forward_proj": "gated-silu"}, "activation gated-silu"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", b"<html>", "tokenizer.json is damaged"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(file, content, message, tmp_path):
    write_t5(tmp_path)
    damage(tmp_path / file, content)
    with pytest.raises(InputError, match=message):
        pretrained.load_t5(str(tmp_path))


def test_a_missing_model_or_extra_is_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="nor a name on the hub such as google-t5/t5-small"):
        pretrained.load_t5(str(tmp_path / "absent"))
    monkeypatch.setattr(model_files, "_LIBRARIES", ["absent_library"])
    with pytest.raises(InputError, match=r"pip install '\.\[pretrained\]'"):
        pretrained.load_t5(str(tmp_path))
