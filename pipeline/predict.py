"""Use a search's model on image files: `python -m pipeline.predict DIR IMAGES...`."""

import csv
import io
import signal
import sys
from collections.abc import Iterator
from itertools import batched, count
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from pipeline.system.imports import uncollected
from pipeline.terminal.command import exit_statuses, parse
from pipeline.wording import as_text
from vit.errors import InputError
from vit.files import write_whole
from vit.memory import keep_freed_memory
from vit.model_config import ModelConfig, find_model
from vit.params import Settings
from vit.tasks import load_spec

if TYPE_CHECKING:
    from vit.data.decode import Pixels
    from vit.predictor import Predictor

FILES_AT_ONCE = 1024


class Options(Settings):
    """Label images with a search's best model, as CSV. Or denoise them."""

    search: Path = Field(title="DIR", description="A search's folder, or its best/.")
    images: list[Path] = Field(
        title="IMAGES", description="Image files, folders of them, and tables of their paths."
    )
    out: Path | None = Field(
        None,
        title="PATH",
        description="A file for the CSV, which is otherwise printed. For a denoiser, the folder "
        "for its images: by default denoised.",
    )
    probabilities: bool = Field(False, description="Add a column for each class's probability.")
    image_column: str | None = Field(
        None, title="NAME", description="A table's column of images, if that is ambiguous."
    )
    skip_unreadable: bool = Field(False, description="Pass over files that cannot be decoded.")
    add_noise: bool = Field(
        False, description="Give a denoiser's images the noise of its training."
    )


def predict(options: Options) -> Iterator[tuple[str, ...]]:
    """A header, and then a row for each image."""
    from vit.data.loading import files_to_predict

    model = find_model(options.search)
    files, config = files_to_predict(options.images, options.image_column), ModelConfig.read(model)
    folder, number = options.out or Path("denoised"), 0
    if config.head.dense:
        _require_free_names(files, folder)
    if options.probabilities and not config.classes:
        raise InputError(f"A model for --task {config.task} gives no --probabilities.")
    with uncollected():
        from vit.predictor import load_for_use  # late: bad input is refused before torch loads

    predictor, task = load_for_use(model), load_spec(config.task)
    for paths, images in _batches(files, predictor, options.skip_unreadable):
        if options.add_noise:
            images, predictions = predictor.predict_corrupted(images)
        else:
            predictions = predictor.predict(images)
        columns = dict(task.columns(images, predictions, config.classes, config.calibration))
        for place, name in enumerate(config.classes if options.probabilities else ()):
            columns[f"p({name})"] = [f"{each:.4f}" for each in predictions[:, place]]
        if not number:
            yield "path", *columns
        for path, *values in zip(paths, *columns.values(), strict=True):
            cells = (
                value if isinstance(value, str) else _saved(value, folder, number, path, name)
                for name, value in zip(columns, values, strict=True)
            )
            yield str(path), *cells
            number += 1


def _write_csv(options: Options) -> None:
    from vit.data.outputs import holds_predictions

    rows = (map(as_text, row) for row in predict(options))
    if not options.out or ModelConfig.read(find_model(options.search)).head.dense:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    is_folder = options.out.is_dir() or not (options.out.suffix or options.out.exists())
    file = options.out / "predicted.csv" if is_folder else options.out
    if file.exists() and not holds_predictions(file):
        raise InputError(f"{file} would be overwritten. Move it, or give another --out.")
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    content = text.getvalue().encode(errors="surrogateescape")
    if file.exists() and file.read_bytes() != content:  # its labels may have been corrected
        names = (file.with_stem(f"{file.stem}-old{number}") for number in count(1))
        kept = file.rename(next(name for name in names if not name.exists()))
        print(f"The earlier {file} is now {kept}.", file=sys.stderr)
    write_whole(file, content)
    print(f"Wrote {file}.", file=sys.stderr)


def _batches(
    files: list[Path], predictor: "Predictor", skip: bool
) -> Iterator[tuple[list[Path], "Pixels"]]:
    import numpy as np

    from vit.data import decode_files

    def readable() -> Iterator[tuple[Path, "Pixels"]]:
        results = decode_files(files, predictor.config.shape, predictor.config.pixel_range)
        for path, pixels in zip(files, results, strict=True):
            if not isinstance(pixels, InputError):
                yield path, pixels
            elif skip:
                print(pixels, file=sys.stderr)
            else:
                raise InputError(f"{pixels} Or pass --skip-unreadable.")

    for batch in batched(readable(), FILES_AT_ONCE, strict=False):
        yield [path for path, _ in batch], np.stack([pixels for _, pixels in batch])


def _require_free_names(files: list[Path], out: Path) -> None:
    """Only images that an earlier `predict` wrote may be replaced."""
    from vit.data.outputs import WRITTEN_IMAGES, is_written_image

    stems = {file.stem for file in files}
    for path in out.iterdir() if out.is_dir() else ():
        stem = path.stem.partition("-")[2].rpartition("-")[0]
        if WRITTEN_IMAGES.fullmatch(path.name) and stem in stems and not is_written_image(path):
            raise InputError(f"{path} would be overwritten. Move it, or give another --out.")


def _saved(pixels: "Pixels", out: Path, number: int, source: Path, column: str) -> str:
    from vit.data.outputs import write_image

    out.mkdir(parents=True, exist_ok=True)
    write_image(pixels, file := out / f"{number}-{source.stem}-{column}.png")
    return str(file)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    keep_freed_memory()
    with exit_statuses():
        _write_csv(parse(Options, "predict"))
