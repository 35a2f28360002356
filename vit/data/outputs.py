"""What vit-search itself writes. Wherever it lies, it is not data."""

import os
import re
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from vit.data.cache import cache_folder
from vit.data.decode import Pixels, as_image

JOURNAL_FILE, ARTIFACTS_FOLDER = "study.log", "mlruns"
SEARCH_ENTRIES = {"best", "trials", "trials.parquet", "summary.json", "report.html"}
SEARCH_ENTRIES |= {"images.csv", "predictions.csv", "doubts.csv"}
# MLflow's stores, and the logs of jobs. They change while a search runs.
RECORDS = re.compile(r"\.(db|sqlite3?)(-journal|-wal|-shm)?$|\.log$|^nohup\.out$")
WRITTEN_IMAGES = re.compile(r"\d+-.*-(noisy|cleaned)\.png")
# The headers that `predict` writes
PREDICTIONS = re.compile(rb'path,(label,confidence(,"?p\(.*)?|predicted|noisy,cleaned)')
SOFTWARE = "vit-search"


def is_output(entry: os.DirEntry[str]) -> bool:
    if entry.name in SEARCH_ENTRIES and _holds_search(Path(entry.path).parent):
        return True
    if not entry.is_dir():
        is_csv = entry.name.lower().endswith(".csv")
        return RECORDS.search(entry.name) is not None or (is_csv and holds_predictions(Path(entry)))
    path = Path(entry.path)
    is_cache = path.name == cache_folder().name and path.resolve() == cache_folder().resolve()
    return is_cache or path.name in (ARTIFACTS_FOLDER, "mlartifacts") or _holds_search(path)


def write_image(pixels: Pixels, path: Path) -> None:
    """As a PNG that says who wrote it."""
    info = PngInfo()
    info.add_text("Software", SOFTWARE)
    as_image(pixels).save(path, pnginfo=info)


def is_written_image(path: str | Path) -> bool:
    if not WRITTEN_IMAGES.fullmatch(os.path.basename(path)):  # noqa: PTH119 (Paths are slow)
        return False
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == SOFTWARE
    except OSError:
        return False


def holds_predictions(file: Path) -> bool:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as table:
        return PREDICTIONS.fullmatch(table.readline(100).rstrip()) is not None


def _holds_search(folder: Path) -> bool:
    return any(
        all(os.path.exists(folder / each) for each in (JOURNAL_FILE, name))  # noqa: PTH110
        for name in ("settings.yaml", ".lock")
    )
