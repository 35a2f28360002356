from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Devices:
    """What there is to train on."""

    gpu: bool
    count: int = 1  # of GPUs, or of the cores that may each run a trial
    lanes: int = 1  # trials that share one
    threads: int = 1  # for a trial that has its machine to itself
    cpu_bf16: bool = False  # whether the CPU computes it in hardware
