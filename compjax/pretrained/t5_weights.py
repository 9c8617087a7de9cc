"""Loads a T5 checkpoint in the format of `transformers`."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from compjax.errors import InputError
from compjax.pretrained import model_files
from compjax.pretrained.t5 import T5
from compjax.pretrained.t5_tokenizer import T5Tokenizer, read_tokenizer

_FIXED_NAMES = {
    "embedding": "shared",
    "output": "lm_head",
    "positions": "block.0.layer.0.SelfAttention.relative_attention_bias",
    "norm": "final_layer_norm",
}
_PARTS = {"self": "SelfAttention", "cross": "EncDecAttention", "mlp": "DenseReluDense"}


class PretrainedT5(NamedTuple):
    """A pretrained model, as `load_t5` returns it.

    Attributes:
        model: The architecture, whose methods compute logits and losses.
        weights: The weights by name, as float32 NumPy arrays.
        tokenizer: The tokenizer.
        checksum: A hash of the files with the weights and the tokenizer.
        revision: The model's commit on the hub, or None if it came from a folder.

    Examples:
        >>> from compjax import pretrained
        >>> model, weights, *_ = pretrained.load_t5("google-t5/t5-small")  # doctest: +SKIP
    """

    model: T5
    weights: dict[str, Any]
    tokenizer: T5Tokenizer
    checksum: str
    revision: str | None


def load_t5(name: str, revision: str | None = None) -> PretrainedT5:
    """Loads T5 or Flan-T5, from the Hugging Face hub or from a folder that `transformers` wrote.

    Args:
        name: A name on the hub, such as `google-t5/t5-small`, or a folder with `config.json`,
            `tokenizer.json` and `model.safetensors`.
        revision: A commit, branch or tag on the hub.

    Raises:
        InputError: The model cannot be found or read, or is of another kind.

    Examples:
        >>> from compjax import pretrained
        >>> t5 = pretrained.load_t5("google/flan-t5-small")  # doctest: +SKIP
        >>> source, target = map(t5.tokenizer.rows, (["Is ice cold?"], ["yes"]))  # doctest: +SKIP
        >>> t5.model.logits(t5.weights, source, target).shape  # doctest: +SKIP
        (1, 2, 32128)
    """
    folder, commit = model_files.find(name, revision, example="google-t5/t5-small")
    config = model_files.read_json(folder, "config.json")
    if (kind := config.get("model_type")) != "t5":
        raise InputError(f"{name} is a model of the type {kind}, but it must be T5 or Flan-T5.")
    read_tokenizer(tokenizer_path := folder / "tokenizer.json")
    stored, checksum = model_files.read_weights(folder)
    embedding, output = (stored.get(f"{x}.weight") for x in ("shared", "lm_head"))
    model = _to_model(name, config, output is None or np.array_equal(output, embedding))  # type: ignore[arg-type]
    weights = {}
    for path, shape in model.shapes.items():
        value = stored.pop(stored_name(path, model.gated), np.zeros(0))
        weights[path] = np.ascontiguousarray(value.T) if path.count("/") == 3 else value
        if weights[path].shape != shape:
            raise InputError(f"The weights of {name} do not fit its config.json, at {path}.")
    digest = hashlib.sha256(checksum.encode() + tokenizer_path.read_bytes())
    tokenizer = T5Tokenizer(tokenizer_path.resolve(), model.vocabulary)
    return PretrainedT5(model, weights, tokenizer, digest.hexdigest(), commit)


def stored_name(path: str, is_gated: bool) -> str:
    """Returns the name that `transformers` has for one of our weights."""
    *stack, last = path.split("/")
    if len(stack) < 2:
        return ".".join([*stack, _FIXED_NAMES[last], "weight"])
    side, layer, part = stack
    index = 1 if (side, part) == ("encoder", "mlp") else list(_PARTS).index(part)
    in_mlp = {"input": "wi_1" if is_gated else "wi", "gate": "wi_0", "output": "wo"}
    if last == "norm":
        return f"{side}.block.{layer}.layer.{index}.layer_norm.weight"
    kernel = in_mlp[last] if part == "mlp" else last[0]
    return f"{side}.block.{layer}.layer.{index}.{_PARTS[part]}.{kernel}.weight"


def _to_model(name: str, config: Mapping[str, Any], is_tied: bool) -> T5:
    if (activation := config.get("feed_forward_proj", "relu")) not in ("relu", "gated-gelu"):
        raise InputError(f"{name} uses the activation {activation}, and not relu or gated-gelu.")
    try:
        return T5(
            vocabulary=config["vocab_size"],
            width=config["d_model"],
            heads=config["num_heads"],
            head_width=config["d_kv"],
            hidden=config["d_ff"],
            encoder_layers=config["num_layers"],
            decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
            gated=activation != "relu",
            tied=is_tied,
            # Before version 5, transformers scaled the output exactly if the weights were tied.
            scaled=config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
            buckets=config.get("relative_attention_num_buckets", T5.buckets),
            max_distance=config.get("relative_attention_max_distance", T5.max_distance),
            epsilon=config.get("layer_norm_epsilon", T5.epsilon),
        )
    except KeyError as error:
        raise InputError(f"The config.json of {name} lacks the entry {error}.") from error
