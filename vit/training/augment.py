"""Batched augmentation. Chance is drawn once an epoch into a table, so a step only applies it."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.params import Recipe, Shape
from vit.training.feed import DeviceData

# Columns of the table: a 2x3 warp, four factors of tone, two boxes, and the shares of a mix.
COLUMNS = {"warp": 6, "tone": 4, "erased": 4, "pasted": 4, "blend": 1, "own_share": 1}

# `vary` gives an image one of these changes, or none, at a strength up to the one given here.
CHANGES = {
    "turn": math.radians(30), "shear_x": 0.4, "shear_y": 0.4, "zoom": 0.3,
    "slide_x": 0.5, "slide_y": 0.5,
    "saturation": 0.9, "contrast": 0.7, "brightness": 0.6, "sharpness": 0.9,
}  # fmt: skip


class Augment:
    def __init__(self, recipe: Recipe, data: DeviceData) -> None:
        self.recipe, self.data = recipe, data
        height, width, _ = data.dataset.shape
        device = data.device
        self.ys, self.xs = torch.arange(height, device=device), torch.arange(width, device=device)
        # Pixel centres from -1 to 1, as `grid_sample` counts them
        self.grid_y = ((2 * self.ys + 1) / height - 1)[:, None, None]
        self.grid_x = ((2 * self.xs + 1) / width - 1)[:, None]
        self.classes = torch.arange(len(data.dataset.classes), device=device)

    def draw(self, count: int, generator: Generator) -> Tensor:
        """(count, all COLUMNS): what will happen to each of `count` images."""
        recipe, shape, dice = self.recipe, self.data.dataset.shape, _Dice(count, generator)
        which = dice.whole(0, len(CHANGES)) if recipe.augment == "vary" else dice.whole(-1, -1)
        strength = dice.uniform(-1, 1)
        change = {
            name: (which == index) * strength * largest
            for index, (name, largest) in enumerate(CHANGES.items())
        }
        tone = [1 + change[name] for name in ("saturation", "contrast", "brightness", "sharpness")]
        erased, _ = dice.box(dice.chance(recipe.erase) * dice.uniform(0.02, 1 / 3), shape)
        other_share, by_box = dice.chance(recipe.mix) * dice.uniform(0, 1), dice.chance(0.5)
        pasted, pasted_share = dice.box(other_share * by_box, shape)
        blend = 1 - other_share * ~by_box
        warp = self._warp(change, dice)
        return torch.stack([*warp, *tone, *erased, *pasted, blend, blend - pasted_share], dim=1)

    def _warp(self, change: dict[str, Tensor], dice: "_Dice") -> list[Tensor]:
        """An output pixel is read at its x and y times the first four, plus the last two."""
        height, width, _ = self.data.dataset.shape
        reach = (self.recipe.augment != "none") / 8
        shift_x, shift_y = (  # by whole pixels, which blurs nothing
            dice.whole(-round(reach * side), round(reach * side)) * 2 / side
            for side in (width, height)
        )
        mirror = 1 - 2 * dice.chance(0.5 * self.recipe.flip)
        zoom, aspect = change["zoom"].exp(), height / width
        cos, sin = zoom * change["turn"].cos(), zoom * change["turn"].sin()
        return [
            mirror * cos, mirror * (sin + change["shear_y"]) / aspect,
            (change["shear_x"] - sin) * aspect, cos,
            shift_x + change["slide_x"], shift_y + change["slide_y"],
        ]  # fmt: skip

    def __call__(
        self, images: Tensor, labels: Tensor, drawn: Tensor, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        """Normalised `images` (B, C, H, W), and labels (B,) or, if mixing, shares (B, classes)."""
        recipe = self.recipe
        warp, tone, erased, pasted, blend, own_share = drawn.split([*COLUMNS.values()], dim=1)
        if recipe.augment != "none" or recipe.flip:
            by_x, by_y, shift = warp[:, None, None].chunk(3, dim=3)
            grid = shift.addcmul(by_x, self.grid_x).addcmul(by_y, self.grid_y)  # (B, H, W, 2)
            images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        if recipe.augment == "vary":
            images = _retone(images, *tone.T[..., None, None, None])
        images = self.data.normalise(images)
        if recipe.erase:
            noise = torch.empty_like(images).normal_(generator=generator)
            images = noise.where(self._inside(erased), images)
        if not recipe.mix:
            return images, labels
        own = blend[..., None, None] * ~self._inside(pasted)
        targets = (labels[:, None] == self.classes).float()
        return images.roll(1, 0).lerp(images, own), targets.roll(1, 0).lerp(targets, own_share)

    def _inside(self, boxes: Tensor) -> Tensor:
        """(B, 4) -> boolean (B, 1, H, W)"""
        top, bottom, left, right = boxes.T[..., None, None, None]
        ys = self.ys[:, None]
        return ((top <= ys) & (ys < bottom)) & ((left <= self.xs) & (self.xs < right))


def _retone(
    images: Tensor, saturation: Tensor, contrast: Tensor, brightness: Tensor, sharpness: Tensor
) -> Tensor:
    """Each factor moves the image away from a duller one: grey, flat, blurred or black."""
    images = images.mean(1, keepdim=True).lerp(images, saturation)
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, contrast)
    images = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False).lerp(images, sharpness)
    return (images * brightness).clamp_(0, 1)


class _Dice:
    """Draws one number for each of `count` images at a time."""

    def __init__(self, count: int, generator: Generator) -> None:
        self.count, self.generator = count, generator

    def uniform(self, low: float, high: float) -> Tensor:
        draws = torch.empty(self.count, device=self.generator.device)
        return draws.uniform_(low, high, generator=self.generator)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def whole(self, low: int, high: int) -> Tensor:
        return self.uniform(low, high + 1).floor().clamp(max=high)

    def box(self, share: Tensor, shape: Shape) -> tuple[list[Tensor], Tensor]:
        """Top, bottom, left and right of a box of about `share` of the image; its exact share."""
        stretch = self.uniform(-0.4, 0.4).exp()
        edges, exact = [], torch.ones_like(share)
        for side, factor in ((shape[0], stretch), (shape[1], 1 / stretch)):
            length = (share.sqrt() * factor * side).round().clamp(max=side)
            start = (self.uniform(0, 1) * (side - length)).round()
            edges += [start, start + length]
            exact = exact * length / side
        return edges, exact
