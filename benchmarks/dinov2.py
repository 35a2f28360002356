"""DINOv2-S, as a search sets it up and as timm does."""

import tempfile
from functools import cache
from pathlib import Path

import timm
from torch import nn

from pipeline.inputs.backbones import implied_by
from pipeline.planning.finetune import RATES, RECIPE
from vit.backbone.source import Source, open_source
from vit.params import Params
from vit.training.job import Job

NAME, PATCH = "vit_small_patch14_dinov2.lvd142m", 14


def params() -> Params:
    """All blocks train, with AdamW."""
    own = {"backbone": NAME, "patch_size": PATCH, "optimizer": "adamw", "lr": RATES["adamw"]}
    return Params.model_validate(implied_by(_source()) | RECIPE | own)


def starting(job: Job, side: int) -> tuple[Job, Path]:
    """`job` from the real weights, and the folder that holds them."""
    backbone, home = _source().backbone((side, side, 3), is_init=True), Path(_home().name)
    (home / backbone.file).write_bytes(_source().content())
    return job.replace(backbone=backbone, cpu_bf16=True), home


def in_timm(side: int, classes: int) -> nn.Module:
    return timm.create_model(NAME, img_size=side, num_classes=classes)


@cache
def _source() -> Source:
    return open_source(NAME, print)


@cache
def _home() -> tempfile.TemporaryDirectory[str]:
    """It is removed at exit."""
    return tempfile.TemporaryDirectory()
