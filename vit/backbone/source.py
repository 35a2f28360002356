"""From what a user names to weights in our own format. No torch, and no pickle."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save

from vit.backbone import hub
from vit.backbone.from_timm import TimmFacts, convert
from vit.backbone.spec import INIT_FILE, Backbone, file_hash
from vit.errors import InputError
from vit.model_config import CONFIG_KEY, ModelConfig, find_model
from vit.shapes import Normalisation, Shape
from vit.tasks.spec import Arrays
from vit.tensor_files import read_floats, read_metadata


@dataclass(frozen=True)
class Source:
    name: str
    file: Path
    config: ModelConfig
    converted: Arrays | None = None  # unless `file` is in our format
    licence: str | None = None

    def backbone(self, shape: Shape, is_init: bool = False) -> Backbone:
        """For images of `shape`. Between grey and colour its own normalisation does not apply."""
        sha256, config = file_hash(self.file), self.config
        return Backbone(
            name=os.fsencode(self.name).decode(errors="replace"),
            sha256=sha256,
            normalisation=config.normalisation if config.shape[2] == shape[2] else None,
            file=INIT_FILE if is_init else f"backbones/{sha256[:16]}.safetensors",
            licence=self.licence,
        )

    def content(self) -> bytes:
        if self.converted is None:
            return self.file.read_bytes()
        return save(self.converted, {CONFIG_KEY: self.config.model_dump_json()})


def is_path(name: str) -> bool:
    return name.endswith(".safetensors") or os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def own_model(file: Path) -> Source:
    return Source(str(file), file, ModelConfig.read(file))


def open_source(name: str, say: Callable[[str], None]) -> Source:
    """`name` is timm's, or a path. Raises `hub.Unavailable` if a download fails."""
    if not is_path(name):
        facts = hub.facts_of(name)
        return _from_timm(name, hub.fetch(name, facts, say), facts)
    file = find_model(Path(name).expanduser())
    try:
        is_ours = CONFIG_KEY in read_metadata(file)
    except SafetensorError:
        raise InputError(f"The backbone {file} is damaged, or is no safetensors file.") from None
    if is_ours:
        return Source(name, file, ModelConfig.read(file))
    source = _from_timm(name, file, _facts_beside(file))
    heads, (mean, _) = source.config.params.heads, source.config.normalisation
    say(f"{name} is taken to have {heads} heads, and the mean {mean}. A config.json can say more.")
    return source


def _from_timm(name: str, file: Path, facts: TimmFacts) -> Source:
    try:
        arrays, config = convert(read_floats(file), facts)
    except (ValueError, SafetensorError) as error:
        raise InputError(f"The backbone {name} cannot be used: {error}.") from None
    return Source(name, file, config, arrays, facts.licence)


def _facts_beside(file: Path) -> TimmFacts:
    """Weights do not show their heads or their normalisation, but timm saves a config with them."""
    config = file.with_name("config.json")
    try:
        written = json.loads(config.read_bytes()) if config.exists() else {}
        inputs, default = written.get("pretrained_cfg", {}), hub.IMAGENET
        mean, std = tuple(inputs.get("mean", default.mean)), tuple(inputs.get("std", default.std))
        return TimmFacts(written.get("model_args", {}).get("num_heads"), Normalisation(mean, std))
    except ValueError, AttributeError, TypeError:
        raise InputError(
            f"{config} is not the config of a timm model. Mend or remove it."
        ) from None
