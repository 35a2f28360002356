"""Batched augmentation. Chance is drawn once an epoch into a table, so a step only applies it."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.params import Recipe
from vit.preprocess import Normalise
from vit.shapes import Shape
from vit.tasks.task import Batch

# Columns of the table: a 2x3 warp, four factors of tone, two boxes, and the shares of a mix.
COLUMNS = {"warp": 6, "tone": 4, "erased": 4, "pasted": 4, "blend": 1, "own_share": 1}

# `vary` gives an image one of these changes, or none, at a strength up to the one given here.
CHANGES = {
    "turn": math.radians(30), "shear_x": 0.4, "shear_y": 0.4, "zoom": 0.3,
    "slide_x": 0.5, "slide_y": 0.5,
    "saturation": 0.9, "contrast": 0.7, "brightness": 0.6, "sharpness": 0.9,
}  # fmt: skip


class Augment:
    def __init__(self, recipe: Recipe, shape: Shape, normalise: Normalise) -> None:
        self.recipe, self.shape, self.normalise = recipe, shape, normalise
        (height, width, _), device = shape, normalise.gain.device
        self.ys, self.xs = torch.arange(height, device=device), torch.arange(width, device=device)
        # Pixel centres from -1 to 1, as `grid_sample` counts them
        self.grid_y = ((2 * self.ys + 1) / height - 1)[:, None, None]
        self.grid_x = ((2 * self.xs + 1) / width - 1)[:, None]

    def draw(self, count: int, generator: Generator) -> Tensor:
        """(count, all COLUMNS): what will happen to each of `count` images."""
        recipe, shape, sampler = self.recipe, self.shape, _Sampler(count, generator)
        which = (
            sampler.integer(0, len(CHANGES))
            if recipe.augment == "vary"
            else sampler.integer(-1, -1)
        )
        strength = sampler.uniform(-1, 1)
        change = {
            name: (which == index) * strength * largest
            for index, (name, largest) in enumerate(CHANGES.items())
        }
        tone = [1 + change[name] for name in ("saturation", "contrast", "brightness", "sharpness")]
        erased, _ = sampler.box(
            sampler.bernoulli(recipe.erase) * sampler.uniform(0.02, 1 / 3), shape
        )
        other_share, by_box = (
            sampler.bernoulli(recipe.mix) * sampler.uniform(0, 1),
            sampler.bernoulli(0.5),
        )
        pasted, pasted_share = sampler.box(other_share * by_box, shape)
        blend = 1 - other_share * ~by_box
        warp = self._warp(change, sampler)
        return torch.stack([*warp, *tone, *erased, *pasted, blend, blend - pasted_share], dim=1)

    def _warp(self, change: dict[str, Tensor], sampler: "_Sampler") -> list[Tensor]:
        """An output pixel is read at its x and y times the first four, plus the last two."""
        height, width, _ = self.shape
        reach = (self.recipe.augment != "none") / 8
        shift_x, shift_y = (  # by whole pixels, which blurs nothing
            sampler.integer(-round(reach * side), round(reach * side)) * 2 / side
            for side in (width, height)
        )
        mirror = 1 - 2 * sampler.bernoulli(0.5 * self.recipe.flip)
        zoom, aspect = change["zoom"].exp(), height / width
        cos, sin = zoom * change["turn"].cos(), zoom * change["turn"].sin()
        return [
            mirror * cos, mirror * (sin + change["shear_y"]) / aspect,
            (change["shear_x"] - sin) * aspect, cos,
            shift_x + change["slide_x"], shift_y + change["slide_y"],
        ]  # fmt: skip

    def __call__(
        self, images: Tensor, labels: Tensor, drawn: Tensor, generator: Generator
    ) -> Batch:
        """`images` are (B, C, H, W) in 0-1, and `drawn` their rows of the table."""
        recipe = self.recipe
        warp, tone, erased, pasted, blend, own_share = drawn.split([*COLUMNS.values()], dim=1)
        if recipe.augment != "none" or recipe.flip:
            by_x, by_y, shift = warp[:, None, None].chunk(3, dim=3)
            grid = shift.addcmul(by_x, self.grid_x).addcmul(by_y, self.grid_y)  # (B, H, W, 2)
            images = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        if recipe.augment == "vary":
            images = _retone(images, *tone.T[..., None, None, None])
        images = self.normalise(images)
        if recipe.erase:
            noise = torch.empty_like(images).normal_(generator=generator)
            images = noise.where(self._inside(erased), images)
        if not recipe.mix:
            return Batch(images, labels, None)
        own = blend[..., None, None] * ~self._inside(pasted)
        return Batch(images.roll(1, 0).lerp(images, own), labels, own_share)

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


class _Sampler:
    """Draws one number for each of `count` images at a time."""

    def __init__(self, count: int, generator: Generator) -> None:
        self.count, self.generator = count, generator

    def uniform(self, low: float, high: float) -> Tensor:
        draws = torch.empty(self.count, device=self.generator.device)
        return draws.uniform_(low, high, generator=self.generator)

    def bernoulli(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def integer(self, low: int, high: int) -> Tensor:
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
