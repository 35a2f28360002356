"""How much of a device a trial can use well. No torch."""

from vit.cost import Cost
from vit.params import Params


def default_lanes(params: Params, cost: Cost, memory_share: float = 0) -> int:
    """Trials that it takes to keep a large GPU busy, if each has room for its share of memory.

    Small steps leave more gaps to fill.
    """
    useful = 8 if cost.train_flops * params.batch_size < 2e11 else 4
    return min(useful, int(1 / max(memory_share, 1e-6)))


def default_threads(params: Params, cost: Cost, cores: int) -> int:
    """For a trial with the CPU to itself. Threads with little to do only wait for each other."""
    return max(min(cores, cost.train_flops * params.batch_size // 1_000_000_000), 1)
