from functools import cache
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
SMALL_MODEL_BATCH, LARGE_MODEL_BATCH = 128, 32  # for scoring; the activations stay in the cache
CACHED_PATCHES = 2**11


@cache
def cpu_has_bf16() -> bool:
    return CPU_INFO.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(
        CPU_INFO.read_text().split()
    )


def cached_batch(patches: int) -> int:
    """The images, of that many patches each, whose activations stay in the cache."""
    return max(CACHED_PATCHES // patches, 1)
