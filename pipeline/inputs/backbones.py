"""The backbones that a search names, fetched and checked before Ray starts."""

from collections.abc import Callable
from pathlib import Path

from pipeline.options import Options
from pipeline.record.folder import opens
from pipeline.record.record import Record
from search_spaces.dimensions import Choice
from search_spaces.schema import Request, backbones_in, read_space
from search_spaces.space import Values
from vit.backbone import hub
from vit.backbone.source import Source, is_path, open_source
from vit.backbone.spec import WEIGHT_SHAPING
from vit.data import Dataset
from vit.data import source as readers
from vit.data.loading import usual_size
from vit.data.sizing import is_large_enough
from vit.errors import InputError
from vit.params import NO_BACKBONE
from vit.tasks import load_spec

Say = Callable[[str], None]


def is_default(options: Options) -> bool:
    return options.space.lower() == "default" and not Path(options.space).exists()


def takes_backbone(task: str | None) -> bool:
    """A probe has one answer for an image, and none for its pixels. So has any inferred task."""
    return not (task and load_spec(task).head((1, 1, 1), ()).dense)


def suits_backbone(options: Options, loaded: Dataset | None) -> bool:
    if loaded:
        return takes_backbone(options.task or loaded.task) and is_large_enough(*loaded.shape[:2])
    flags = {"image_size", "image_column", "label_column", "group", "exclude"}
    task = load_spec(options.task).reads if options.task else None
    reading = readers.Options(task=task, **options.model_dump(include=flags))
    return takes_backbone(options.task) and is_large_enough(*usual_size(options.data, reading))


def finetuning(names: list[str]) -> Request:
    """The preset, on these backbones."""
    return read_space("finetune") | {"backbone": Choice(values=tuple(names))}


def available_defaults(say: Say) -> list[str]:
    """Downloads them. Raises `hub.Unavailable` if none can be had."""
    names, errors = [], []
    for name in backbones_in(read_space("finetune")):
        try:
            hub.fetch(name, hub.facts_of(name), say)
            names.append(name)
        except hub.Unavailable as error:
            errors.append(error)
    if not names:
        raise errors[0]
    for missing in errors:
        say(f"The search goes on with {', '.join(names)} alone. {missing}")
    return names


def with_flag(request: Request, options: Options) -> Request:
    """--backbone takes the place of any that the space names."""
    if not options.backbone:
        return request
    if options.backbone.lower() == NO_BACKBONE:
        if backbones_in(request):
            raise InputError(f"--space {options.space} needs a backbone. Give --space scratch.")
        return request
    if options.space.lower() == "scratch":
        raise InputError("--space scratch starts from no backbone. Leave out one of the two flags.")
    if is_default(options):
        return finetuning([options.backbone])
    return request | {"backbone": Choice(values=(options.backbone,))}


def open_sources(request: Request, stored: Record | None, say: Say) -> dict[str, Source]:
    """A stored search goes on with its own copy of a download, whatever the Hub has now."""
    copies = stored.plan.backbones if stored else {}

    def is_kept(name: str) -> bool:
        has_copy = stored and name in copies and opens(stored.folder.path / copies[name].file)
        return bool(has_copy) and not is_path(name)

    return {name: open_source(name, say) for name in backbones_in(request) if not is_kept(name)}


def implied_by(source: Source) -> Values:
    params = source.config.params
    fixed = params.model_dump(include=WEIGHT_SHAPING - {"backbone", "patch_size"})
    return fixed | {"native_patch": params.embedded_patch}
