"""A script that prints, as JSON, what timm knows of a model: NAME

It is a process of its own, so that the driver never imports torch. It exits with the reason if our
model cannot compute the same.
"""

import json
import sys
from typing import Any


def facts(name: str) -> list[object]:
    import timm
    import torch
    from timm.models.vision_transformer import Block, VisionTransformer

    if not timm.is_model(name):
        sys.exit("it is neither a file, nor a search's folder, nor a model that timm knows")
    with torch.device("meta"):
        model = timm.create_model(name)
    if type(model) is not VisionTransformer or type(block := model.blocks[0]) is not Block:
        sys.exit(f"it is a {type(model).__name__}, and not a plain ViT")
    features = {
        "register tokens": model.num_reg_tokens > 0,
        "no class token": model.cls_token is None,
        "a norm before the first block": not isinstance(model.norm_pre, torch.nn.Identity),
        f"the MLP {type(block.mlp).__name__}": type(block.mlp).__name__ != "Mlp",
        f"the activation {type(block.mlp.act).__name__}": type(block.mlp.act).__name__ != "GELU",
        "another norm than LayerNorm at 1e-6": not isinstance(block.norm1, torch.nn.LayerNorm)
        or block.norm1.eps != 1e-6,
    }
    for feature in (feature for feature, is_there in features.items() if is_there):
        sys.exit(f"it has {feature}")
    config: Any = model.pretrained_cfg
    if not config.get("hf_hub_id"):
        sys.exit("timm has no weights of that name on the Hugging Face Hub")
    heads, licence = block.attn.num_heads, config.get("license")
    return [heads, config["mean"], config["std"], licence, config["hf_hub_id"]]


if __name__ == "__main__":
    print(json.dumps(facts(sys.argv[1])))
