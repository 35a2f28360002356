"""Which tokens are dropped, and what dropping does to them."""

from functools import cached_property

import torch
from torch import Generator, Tensor, nn

from vit.params import Dropping


def choose_tokens(
    eligible: Tensor,
    dropping: Dropping,
    generator: Generator | None = None,
    columns: int | None = None,
) -> Tensor:
    """Boolean (B, T) -> boolean (B, T): the eligible tokens that go, within the caps in every row.

    Tokens lie in rows of `columns`, or in one line; only the `block` pattern cares.
    """
    if dropping.drop_type == "none":
        return torch.zeros_like(eligible)
    chance, count = dropping.quota(eligible.sum(1, keepdim=True, dtype=torch.float64))
    draws = torch.rand(eligible.shape, generator=generator, device=eligible.device)
    priority = draws.masked_fill(~eligible, torch.inf)
    if dropping.drop_type != "remove":
        count = count.minimum((priority < chance).sum(1, keepdim=True))
    if dropping.drop_pattern == "block":
        distance = _distances(priority.argmin(1), eligible.shape[1], columns or eligible.shape[1])
        priority = distance + priority / 2  # squared distances are whole: draws only break ties
    indices = torch.arange(eligible.shape[1], device=eligible.device)
    return torch.empty_like(eligible).scatter_(1, priority.argsort(stable=True), indices < count)


def _distances(centres: Tensor, length: int, columns: int) -> Tensor:
    """(B,) -> (B, length): each token's squared distance from its row's centre."""
    indices, centres = torch.arange(length, device=centres.device), centres[:, None]
    down, across = indices // columns - centres // columns, indices % columns - centres % columns
    return down**2 + across**2


class TokenDrop(nn.Module):
    """Embeds patches and adds positions, with the drop type applied at its place between them."""

    dropped: Tensor

    def __init__(self, dropping: Dropping, grid: tuple[int, int], dim: int) -> None:
        super().__init__()
        self.dropping, self.active = dropping, True
        self.patches, self.columns = grid[0] * grid[1], grid[1]
        if dropping.drop_type == "mask":
            self.mask_token = nn.Parameter(torch.zeros(dim))
        # Tokens dropped since this was last zeroed. The caps make it differ from `drop_prob`.
        self.register_buffer("dropped", torch.zeros((), dtype=torch.int64), persistent=False)

    @cached_property
    def mean_kept(self) -> float:
        return self.patches - self.dropping.expected_drops(self.patches)

    def forward(
        self,
        patches: Tensor,
        embed: nn.Module,
        add_positions: nn.Module,
        generator: Generator | None,
    ) -> tuple[Tensor, Tensor | None]:
        """The tokens and, under `remove`, which patch (B, kept, 1) each one was."""
        kind = self.dropping.drop_type
        if kind == "none" or not (self.training and self.active):
            return add_positions(embed(patches)), None
        eligible = torch.ones(patches.shape[:2], dtype=torch.bool, device=patches.device)
        chosen = choose_tokens(eligible, self.dropping, generator, self.columns)[..., None]
        self.dropped += chosen.sum()
        match kind:
            case "blank":  # pixels are normalised, so zero is the data's mean colour
                return add_positions(embed(patches.masked_fill(chosen, 0))), None
            case "zero":
                scale = patches.shape[1] / self.mean_kept
                return add_positions(embed(patches).masked_fill(chosen, 0) * scale), None
            case "mask":
                return add_positions(torch.where(chosen, self.mask_token, embed(patches))), None
            case "remove":
                kept = chosen.byte().argsort(dim=1, stable=True)[:, : round(self.mean_kept)]
                return take_tokens(add_positions(embed(patches)), kept), kept


def take_tokens(tokens: Tensor, kept: Tensor | None) -> Tensor:
    return tokens if kept is None else tokens.gather(1, kept.expand(-1, -1, tokens.shape[2]))
