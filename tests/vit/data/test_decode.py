import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import OPEN_INFO

from vit.data import load
from vit.data.decode import decode, native_shape
from vit.data.sizing import choose_shape
from vit.errors import InputError


def encode(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


GREY = np.arange(0, 240, 5, dtype=np.uint8).reshape(6, 8, 1)
XMP = b'<rdf:Description tiff:Orientation="6"/>'


def directory(entries, order="<", link=0):
    """A TIFF or EXIF directory of (tag, type, count, four bytes) entries."""
    packed = b"".join(struct.pack(order + "HHL4s", *entry) for entry in entries)
    return struct.pack(order + "H", len(entries)) + packed + struct.pack(order + "L", link)


def tiff(*pages, order="<", last_link=0):
    """An uncompressed TIFF of (pixels, tags) pages, since Pillow writes few kinds."""
    file, link = bytearray(b"II*\0\0\0\0\0" if order == "<" else b"MM\0*\0\0\0\0"), 4
    for values, given in pages:
        height, width, bands = values.shape
        tags = {
            Tag.ImageWidth: width,
            Tag.ImageLength: height,
            Tag.BitsPerSample: [8 * values.itemsize] * bands,
            Tag.PhotometricInterpretation: 1,
            Tag.StripOffsets: len(file),
            Tag.SamplesPerPixel: bands,
            Tag.StripByteCounts: values.nbytes,
            Tag.SampleFormat: 3 if values.dtype.kind == "f" else 1,
        } | given
        file += values.astype(values.dtype.newbyteorder(order)).tobytes()
        entries = []
        for tag, value in sorted(tags.items()):
            data = np.array(value, order + "u2").tobytes()
            field = data if len(data) <= 4 else struct.pack(order + "L", len(file))
            entries.append((tag, 3, len(data) // 2, field))
            file += data
        struct.pack_into(order + "L", file, link, len(file))
        file += directory(entries, order, last_link)
        link = len(file) - 4
    return bytes(file)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def as_stored(file):
    return decode(file, native_shape(file))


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
    exif[Tag.Orientation] = 6
    file = encode(Image.fromarray(np.rot90(upright[..., 0])), format, exif=exif)
    assert native_shape(file)[:2] == (32, 16)
    assert ((decode(file, (32, 16, 1)) > 127) == (upright > 127)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("format", "options"),
    [(format, {}) for format in ("JPEG", "PNG", "WEBP", "TIFF")]
    + [("TIFF", {"compression": "tiff_lzw"})],
)
def test_a_path_and_its_bytes_are_turned_as_pillow_turns_them(root, format, options, orientation):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    file = encode(Image.fromarray(GREY[..., 0]), format, exif=exif, **options)
    (root / "turned").write_bytes(file)
    expected = np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert expected.shape[:2] == ((8, 6) if orientation > 4 else (6, 8))
    assert np.array_equal(as_stored(file), expected)
    assert np.array_equal(as_stored(root / "turned"), expected)


def test_pillow_never_gets_a_path(root, monkeypatch):
    """Before 13.1 it garbles a rotated TIFF then, which a later Pillow cannot show."""
    (root / "a.tif").write_bytes(tiff((GREY, {Tag.Orientation: 6})))
    given, real = [], Image.open
    monkeypatch.setattr(
        Image, "open", lambda fp, **options: given.append(fp) or real(fp, **options)
    )
    assert np.array_equal(as_stored(root / "a.tif"), np.rot90(GREY, -1))
    assert given and all(hasattr(file, "read") for file in given)


@pytest.mark.parametrize("place", ["eXIf", "raw profile", "XMP"])
@pytest.mark.parametrize("offset", [33, -12], ids=["before the pixels", "after them"])
def test_a_png_is_measured_upright_without_decoding(place, offset, monkeypatch):
    exif = HEAD + directory([TURNED])
    metadata = {
        "eXIf": chunk(b"eXIf", exif[6:]),
        "raw profile": chunk(b"tEXt", b"Raw profile type exif\0\nexif\n32\n" + exif.hex().encode()),
        "XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
    }[place]
    plain = encode(Image.fromarray(GREY[..., 0]))
    file = plain[:offset] + metadata + plain[offset:]
    assert np.array_equal(decode(file, (8, 6, 1)), np.rot90(GREY, -1))
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))
    assert native_shape(file) == (8, 6, 1)
    assert native_shape(plain) == (6, 8, 1)


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF"])
def test_shape_and_pixels_agree_on_an_orientation_in_xmp(format):
    options = {"tiffinfo": {Tag.XMLPacket: XMP}} if format == "TIFF" else {"xmp": XMP}
    file = encode(Image.fromarray(GREY[..., 0]), format, **options)
    expected = np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert np.array_equal(as_stored(file), expected)


HEAD = b"Exif\0\0II*\0\x08\0\0\0"
TURNED = (Tag.Orientation, 3, 1, b"\x06")
MALFORMED = {  # each with its number of quarter turns
    "no header": (b"Exif\0\0not a TIFF header", 0),
    "half a header": (HEAD[:11], 0),
    "no directory": (HEAD, 0),
    "orientation as text": (HEAD + directory([(Tag.Orientation, 2, 2, b"x")]), 0),
    "orientation 9": (HEAD + directory([(Tag.Orientation, 3, 1, b"\x09")]), 0),
    "resolution as text": (HEAD + directory([TURNED, (Tag.XResolution, 2, 3, b"72")]), 1),
    "resolution as a byte": (
        HEAD
        + directory([TURNED, (Tag.XResolution, 1, 1, b"H"), (Tag.ResolutionUnit, 3, 1, b"\2")]),
        1,
    ),
    "resolution beyond the end": (HEAD + directory([TURNED, (Tag.XResolution, 5, 99, b"\x08")]), 1),
    "make as a float": (HEAD + directory([(Tag.Make, 11, 1, b"abcd"), TURNED]), 1),
    "make beyond the end": (HEAD + directory([(Tag.Make, 2, 99, b"\xff\xff"), TURNED]), 1),
    "GPS at a negative offset": (HEAD + directory([TURNED, (Tag.GPSInfo, 9, 1, b"\xff" * 4)]), 1),
    "cut short": (HEAD + directory([TURNED, (Tag.Software, 2, 2, b"x")])[:-10], 1),
}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("fault", MALFORMED)
@pytest.mark.parametrize("options", [{}, {"dpi": (72, 72)}])  # without, Pillow looks in the EXIF
def test_malformed_exif_is_read_as_far_as_it_goes(format, fault, options):
    exif, turns = MALFORMED[fault]
    image = Image.fromarray(GREY[..., 0])
    expected = np.rot90(as_stored(encode(image, format)), -turns)
    assert np.array_equal(as_stored(encode(image, format, exif=exif, **options)), expected)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("photometric", [0, 1], ids=["WhiteIsZero", "BlackIsZero"])
@pytest.mark.parametrize("deep", [GREY * np.uint16(257), GREY / np.float32(255)], ids=["16", "32"])
def test_a_deep_tiff_looks_like_its_eight_bit_twin(deep, photometric, order):
    known = (b"MM", 0, (1,), 1, (16,), ()) in OPEN_INFO
    if (order, photometric, deep.itemsize) == (">", 0, 2) and not known:
        pytest.skip("this Pillow cannot open it")
    tags = {Tag.PhotometricInterpretation: photometric, Tag.Orientation: 6}
    expected = np.rot90(GREY if photometric else 255 - GREY, -1)
    assert np.array_equal(as_stored(tiff((GREY, tags), order=order)), expected)
    assert np.array_equal(as_stored(tiff((deep, tags), order=order)), expected)


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_a_tiff_of_several_pages_is_refused(options):
    page = Image.fromarray(GREY[..., 0])
    file = encode(page, "TIFF", save_all=True, append_images=[page, page], **options)
    with pytest.raises(InputError, match=r"TIFF of 3 pages.*save each page"):
        decode(file, (6, 8, 1))


WHOLE, THUMBNAIL = (GREY, {}), (GREY[::2, ::2], {Tag.NewSubfileType: 1})


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "pages",
    [
        [WHOLE, THUMBNAIL, THUMBNAIL],
        [THUMBNAIL, WHOLE],
        [WHOLE, (GREY[::2, ::2], {Tag.SubfileType: 2})],
        [WHOLE, (GREY, {Tag.NewSubfileType: 4, Tag.PhotometricInterpretation: 4})],
    ],
    ids=["pyramid", "thumbnail first", "old tag", "mask"],
)
def test_thumbnails_and_masks_are_not_pages(pages, order):
    assert np.array_equal(as_stored(tiff(*pages, order=order)), GREY)
    with pytest.raises(InputError, match="TIFF of 2 pages"):
        as_stored(tiff(*pages, (GREY, {Tag.NewSubfileType: 2}), order=order))


def test_a_link_to_nowhere_is_not_a_page():
    (itself,) = struct.unpack_from("<L", tiff(WHOLE), 4)
    for link in (itself, 10, 2**31):
        assert np.array_equal(as_stored(tiff(WHOLE, last_link=link)), GREY)


def test_a_stack_with_an_unknown_ending_is_named(root, pixels):
    for name in ("a", "b"):
        (root / "cells" / name).mkdir(parents=True)
        for number in range(5):
            Image.fromarray(pixels(shape=(8, 8, 3))).save(root / "cells" / name / f"{number}.png")
    (root / "cells/a/stack.lsm").write_bytes(tiff(WHOLE, WHOLE))
    with pytest.raises(InputError, match=r"stack\.lsm: it is a TIFF of 2 pages"):
        load(str(root / "cells"))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("planar", [1, 2])
@pytest.mark.parametrize(
    ("photometric", "bands", "extra"),
    [(2, 4, []), (2, 4, [0]), (2, 5, [2, 0]), (5, 5, [0])]
    + [(1, bands, [0] * (bands - 1)) for bands in (2, 3, 13)],
)
def test_a_tiff_with_extra_bands_is_refused(photometric, bands, extra, planar, dtype):
    tags = {Tag.PhotometricInterpretation: photometric, Tag.PlanarConfiguration: planar}
    tags |= {Tag.ExtraSamples: extra} if extra else {}
    with pytest.raises(InputError, match=f"TIFF of {bands} bands.*save the bands"):
        as_stored(tiff((np.ones((6, 8, bands), dtype), tags)))


def test_many_bands_print_nothing(root):
    (root / "a.tif").write_bytes(tiff((np.ones((6, 8, 13), np.uint16), {})))
    code = (
        "import sys, pathlib, vit.data;"
        "list(vit.data.decode_files([pathlib.Path(sys.argv[1])], (8, 8, 1)))"
    )
    # In a new process, since pytest takes over logging.
    run = subprocess.run([sys.executable, "-c", code, root / "a.tif"], capture_output=True)
    assert (run.returncode, run.stderr.strip()) == (0, b"")


@pytest.mark.parametrize(("photometric", "bands", "kind"), [(2, 4, 1), (2, 4, 2), (1, 2, 2)])
def test_a_tiffs_alpha_band_is_alpha(photometric, bands, kind):
    drawing = np.zeros((6, 8, bands), np.uint8)
    drawing[2, :, -1] = 255
    file = tiff((drawing, {Tag.PhotometricInterpretation: photometric, Tag.ExtraSamples: kind}))
    assert as_stored(file)[:4, 0, 0].tolist() == [255, 255, 0, 255]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (tiff(WHOLE)[:8], "damaged or cut short|Invalid dimensions"),  # the latter from Pillow 11
        (tiff((GREY.astype(np.uint64), {})), "cannot read .save it as 8-bit"),
        (b"some notes", "it is not a JPEG"),
    ],
    ids=["cut short", "64-bit", "text"],
)
def test_only_what_is_no_tiff_is_called_no_tiff(file, cause):
    with pytest.raises(InputError, match=cause):
        native_shape(file)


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
    assert choose_shape([(*size, 1) for size in sizes], asked, False, notes) == (*expected, 1)
    assert bool(notes) == (sizes != [expected])
