"""The encoders give the features of `transformers`, and refuse a model that they cannot read."""

import numpy as np
import pytest
from helpers import assert_close, damage
from PIL import Image
from toy_pictures import write_encoder

from compjax import InputError, pretrained
from compjax.pretrained import feature_cache

RNG = np.random.default_rng(0)
# These are a wide, a tall, a tiny and a grey picture.
SHAPES = (50, 81, 3), (300, 231, 3), (9, 9, 3), (40, 33, 1)
PICTURES = [RNG.integers(0, 256, shape, np.uint8) for shape in SHAPES]
TINY = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 4}
CROPPED = {"size": {"shortest_edge": 23}, "crop_size": {"height": 20, "width": 20}}


def features_of_transformers(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    is_vit = model.config.model_type == "vit"
    kind = transformers.ViTImageProcessorPil if is_vit else transformers.BitImageProcessorPil
    images = [Image.fromarray(x.squeeze()).convert("RGB") for x in PICTURES]
    with torch.inference_mode():
        tokens = model(**kind.from_pretrained(name)(images, return_tensors="pt"))[0].numpy()
    return np.hstack([tokens[:, 0], tokens[:, 1:].mean(axis=1)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings", "dtype"),
    [
        ("Dinov2Model", {"image_size": 28}, "float32"),
        ("Dinov2Model", {"image_size": 12, "use_swiglu_ffn": True}, "bfloat16"),
        ("ViTForImageClassification", {"image_size": 20, "intermediate_size": 7}, "float16"),
        ("ViTModel", {"image_size": 20, "intermediate_size": 7, "qkv_bias": False}, "float32"),
    ],
)
def test_a_saved_model_gives_the_same_features(kind, settings, dtype, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**TINY, **settings))
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path, max_shard_size="8KB")
    if kind.startswith("ViT"):
        transformers.ViTImageProcessorPil(size={"height": 20, "width": 20}).save_pretrained(
            tmp_path
        )
    else:
        transformers.BitImageProcessorPil(**CROPPED).save_pretrained(tmp_path)
    ours = pretrained.load_encoder(str(tmp_path)).encode(PICTURES)
    assert_close(ours, features_of_transformers(tmp_path))


@pytest.mark.slow
def test_dinov2_from_the_hub_gives_the_same_features():
    expected = features_of_transformers("facebook/dinov2-small")
    encoder = pretrained.load_encoder("facebook/dinov2-small")
    assert_close(encoder.encode(PICTURES), expected)
    assert len(encoder.revision) == 40


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "clip"}, "type clip. An encoder must be dinov2 or vit"),
        ("config.json", {"hidden_size": 16}, "do not fit its config.json"),
        ("config.json", b"<html>", "not a JSON object"),
        ("preprocessor_config.json", None, "Cannot read the model's .*preprocessor_config.json"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs", "damaged or cut off"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(file, content, message, tmp_path):
    damage(write_encoder(tmp_path) / file, content)
    with pytest.raises(InputError, match=message):
        pretrained.load_encoder(str(tmp_path))


def test_a_bad_name_or_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a folder, nor a name on the hub"):
        pretrained.load_encoder(str(tmp_path / "absent"))
    with pytest.raises(InputError, match="multiple of that, such as 12"):
        pretrained.load_encoder(str(write_encoder(tmp_path)), 13)


def test_each_picture_is_encoded_once_by_each_encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPJAX_CACHE_DIR", str(tmp_path / "cache"))
    encoder = pretrained.load_encoder(str(write_encoder(tmp_path / "first")))
    other = pretrained.load_encoder(str(write_encoder(tmp_path / "second", seed=1)))

    def pictures_read(encoder, wanted):
        read = []

        def picture(index):
            read.append(wanted[index])
            return PICTURES[wanted[index]]

        features = feature_cache.cached_features(encoder, list(map(str, wanted)), picture)
        assert_close(features, encoder.encode(PICTURES[x] for x in wanted))
        return sorted(read)

    assert pictures_read(encoder, [1, 0, 1]) == [0, 1]
    assert pictures_read(encoder, [2, 1, 3, 0]) == [2, 3]
    assert pictures_read(other, [0]) == [0]
    for path in tmp_path.glob("cache/features/*/*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    assert pictures_read(encoder, [0, 1]) == [0, 1]
