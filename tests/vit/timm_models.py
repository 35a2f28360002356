"""Small timm ViTs with random weights, which stand in for pretrained ones."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import VisionTransformer

from vit.backbone.hub import KNOWN

TINY = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 3, "num_heads": 2}


def tiny_timm(**changes):
    """With LayerScale, and with no weight left at 0 or 1, where a mix-up would not show."""
    torch.manual_seed(0)
    settings = TINY | {"init_values": 0.5, "num_classes": 0, "dynamic_img_size": True} | changes
    model = VisionTransformer(**settings).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.pos_embed.data *= 10  # so that its features say where things are
    return model


def save_timm(model, folder):
    config = {"model_args": {"num_heads": model.blocks[0].attn.num_heads}}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), file := folder / "model.safetensors")
    return file


def hub_cache(folder, names=KNOWN):
    """The environment in which the default backbones are tiny ones, and have been downloaded."""
    for name in names:
        home, heads = folder / f"models--timm--{name}", KNOWN[name].heads
        for part in ("refs", "snapshots/abc"):
            (home / part).mkdir(parents=True)
        (home / "refs/main").write_text("abc")
        save_timm(tiny_timm(embed_dim=8 * heads, num_heads=heads), home / "snapshots/abc")
    return {"HF_HUB_CACHE": str(folder)}


def fetch(name, cache, offline=False):
    """What opening it says, and then its file. huggingface_hub reads its settings at the import."""
    script = f"from vit.backbone.source import *; print(open_source({name!r}, print).file)"
    hub = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": str(int(offline))}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    if "cannot be fetched" in done.stderr and not offline:
        pytest.skip("needs the Hugging Face Hub")
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
