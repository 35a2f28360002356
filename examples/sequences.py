"""Token dropout on padded token ids, for any sequence model: python -m examples.sequences"""

import torch
from torch import Generator, Tensor

from vit.params import Dropping
from vit.token_drop import choose_tokens

PAD, SEPARATOR, MASK, UNKNOWN = 0, 1, 2, 3
NO_LABEL = -100  # which `cross_entropy` ignores


def choose(ids: Tensor, dropping: Dropping, generator: Generator | None = None) -> Tensor:
    """The caps apply to each row's own length."""
    return choose_tokens((ids != PAD) & (ids != SEPARATOR), dropping, generator)


def delete(ids: Tensor, labels: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Survivors close up in order, each with its label, and padding fills the end."""
    order = chosen.byte().argsort(dim=1, stable=True)
    ids, labels = ids.masked_fill(chosen, PAD), labels.masked_fill(chosen, NO_LABEL)
    return ids.gather(1, order), labels.gather(1, order)


if __name__ == "__main__":
    ids = torch.tensor(
        [[11, 12, 13, SEPARATOR, 14, 15, 16, 17], [21, 22, 23, SEPARATOR, *[PAD] * 4]]
    )
    labels = (ids + 100).masked_fill(ids == PAD, NO_LABEL)
    dropping = Dropping(drop_type="mask", drop_prob=0.5, max_drop=0.5, min_keep=2, short_length=4)
    chosen = choose(ids, dropping, Generator().manual_seed(0))
    print("mask id", ids.masked_fill(chosen, MASK), sep="\n")
    print("unknown id", ids.masked_fill(chosen, UNKNOWN), sep="\n")
    print("deletion, ids and labels", *delete(ids, labels, chosen), sep="\n")
