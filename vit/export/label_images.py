"""Runs the model beside this file on images, and prints CSV.

    pip install onnxruntime pillow numpy
    python label_images.py IMAGES_OR_FOLDERS...

A denoiser's images go to a new folder.
"""

import csv
import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

HERE = Path(__file__).parent
MODEL = json.loads((HERE / "model.json").read_text())
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".gif"}
SUFFIXES |= {".ppm", ".pgm"}


def pixels_of(file: Path) -> np.ndarray:
    """uint8 (H, W, C), as in training: upright, on white, and stretched to the model's size."""
    height, width, channels = MODEL["shape"]
    with file.open("rb") as stream, Image.open(stream) as opened:
        if MODEL["pixel_range"] and "RGB;16" in str(opened.tile):
            raise OSError("Pillow would read this deep colour image as nearly black")
        opened.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes at a smaller scale
        is_negative = getattr(opened, "tag_v2", {}).get(262) == 0  # a TIFF's WhiteIsZero
        image = ImageOps.exif_transpose(opened)
    if image.mode[0] in "IF":  # grey, with more than 8 bits
        black, white = MODEL["pixel_range"] or (0, 1 if image.mode == "F" else 65535)
        grey = np.rint((np.asarray(image, float) - black) * (255 / (white - black))).clip(0, 255)
        image = Image.fromarray((255 - grey if is_negative else grey).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(image).reshape(height, width, channels)


@cache
def new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="denoised-", dir="."))


def cells_of(number: int, file: Path, output: np.ndarray) -> dict[str, str]:
    classes = np.array(MODEL["classes"])
    match MODEL["task"]:
        case "classify":
            return {"label": classes[output.argmax()], "confidence": f"{output.max():.4f}"}
        case "multilabel":
            given = output >= (MODEL["thresholds"] or 0.5)
            confidence = np.where(given, output, 1 - output).min()
            return {"label": "|".join(classes[given]), "confidence": f"{confidence:.4f}"}
        case "denoise":
            cleaned = new_folder() / f"{number}-{file.stem}.png"
            Image.fromarray(output[..., 0] if output.shape[2] == 1 else output).save(cleaned)
            return {"cleaned": str(cleaned)}
        case _:
            return {"predicted": f"{output[0]:.7g}"}


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = sorted(path.glob("[!.]*"))
    wanted = (each for each in visible if each.is_dir() or each.suffix.lower() in SUFFIXES)
    return [file for each in wanted for file in files_in(each)]


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell such as `=cmd()` as a formula."""
    is_number = cell.lstrip("-").replace(".", "").replace("e-", "").replace("e+", "").isdecimal()
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) and not is_number else cell


def main(paths: list[str]) -> None:
    session = onnxruntime.InferenceSession(HERE / "model.onnx", providers=["CPUExecutionProvider"])
    table = csv.writer(sys.stdout, lineterminator="\n")
    if not (files := [file for path in paths for file in files_in(Path(path))]):
        sys.exit(f"No images were given. {__doc__}")
    for number, file in enumerate(files):
        try:
            [output] = session.run(None, {"images": pixels_of(file)[None]})[0]
            row = {"path": str(file)} | cells_of(number, file, output)
        except OSError as error:
            sys.exit(f"{file}: {error}")
        if not number:
            table.writerow(row.keys())
        table.writerow(map(as_text, row.values()))


if __name__ == "__main__":
    main(sys.argv[1:])
