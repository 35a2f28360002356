"""Images of more than 8 bits, and AVIF."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from vit.data import decode_files, load

GREYS = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
GREYS[0, 0, :2] = [[0], [255]]
GREYS[1] //= 4  # a dark one, which must stay dark


def save_48_bit_png(values, file):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + header + body)


def save_tiff(values, file):
    Image.fromarray(values[..., 0]).save(file, "TIFF")


@pytest.mark.parametrize(
    ("dtype", "low", "high", "save"),
    [
        ("uint16", 0, 1020, save_tiff),
        ("uint16", 7000, 11080, save_tiff),
        ("uint16", 0, 65535, save_tiff),
        ("int32", -1000, 3080, save_tiff),
        ("float32", -0.5, 0.01, save_tiff),
        ("uint16", 0, 4080, save_48_bit_png),
    ],
)
def test_one_scale_serves_the_set_and_later_files(root, dtype, low, high, save):
    files = [root / f"{'ab'[n // 6]}/{n:02}.png" for n in range(12)]
    for file, grey in zip(files, GREYS, strict=True):
        file.parent.mkdir(exist_ok=True)
        save((low + grey * ((high - low) / 255)).round(6).astype(dtype), file)
    data = load(str(root))
    assert data.pixel_range == pytest.approx((low, high))
    assert np.array_equal(data.images, GREYS[..., : data.shape[2]])
    assert np.array_equal(*decode_files([files[1]], data.shape, data.pixel_range), data.images[1])


def test_arrays_of_all_splits_share_a_scale(root):
    values, labels = GREYS.astype(np.int16) * 16 - 1000, np.arange(12) % 2
    arrays = {"x_train": values[2:], "y_train": labels[2:], "x_test": values[:2], "y_test": [0, 1]}
    np.savez(root / "set.npz", **arrays)
    assert np.array_equal(load(str(root / "set.npz")).images, np.roll(GREYS, -2, 0))


def test_a_few_deep_images_among_ordinary_ones_keep_their_brightness(root, class_folders):
    class_folders()
    Image.fromarray(GREYS[1, ..., 0].astype(np.uint16) * 257).save(root / "dog/deep.png")
    data = load(str(root))
    assert data.pixel_range is None
    assert np.array_equal(data.images[-1, ..., 0], GREYS[1, ..., 0])


@pytest.mark.parametrize("name", ["a.avif", "a.heif"])
def test_avif_is_read_upright(root, name):
    tall, exif = np.zeros((32, 16, 3), np.uint8), Image.Exif()
    tall[:16], exif[0x0112] = 255, 6
    Image.fromarray(np.rot90(tall)).save(root / name, "AVIF", exif=exif)
    [pixels] = decode_files([root / name], tall.shape)
    assert np.abs(pixels - tall.astype(int)).mean() < 3


def test_a_dark_test_split_stays_dark(root):
    train, test = GREYS.astype(np.uint16) * 16, GREYS[:2].astype(np.uint16)
    np.savez(root / "set.npz", x_train=train, y_train=[0, 1] * 6, x_test=test, y_test=[0, 1])
    data = load(str(root / "set.npz"))
    assert data.images[data.test].max() == 16


def test_a_few_twelve_bit_images_do_not_turn_black(root, class_folders):
    class_folders()
    Image.fromarray(GREYS[0, ..., 0].astype(np.uint16) * 16).save(root / "dog/deep.png")
    assert np.array_equal(load(str(root)).images[-1, ..., 0], GREYS[0, ..., 0])
