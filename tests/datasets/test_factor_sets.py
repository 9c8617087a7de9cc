import tracemalloc

import h5py
import numpy as np
import pytest
from helpers import assert_close

from compjax import InputError, datasets
from compjax.datasets.images import factor_sets, pictures, samples

LABELS = np.array(list(np.ndindex(3, 4, 5)) * 2)
IMAGES = np.arange(len(LABELS), dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
THRESHOLDS = (2, 2, 3)


def saved(folder, kind="npz", **arrays):
    path = folder / f"factors.{kind}"
    if kind == "npz":
        np.savez(path, **arrays)
        return path
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=(7, *array.shape[1:]))
    return path


@pytest.fixture
def grid(tmp_path):
    return saved(tmp_path, imgs=IMAGES, latents_classes=LABELS)


def rows(half):
    found = half[0][:, 0, 0, 0]
    np.testing.assert_array_equal(LABELS[found], half[1])
    return set(found.tolist())


def test_the_split_follows_the_thresholds_and_nothing_scored_is_trained_on(grid):
    is_seen = {n for n, row in enumerate(LABELS) if (row >= THRESHOLDS).sum() <= 1}
    train, seen, unseen = map(rows, datasets.read_factors(grid, THRESHOLDS)[:3])
    assert (train | seen, train & seen, unseen & is_seen) == (is_seen, set(), set())
    assert (len(seen), len(unseen)) == (13, 8)
    ceiling = datasets.read_factors(grid, THRESHOLDS, all_combinations=True)
    assert list(map(rows, ceiling[:3])) == [set(range(120)) - seen - unseen, seen, unseen]


WITH_COLOUR = np.pad(LABELS, ((0, 0), (1, 0)))
PICKLE = np.array({"never": "read"})


@pytest.mark.parametrize(
    ("kind", "arrays", "columns"),
    [
        ("npz", {"imgs": IMAGES, "latents_classes": WITH_COLOUR, "metadata": PICKLE}, None),
        ("hdf5", {"imgs": IMAGES, "latents/classes": WITH_COLOUR}, None),
        ("h5", {"images": IMAGES[..., None], "labels": LABELS / 7 - 30}, None),
        ("npz", {"images": IMAGES, "labels": np.c_[LABELS[:, ::-1], LABELS[::-1]]}, (3, 2, 1)),
    ],
)
def test_every_layout_reads_alike(grid, tmp_path, monkeypatch, kind, arrays, columns):
    expected = datasets.read_factors(grid, THRESHOLDS)
    monkeypatch.setattr(factor_sets, "_BLOCK_BYTES", 1_000)
    found = datasets.read_factors(saved(tmp_path, kind, **arrays), THRESHOLDS, columns)
    assert_close(found[:3], expected[:3], 0)
    assert list(map(len, found.names)) == [3, 4, 5]


def test_images_are_scaled_as_a_picture_to_predict_is():
    images = np.random.default_rng(0).integers(0, 256, (2, 20, 30, 3), np.uint8)
    expected = np.stack([pictures.fit(x, 9, 9) for x in images])
    np.testing.assert_allclose(pictures.fit_all(images, 9), expected, atol=1.1)


def test_a_set_too_large_to_hold_is_subsampled_and_says_so(grid, monkeypatch):
    monkeypatch.setattr(factor_sets, "_KEPT_BYTES", (640, 640, 640))
    found = datasets.read_factors(grid, THRESHOLDS)
    assert len(rows(found.train)) == 10
    assert "Training has 10 images" in found.notes[1]


@pytest.mark.parametrize(
    ("arrays", "thresholds", "columns", "cause"),
    [
        ({}, (2, 2), None, "2 thresholds are given for 3 factors.*3, 4, 5 classes"),
        ({}, (2, 2), (1, 4), "--columns must be different numbers from 1 to 3"),
        ({}, (3, 4, 1), None, "120 images.*seen and 0 unseen"),
        ({"images": IMAGES[:9]}, THRESHOLDS, None, "120 labels"),
        ({"images": IMAGES * np.nan}, THRESHOLDS, None, "NaN"),
        ({"labels": LABELS * np.nan}, THRESHOLDS, None, "NaN"),
        ({"labels": LABELS[:, 0]}, (2,), None, "one column for each"),
        ({"images": None}, THRESHOLDS, None, "no array of images. It holds labels"),
        ({"images": np.array([{}] * 120)}, THRESHOLDS, None, "pickled"),
        ({"labels": None, "train_x": IMAGES}, THRESHOLDS, None, "has no array.*--data"),
    ],
)
def test_faults_are_named(tmp_path, arrays, thresholds, columns, cause):
    given = {"images": IMAGES, "labels": LABELS} | arrays
    path = saved(tmp_path, **{name: x for name, x in given.items() if x is not None})
    with pytest.raises(InputError, match=cause):
        datasets.read_factors(path, thresholds, columns)


@pytest.mark.parametrize("kind", ["npz", "h5"])
def test_a_cut_off_file_is_refused(tmp_path, kind):
    path = saved(tmp_path, kind, images=IMAGES, labels=LABELS)
    path.write_bytes(path.read_bytes()[:3_000])
    with pytest.raises(InputError, match=r"damaged|truncated"):
        datasets.read_factors(path, THRESHOLDS)


@pytest.mark.parametrize("size", [None, 12])
@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        np.asfortranarray(IMAGES),
        IMAGES.astype(">i4") * 3,  # Only the first blocks fit in bytes.
        np.stack([IMAGES / 7] * 3, axis=1),
    ],
)
def test_blocks_of_an_archive_give_the_same_images_as_the_whole_array(
    grid, tmp_path, monkeypatch, images, size
):
    chosen = [half[0][:, 0, 0, 0] for half in datasets.read_factors(grid, THRESHOLDS)[:3]]
    np.savez_compressed(tmp_path / "packed.npz", images=images, labels=LABELS)
    monkeypatch.setattr(factor_sets, "_BLOCK_BYTES", 2_000)
    monkeypatch.setattr(factor_sets, "_SCALED_AT_ONCE", 3)
    found = datasets.read_factors(tmp_path / "packed.npz", THRESHOLDS, image_size=size)
    for (x, _), rows in zip(found[:3], chosen, strict=True):
        expected = samples.as_inputs(images, "")[rows]
        expected = pictures.fit_all(expected, size) if size else expected
        if images.dtype.kind == "i" and size:  # bytes are scaled to half floats
            np.testing.assert_allclose(x, expected, rtol=1e-3)
        else:
            np.testing.assert_array_equal(x, expected, strict=True)


@pytest.mark.parametrize("size", [None, 32])
def test_reading_holds_little_more_than_the_images_that_are_kept(tmp_path, monkeypatch, size):
    labels = np.tile(LABELS, (100, 1))
    images = np.ones((len(labels), 64, 64), np.uint8)
    np.savez_compressed(tmp_path / "large.npz", imgs=images, latents_classes=labels)
    monkeypatch.setattr(factor_sets, "_BLOCK_BYTES", 2**18)
    tracemalloc.start()
    try:
        found = datasets.read_factors(tmp_path / "large.npz", THRESHOLDS, image_size=size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * sum(x.nbytes for x, _ in found[:3])


def test_damage_inside_the_images_of_an_archive_is_noticed(grid):
    content = bytearray(grid.read_bytes())
    content[5_000] ^= 1
    grid.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        datasets.read_factors(grid, THRESHOLDS)


def test_images_without_labels_get_a_recipe_that_works(tmp_path):
    with pytest.raises(InputError, match="has images, but no array of labels") as refusal:
        datasets.read_factors(saved(tmp_path, images=IMAGES[:60]), THRESHOLDS)
    assert "numpy.indices(sizes).reshape(len(sizes), -1).T" in str(refusal.value)
    np.testing.assert_array_equal(np.indices((3, 4, 5)).reshape(3, -1).T, LABELS[:60])
