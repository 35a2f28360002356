"""timm's ViT as a careful user would set it up, for any of our configurations."""

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from benchmarks import dinov2
from vit.params import Params
from vit.shapes import Shape


def build(params: Params, shape: Shape, classes: int) -> nn.Module:
    """timm drops tokens only by removing them."""
    if params.backbone == dinov2.NAME:
        return dinov2.in_timm(shape[0], classes)
    return VisionTransformer(
        img_size=shape[:2],
        in_chans=shape[2],
        num_classes=classes,
        patch_size=params.patch_size,
        embed_dim=params.dim,
        depth=params.depth,
        num_heads=params.heads,
        mlp_ratio=params.mlp_ratio,
        class_token=params.pool == "cls",
        global_pool="token" if params.pool == "cls" else "avg",
        fc_norm=False,
        pos_drop_rate=params.dropout,
        proj_drop_rate=params.dropout,
        patch_drop_rate=params.drop_prob * (params.drop_type == "remove"),
    )


def crop_and_flip(images: Tensor, rows: Tensor) -> Tensor:
    """One gather on the device, from uint8 (N, H, W, C) to normalised (B, C, H, W)."""
    count, side, device = len(rows), images.shape[1], images.device
    shifts = torch.randint(-(side // 8), side // 8 + 1, (2, count, 1), device=device)
    ys, xs = (torch.arange(side, device=device) + shifts).clamp(0, side - 1)
    xs = torch.where(torch.rand(count, 1, device=device) < 0.5, side - 1 - xs, xs)
    return normalise(images[rows[:, None, None], ys[:, :, None], xs[:, None, :]])


def normalise(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2) / 63.75 - 2


def loss_of(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
        return F.cross_entropy(model(images), labels, label_smoothing=0.1)


def adamw(model: nn.Module, params: Params) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), params.lr, weight_decay=0.05, fused=True)
