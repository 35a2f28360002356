"""Every hyperparameter, declared once. Spaces, validation, logging and the docs follow from it."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from vit.shapes import Shape


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """Unlike `model_copy`, this checks names and values."""
        return type(self)(**dict(self) | changes)


def _default_heads(values: dict[str, Any]) -> int:
    dim = values["dim"]
    return next((dim // size for size in (64, 32, 16) if dim % size == 0 and dim > size), 1)


NO_BACKBONE = "none"


class Architecture(Settings):
    backbone: str = Field(
        NO_BACKBONE, description="Pretrained weights: a timm name, a file or a search's folder."
    )
    patch_size: int = Field(4, ge=1, le=256, description="Side of a patch, in pixels.")
    patch_overlap: int = Field(
        0, ge=0, le=64, description="Pixels on each side that a patch shares with its neighbours."
    )
    native_patch: int = Field(
        0, ge=0, le=256, description="Side to which each patch is resized; 0 leaves it as it is."
    )
    depth: int = Field(6, ge=1, le=64, description="Transformer blocks.")
    dim: int = Field(192, ge=8, le=2048, multiple_of=8, description="Width of a token.")
    heads: int = Field(
        default_factory=_default_heads,
        ge=1,
        description="Attention heads. By default two or more, of size 64, 32 or 16.",
    )
    mlp_ratio: int = Field(4, ge=1, le=16, description="Width of the MLP, as a multiple of `dim`.")
    pool: Literal["mean", "cls", "both"] = Field(
        "mean", description="What the head reads: the tokens' mean, a class token, or both."
    )
    positions: Literal["learned", "row_col", "sincos", "none"] = Field(
        "learned",
        description="Learned from a sine-cosine start; learned row + column; fixed; or absent.",
    )
    dropout: float = Field(
        0.0, ge=0, lt=1, description="Dropout on the embedding and on each branch's output."
    )
    attn_dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on attention weights.")
    drop_path: float = Field(
        0.0, ge=0, lt=1, description="Chance to skip a branch, rising from 0 to this with depth."
    )

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim})")
        return self

    @property
    def embedded_patch(self) -> int:
        """The side of a patch, once it is resized."""
        return self.native_patch or self.patch_size

    @property
    def window(self) -> int:
        """The side of what one token sees."""
        return self.embedded_patch + 2 * self.patch_overlap

    def grid(self, shape: Shape) -> tuple[int, int]:
        """Rows and columns of patches."""
        height, width, _ = shape
        if height % self.patch_size or width % self.patch_size:
            raise ValueError(
                f"patch_size {self.patch_size} does not divide images of {height}x{width}"
            )
        return height // self.patch_size, width // self.patch_size


DropType = Literal["none", "zero", "mask", "blank", "remove"]
DROP_EFFECTS: dict[DropType, str] = {
    "none": "Every patch is seen.",
    "zero": "The embedding becomes zero. Its position stays.",
    "mask": "A learned token takes its place.",
    "blank": "The pixels become the mean colour.",
    "remove": "The token leaves the sequence, which saves compute.",
}


class Dropping(Settings):
    drop_type: DropType = Field(
        "none", description="What happens to a chosen patch token in training."
    )
    drop_prob: float = Field(0.25, ge=0, lt=1, description="Each token's chance to be chosen.")
    max_drop: float = Field(1.0, ge=0, le=1, description="Cap: the largest share that may go.")
    min_keep: int = Field(1, ge=1, description="Cap: the fewest tokens left.")
    short_length: int = Field(
        0, ge=0, description="Cap: below this many tokens the chance shrinks in proportion."
    )
    drop_pattern: Literal["random", "block"] = Field(
        "random", description="Scattered tokens, or one contiguous region."
    )
    drop_until: float = Field(
        1.0, ge=0, le=1, description="Share of the schedule after which dropping stops."
    )

    def quota(self, tokens: Any) -> tuple[Any, Any]:
        """Each token's chance and the most that may go, out of `tokens` (float64, numpy or torch).

        Under `remove` exactly that many go.
        """
        chance = self.drop_prob * (tokens.clip(min=1) / max(self.short_length, 1)).clip(max=1)
        most = (self.max_drop * tokens + 1e-9) // 1  # 0.29 * 100 is 28.999...
        most = most.clip(max=tokens - self.min_keep).clip(min=0)
        if self.drop_type == "remove":
            most = most.clip(max=tokens - tokens * (1 - chance) // 1)  # rounds as timm does
        return chance, most

    def expected_drops(self, tokens: int) -> float:
        """How many of `tokens` go on average, with the caps applied."""
        chance, most = map(float, self.quota(np.float64(tokens)))
        if self.drop_type == "none" or chance == 0 or self.drop_until == 0:
            return 0.0
        if self.drop_type == "remove":
            return most
        from scipy.special import bdtrc  # late: --help and prediction need none of it

        # The mean of a capped count is the sum of its chances to exceed 0, 1, ... up to the cap.
        return float(bdtrc(np.arange(int(most)), tokens, chance).sum())


DROP_DETAILS = frozenset(Dropping.model_fields) - {"drop_type"}


AUGMENTATIONS = {
    "none": "images as they are",
    "crop": "random shifts",
    "vary": "random shifts, turns and changes of tone",
}


class Recipe(Settings):
    optimizer: Literal["muon", "adamw"] = Field(
        "muon", description="Muon on the blocks' matrices and AdamW on the rest, or AdamW alone."
    )
    lr: float = Field(
        default_factory=lambda values: 3e-3 if values["optimizer"] == "muon" else 1e-3,
        gt=0,
        description="Peak rate: 3e-3 for Muon (and half of it for the rest), or 1e-3 for AdamW.",
    )
    momentum: float = Field(0.95, ge=0, lt=1, description="Muon's momentum.")
    tuned_blocks: int = Field(
        64,
        ge=0,
        le=64,
        description="Blocks that train, from the top. With all, the embedding does.",
    )
    layer_decay: float = Field(
        1.0, gt=0, le=1, description="Each block's rate, as a share of the one above it."
    )
    weight_decay: float = Field(0.3, ge=0, description="Decoupled decay of the blocks' matrices.")
    schedule: Literal["linear", "constant"] = Field(
        "linear", description="A 5% warm-up and then decay to zero, or one rate throughout."
    )
    batch_size: int = Field(256, ge=1, le=65536, description="Images a step.")
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="Label smoothing.")
    augment: Literal["none", "crop", "vary"] = Field(
        "vary",
        description="`crop` shifts by up to an eighth; `vary` adds one change of shape or tone.",
    )
    flip: bool = Field(False, description="Mirror half of the images.")
    erase: float = Field(0.0, ge=0, le=1, description="Share of images with a box of noise.")
    mix: float = Field(0.0, ge=0, le=1, description="Share of images under mixup or CutMix.")


class Params(Recipe, Dropping, Architecture):
    """One configuration: all that a trial's weights depend on, besides data, length and seed."""

    @property
    def frozen_blocks(self) -> int:
        return max(self.depth - self.tuned_blocks, 0)

    def in_effect(self) -> dict[str, Any]:
        """All settings but those of a dropping that is off."""
        return self.model_dump(exclude=set(DROP_DETAILS) if self.drop_type == "none" else None)
