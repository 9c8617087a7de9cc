"""Pictures of more than 8 bits are equally bright in grey and in colour, in every format."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

import compjax
from compjax import InputError
from compjax.datasets.images import image_sets, pictures

BYTES = np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8)
TWELVE_BITS = BYTES.astype(np.uint16) * 16


def png(values, *chunks):
    height, width, channels = values.shape
    head = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in [(b"IHDR", head), *chunks, (b"IDAT", rows), (b"IEND", b"")]
    )


def tiff(values, **options):
    channels = values.shape[2]
    options = {
        "photometric": "rgb" if channels > 2 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": None if channels % 2 else ["unassalpha"],
    } | options
    if options["planarconfig"] == "separate":
        values = np.moveaxis(values, 2, 0)
    tifffile.imwrite(file := io.BytesIO(), values.squeeze(), **options)
    return file.getvalue()


def ppm(values, largest=65535, plain=False):
    height, width, channels = values.shape
    head = f"P{(2 if plain else 5) + (channels == 3)}\n# a comment\n{width} {height}\n{largest}\n"
    body = " ".join(map(str, values.ravel())).encode() if plain else values.astype(">u2").tobytes()
    return head.encode() + body


def with_alpha(values, alpha):
    return np.dstack([values, np.broadcast_to(alpha, values.shape[:2]).astype(values.dtype)])


def read(content, *arguments):
    return pictures.read(io.BytesIO(content), *arguments)


FORMATS = {
    "png": png,
    "png with alpha": lambda x: png(with_alpha(x, 65535)),
    "png with alpha of the same depth": lambda x: png(with_alpha(x, x.max())),
    "tiff": tiff,
    "tiff with alpha": lambda x: tiff(with_alpha(x, 65535)),
    "big-endian tiff in LZW": lambda x: tiff(x, byteorder=">", compression="lzw", predictor=True),
    "tiff in planes": lambda x: tiff(with_alpha(x, 65535), planarconfig="separate"),
    "tiff in tiles": lambda x: tiff(x, tile=(16, 16), compression="zlib"),
    "tiff in floats": lambda x: tiff((x / x.max()).astype(np.float32)),
    "ppm": ppm,
    "plain ppm": lambda x: ppm(x, plain=True),
    "ppm that states its white": lambda x: ppm(x, largest=x.max()),
}


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_is_as_bright_as_its_bytes(form, channels, bits):
    expected = BYTES[..., :channels].copy()
    expected[0, 0] = 255
    values = (expected / 255 * (2**bits - 1)).round().astype(np.uint16)
    found = read(FORMATS[form](values))
    np.testing.assert_allclose(found, expected, atol=1)


@pytest.mark.parametrize("write", [png, tiff])
@pytest.mark.parametrize("channels", [1, 3])
def test_transparency_is_as_in_eight_bits_and_hidden_values_set_no_white(write, channels):
    shallow = with_alpha(BYTES[..., :channels], BYTES[..., 2] // 128 * 128)
    Image.fromarray(shallow).save(file := io.BytesIO(), "PNG")
    alpha = shallow[..., -1].astype(np.uint16) * 257
    values = np.where(alpha[..., None], TWELVE_BITS[..., :channels], 65535)
    np.testing.assert_array_equal(read(write(with_alpha(values, alpha))), read(file.getvalue()))


def test_premultiplied_colour_is_not_darkened_twice():
    values = with_alpha(TWELVE_BITS, 32896)
    premultiplied = tiff(with_alpha(TWELVE_BITS // 2, 32896), extrasamples=["assocalpha"])
    np.testing.assert_allclose(read(premultiplied, (0, 4095)), read(tiff(values)), atol=2)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_picture_is_turned_as_a_viewer_turns_it(channels):
    exif, values = Image.Exif(), TWELVE_BITS[..., :channels]
    exif[274] = 6
    tagged = [
        tiff(values, extratags=[(274, "H", 1, 6)]),
        png(values, (b"eXIf", exif.tobytes()[6:])),
    ]
    for content in tagged:
        np.testing.assert_array_equal(read(content), np.rot90(BYTES[..., :channels], -1))


@pytest.mark.parametrize("form", ["png", "tiff", "tiff in floats", "ppm", "plain ppm"])
def test_a_cut_off_picture_is_named(tmp_path, form):
    content = FORMATS[form](TWELVE_BITS)
    for length in (6, 30, len(content) // 2, len(content) - 40):
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(InputError, match=r"Cannot read .*cut as a picture"):
            pictures.read(tmp_path / "cut")


def write_set(folder, bright, dim):
    for name, content in [("bright", bright), ("dim", dim)]:
        (folder / name).mkdir(parents=True)
        for number in range(3):
            (folder / name / f"{number}.png").write_bytes(content)


def test_grey_and_colour_share_their_white_over_a_set(tmp_path):
    write_set(tmp_path, png(TWELVE_BITS), png(TWELVE_BITS[..., :1] // 16))
    found = image_sets.read_images(tmp_path)
    assert found.levels == (0, 4095)
    np.testing.assert_array_equal(found.test.pixels, [BYTES, BYTES[..., [0, 0, 0]] // 16])


def train(folder):
    settings = {"variant": "standard", "steps": 1, "batch_size": 2, "eval_samples": 2}
    config = compjax.transfer_config(images=folder / "set", **settings)
    compjax.run(config, out=folder / "run", progress=False)


def encoded(folder, content):
    (folder / "new.png").write_bytes(content)
    return (255 * compjax.load_run(folder / "run").encode([folder / "new.png"])[0]).round()


def test_predict_reads_16_bit_colour_as_its_run_was_trained(tmp_path):
    square = TWELVE_BITS[:, :8]
    write_set(tmp_path / "set", png(square), png(square // 16))
    train(tmp_path)
    np.testing.assert_array_equal(encoded(tmp_path, png(square // 4)), square // 64)
    # Earlier releases trained on the upper bytes, and stored no levels.
    manifest = tmp_path / "run" / "checkpoint" / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"levels": None}))
    np.testing.assert_array_equal(encoded(tmp_path, png(square)), square // 256)


def test_a_run_on_eight_bits_reads_16_bit_colour_by_its_own_white(tmp_path):
    content = pictures.to_png(BYTES[:, :8])
    write_set(tmp_path / "set", content, content)
    train(tmp_path)
    np.testing.assert_array_equal(encoded(tmp_path, png(TWELVE_BITS[:, :8])), BYTES[:, :8])
