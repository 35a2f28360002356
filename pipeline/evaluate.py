"""Score finished searches on new images: `python -m pipeline.evaluate DIR... DATA`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pipeline.options import ReadingOptions
from pipeline.system.imports import uncollected
from pipeline.terminal.command import exit_statuses, parse, validated
from pipeline.wording import counted

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pipeline.analysis.evaluation import Evaluation
    from vit.data.in_memory import Data

Search = str | os.PathLike[str]


class Options(ReadingOptions):
    """Score a search's model on labelled images that it has not seen. Several are compared."""

    searches: list[Path] = Field(title="DIR", description="Folders of finished searches.")
    data: str = Field(title="DATA", description="Labelled images, in any form that --data takes.")
    as_json: bool = Field(
        False, alias="json", description="Print all figures and every mistake, as JSON."
    )


def evaluate(searches: Search | Sequence[Search], data: "Data", **flags: Any) -> "Evaluation":
    """`flags` say how to read `data`, as in a search. Raises `InputError`."""
    from pipeline.analysis.evaluation import Evaluation, Scored, compare, evaluate_model
    from pipeline.inputs.new_images import read_new_images
    from pipeline.record.opening import open_record
    from vit.data.in_memory import as_source
    from vit.model_config import find_model

    reading = validated(ReadingOptions, flags)
    folders = [searches] if isinstance(searches, str | os.PathLike) else searches
    records = [open_record(_home(Path(folder))) for folder in folders]
    models = [find_model(record.folder.path) for record in records]
    new = read_new_images(records, as_source(data, reading.image_column), reading)
    with uncollected():  # late: bad input is refused before torch loads
        from vit.predictor import load_for_use
        from vit.training.evaluation import score

    scored = [
        Scored(record, images, *score(load_for_use(model), images))
        for record, model, images in zip(records, models, new.for_each, strict=True)
    ]
    first, *others = scored
    return Evaluation(
        data=first.data.name,
        images=len(first.data.test),
        seen=new.seen,
        notes=new.notes,
        models=[evaluate_model(each, new.leaks, first.record.plan.objective) for each in scored],
        comparisons=[compare(first, each) for each in others],
    )


def _home(folder: Path) -> Path:
    """`best/` stands for its search."""
    is_best = folder.name == "best" and not (folder / "settings.yaml").exists()
    return folder.parent if is_best else folder


def _in_words(evaluation: "Evaluation") -> Iterator["RenderableType"]:
    from pipeline.analysis.evaluation import about_shifts
    from pipeline.terminal.tables import class_table, mistake_table

    yield f"{evaluation.data}: {counted(evaluation.images, 'image')} to score"
    yield from evaluation.notes
    for model in evaluation.models:
        yield from ["", f"{model.search}:"] if evaluation.comparisons else [""]
        yield from model.standing.sentences
        yield from (f"  {each.label:<12}{each.value} {each.note}" for each in model.remarks)
        yield from about_shifts(model)
        if model.classes:
            yield ""
            yield class_table(model.classes, rest="--json")
        if model.mistakes:
            rows = [
                (each.path, each.label, each.predicted, each.confidence) for each in model.mistakes
            ]
            yield ""
            yield mistake_table(rows)
    if evaluation.comparisons:
        yield from ["", *(each.sentence for each in evaluation.comparisons)]


def _main(options: Options) -> None:
    from pipeline.terminal.display import Display
    from vit.memory import keep_freed_memory

    keep_freed_memory()
    flags = options.model_dump(include=set(ReadingOptions.model_fields))
    evaluation = evaluate(options.searches, options.data, **flags)
    if options.as_json:
        print(evaluation.model_dump_json(indent=2))
    else:
        Display().say(*_in_words(evaluation))


if __name__ == "__main__":
    with exit_statuses():
        _main(parse(Options, "evaluate"))
