"""Hand a search's model over: `python -m pipeline.export DIR --format onnx|timm --out OUT`."""

import json
import operator
import statistics
import tempfile
import timeit
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from pipeline.errors import SearchFailed
from pipeline.options import Lower
from pipeline.terminal.command import exit_statuses, parse, validated
from vit.errors import InputError
from vit.model_config import find_model
from vit.params import Settings

if TYPE_CHECKING:
    import numpy as np

Format = Literal["onnx", "timm"]
TIMED_RUNS = 15
TOLERANCE = 0.02  # of the largest output; rounding makes far less


class Options(Settings):
    """Write a search's model in a form that needs nothing of vit-search, and check it."""

    search: Path = Field(title="DIR", description="A search's folder, or its best/.")
    format: Annotated[Format, Lower] = Field("onnx", description="For onnxruntime, or for timm.")
    out: Path | None = Field(None, title="OUT", description="A folder. By default DIR-FORMAT.")


@dataclass(frozen=True)
class Export:
    folder: Path
    size: int  # in bytes
    images: int  # of the search's own, on which it was compared with `predict`; 0 if on noise
    difference: float  # the largest in any output
    other_labels: int | None  # images that it labels differently, if the task has classes
    latency: float  # seconds for one image, on this CPU
    usage: str
    note: str

    def __str__(self) -> str:
        images = f"{self.images} of the search's images" if self.images else "random pixels"
        labels = {None: "", 0: ", and gives the same labels"}.get(
            self.other_labels, f", and gives {self.other_labels} of them another label"
        )
        return (
            f"Wrote {self.folder}: {self.size / 1e6:,.1f} MB.\n"
            f"On {images}, it differs from predict by at most {self.difference:.2g}{labels}. "
            f"{self.note}".rstrip()
            + "\n"
            f"One image takes {1000 * self.latency:,.1f} ms on this CPU.\n"
            f"Use it: {self.usage}"
        )


def export(search: str | Path, format: Format = "onnx", out: str | Path | None = None) -> Export:
    """Raises `InputError`. `out` may hold an earlier export, but none of its files' namesakes."""
    options = validated(Options, {"search": search, "format": format, "out": out})
    model = find_model(home := options.search.expanduser())
    out = (
        options.out or Path(f"{str(home.resolve()).removesuffix('.safetensors')}-{options.format}")
    ).expanduser()
    from vit.export import to_onnx, to_timm  # late: bad input is refused before torch loads
    from vit.predictor import Predictor

    writer = {"onnx": to_onnx, "timm": to_timm}[options.format]
    _require_free(out, writer.FILES, writer.CONFIG)
    predictor, (images, are_real) = Predictor.load(model), _images_of(model)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out if out.is_dir() else out.parent) as draft:
        exported = writer.write(predictor, Path(draft))
        theirs, ours = exported.predict(images), predictor.predict(images)
        difference = float(abs(theirs.astype(float) - ours).max())
        scale = max(float(abs(ours).max()), 1)
        if not difference <= TOLERANCE * scale:
            raise SearchFailed(
                f"The export differs from predict by {difference:.2g}, so it is not kept."
            )
        out.mkdir(exist_ok=True)
        for name in sorted(writer.FILES, key=lambda name: name != writer.CONFIG):  # the mark first
            Path(draft, name).replace(out / name)
    seconds = timeit.repeat(lambda: exported.predict(images[:1]), number=1, repeat=TIMED_RUNS)
    note = ""
    if exported.predict_as_resized:
        moved = abs(exported.predict_as_resized(images) - ours).max() / scale
        note = f"Its library resizes in another way, which moves outputs by up to {moved:.1%}."
    labels = map(predictor.as_labels, (theirs, ours))
    return Export(
        folder=out,
        size=sum((out / name).stat().st_size for name in writer.FILES),
        images=len(images) if are_real else 0,
        difference=difference,
        other_labels=sum(map(operator.ne, *labels, strict=True)) if predictor.classes else None,
        latency=statistics.median(seconds),
        usage=exported.usage.format(folder=out),
        note=note,
    )


def _require_free(out: Path, files: tuple[str, ...], config: str) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder as --out.")
    with suppress(OSError, ValueError, AttributeError):
        if json.loads((out / config).read_bytes()).get("exported_by") == "vit-search":
            return
    if taken := [name for name in files if (out / name).exists()]:
        raise InputError(f"{out / taken[0]} would be overwritten. Move it, or give another --out.")


def _images_of(model: Path) -> tuple["np.ndarray", bool]:
    """Those that its search keeps for the report, and whether there were any."""
    import numpy as np

    from pipeline.record.opening import open_record
    from vit.model_config import ModelConfig

    with suppress(InputError):
        if len(images := open_record(model.absolute().parents[1]).kept_images()):
            return images, True
    shape = ModelConfig.read(model).shape
    return np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8), False


if __name__ == "__main__":
    with exit_statuses():
        print(export(**dict(parse(Options, "export"))))
