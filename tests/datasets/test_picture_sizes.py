"""Pictures have one limit on their side, and the advice of each refusal works at the first try."""

import re

import numpy as np
import pytest
from helpers import job_of
from PIL import Image

import compjax
from compjax import InputError
from compjax.datasets.images import image_sets, pictures


def write(folder, sizes):
    for name in "ab":
        (folder / name).mkdir(parents=True)
        for number, size in enumerate(sizes):
            Image.new("RGB", size, (200, 50 * number, 0)).save(folder / name / f"{number}.png")


def follow_advice(cause, **settings):
    """Returns the --image-size that the refusal suggests, once it has been seen to work."""
    with pytest.raises(InputError, match=cause) as refusal:
        job_of(compjax.transfer_config(**settings))
    assert "256" not in str(refusal.value).rpartition("/")[2]
    size = int(re.search(r"--image-size (\d+)", str(refusal.value))[1])
    job_of(compjax.transfer_config(**settings | {"image_size": size}))
    return size


@pytest.mark.parametrize("task", ["overlap", "colored"])
@pytest.mark.parametrize(
    ("sizes", "cause", "advised"),
    [
        ([(900, 600)] * 2, "is 900x600, which is past the limit of 128 a side", 128),
        ([(200, 200)] * 2, "are 200x200, past the limit of 128 a side", 128),
        ([(200, 150), (150, 200)], "and others are 200x150", 128),
        ([(20, 15), (15, 30)], "and others are 20x15", 30),
        ([(4, 4), (5, 5)], "and others are 4x4", 8),
    ],
)
def test_large_and_unequal_pictures(tmp_path, task, sizes, cause, advised):
    write(tmp_path, sizes)
    assert follow_advice(cause, task=task, images=tmp_path) == advised


def test_halves_of_different_sizes(tmp_path):
    write(tmp_path / "train", [(200, 200)])
    write(tmp_path / "test", [(20, 20)])
    assert follow_advice("differ in size", images=tmp_path) == 128


@pytest.mark.parametrize(
    ("size", "settings"),
    [((900, 600), {}), ((100, 100), {}), ((900, 600), {"image_size": 128}), ((150, 8), {})],
)
def test_the_advice_allows_for_the_bytes_of_the_whole_set(tmp_path, monkeypatch, size, settings):
    monkeypatch.setattr(image_sets, "MAX_ARRAY_BYTES", 8 * 40 * 40 * 3)
    write(tmp_path, [size] * 4)
    assert 32 <= follow_advice("limit", images=tmp_path, **settings) <= 40


@pytest.mark.parametrize("side", [200, 100])
def test_the_advice_allows_for_the_number_of_factors(tmp_path, side):
    labels = np.array([*np.ndindex(2, 2, 2, 2)])
    np.savez(tmp_path / "set.npz", images=np.ones((16, side, side, 3), np.uint8), labels=labels)
    assert follow_advice("limit", factors=tmp_path / "set.npz", thresholds=(1, 1, 1, 1)) == 91


def test_a_picture_too_large_to_decode_gets_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    Image.new("L", (12, 12)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="a copy of at most 128 pixels a side"):
        pictures.read(tmp_path / "a.png")


@pytest.mark.slow
def test_a_stored_run_on_larger_pictures_is_still_scored(tmp_path, monkeypatch):
    write(tmp_path / "set", [(256, 8)] * 2)
    settings = {"variant": "standard", "steps": 1, "batch_size": 2, "eval_samples": 2}
    config = compjax.transfer_config(task="colored", images=tmp_path / "set", **settings)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("compjax.transfer.job.MAX_SIDE", 256)
        result = compjax.run(config, out=tmp_path / "run", progress=False)
    assert compjax.evaluate(tmp_path / "run", progress=False)["metrics"] == result["metrics"]
    assert len(compjax.load_run(tmp_path / "run").predict([tmp_path / "set/a/0.png"])) == 1
