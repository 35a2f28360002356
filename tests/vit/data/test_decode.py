import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from vit.data.decode import decode, native_shape
from vit.data.sizing import choose_shape
from vit.errors import InputError


def encode(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("format", "mode"),
    [(format, "RGB") for format in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")]
    + [("PNG", "P"), ("PNG", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
)
def test_formats_and_modes_keep_their_colour(format, mode):
    file = encode(Image.new("RGB", (30, 20), (204, 102, 51)).convert(mode), format)
    assert native_shape(file) == (20, 30, 3)
    assert np.abs(decode(file, (8, 16, 3)) - np.array([204, 102, 51])).max() <= 3


@pytest.mark.parametrize("mode", ["1", "L", "LA"])
def test_grey_modes_have_one_channel(mode):
    file = encode(Image.new("L", (8, 8), 255).convert(mode))
    assert native_shape(file) == (8, 8, 1)
    assert (decode(file, (8, 8, 3)) == 255).all()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled(format):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    file = encode(Image.fromarray(ramp * 257), format)
    assert native_shape(file) == (16, 16, 1)
    assert (decode(file, (16, 16, 1))[..., 0] == ramp).all()


def test_integers_of_unknown_range_are_refused():
    file = encode(Image.fromarray(np.full((8, 8), 200, np.int32)), "TIFF")
    with pytest.raises(InputError, match="do not say what white is"):
        decode(file, (8, 8, 1))


def test_floats_of_unknown_range_are_refused():
    file = encode(Image.fromarray(np.full((8, 8), 900, np.float32)), "TIFF")
    with pytest.raises(InputError, match="not 0 to 1"):
        decode(file, (8, 8, 1))


def test_a_drawing_on_a_transparent_ground_stays_visible():
    drawing = np.zeros((8, 8, 4), np.uint8)
    drawing[2, :, 3] = 255
    for picture in (drawing, encode(Image.fromarray(drawing))):
        assert decode(picture, (8, 8, 1))[:4, 0, 0].tolist() == [255, 255, 0, 255]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied(format):
    upright = np.zeros((32, 16, 1), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = encode(Image.fromarray(np.rot90(upright[..., 0])), format, exif=exif)
    assert native_shape(file)[:2] == (32, 16)
    assert ((decode(file, (32, 16, 1)) > 127) == (upright > 127)).all()


@pytest.mark.parametrize("shape", [(8, 12, 3), (40, 40, 1)])
def test_arrays_and_files_are_resized_alike(pixels, shape):
    images = np.stack([pixels(shape=(20, 30, 3)) for _ in range(2)])
    from_files = [decode(encode(Image.fromarray(image)), shape) for image in images]
    assert np.array_equal([decode(image, shape) for image in images], from_files)


def test_a_truncated_file_is_named(root, pixels):
    whole = encode(Image.fromarray(pixels(shape=(64, 64, 3))), "JPEG")
    (root / "half.jpg").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"half\.jpg.*truncated"):
        decode(root / "half.jpg", (8, 8, 3))


def test_too_many_pixels_are_refused_from_the_header():
    file = bytearray(encode(Image.new("L", (8, 8))))
    file[16:24] = struct.pack(">II", 20_000, 20_000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(InputError, match="178956970 pixels"):
        native_shape(bytes(file))


@pytest.mark.parametrize(
    ("sizes", "asked", "expected"),
    [([size], None, size) for size in [(8, 8), (28, 28), (32, 48), (224, 224)]]
    + [
        ([(29, 31)], None, (32, 32)),
        ([(256, 256)], None, (96, 96)),
        ([(3000, 4000), (3000, 4000), (4000, 3000)], None, (80, 112)),
        ([(30, 1000)], None, (8, 128)),
        ([(32, 48)], 16, (16, 16)),
    ],
)
def test_the_default_size(sizes, asked, expected):
    notes = []
    assert choose_shape([(*size, 1) for size in sizes], asked, notes) == (*expected, 1)
    assert bool(notes) == (sizes != [expected])
