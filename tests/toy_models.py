"""A tiny T5 with random weights, written as `transformers` would save it."""

import json
import string

import numpy as np
import safetensors.numpy
import tokenizers

from compjax.pretrained import T5
from compjax.pretrained.t5_weights import stored_name

WORDS = ["dax", "wif", "lug", "zup", "fep", "blik", "kiki", "RED", "GREEN", "BLUE"]
PIECES = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, "/", *(f"▁{x}" for x in WORDS)]


def write_t5(folder, seed=0, width=16):
    folder.mkdir(exist_ok=True)
    model = T5(len(PIECES) + 3, width, 2, 8, 32, encoder_layers=1, decoder_layers=1)
    rng, weights = np.random.default_rng(seed), {}
    for name, shape in model.shapes.items():
        value = rng.normal(name.endswith("norm"), 1 if name == "embedding" else 0.15, shape)
        value = value.T if name.count("/") == 3 else value
        weights[stored_name(name, model.gated)] = np.ascontiguousarray(value, np.float32)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    sizes = {"vocab_size": model.vocabulary, "d_model": width, "num_heads": 2, "d_kv": 8}
    config = {"model_type": "t5", **sizes, "d_ff": 32, "num_layers": 1}
    (folder / "config.json").write_text(json.dumps(config))
    unigram = tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=2)
    tokenizers.Tokenizer(unigram).save(str(folder / "tokenizer.json"))
    return str(folder)
