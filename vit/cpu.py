from functools import cache
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
SMALL_MODEL_BATCH, LARGE_MODEL_BATCH = 128, 32  # for scoring; the activations stay in the cache


@cache
def cpu_has_bf16() -> bool:
    return CPU_INFO.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(
        CPU_INFO.read_text().split()
    )


def probe_batch(patches: int) -> int:
    """Fewer images where each has many patches, again for the cache."""
    return min(max(64 * LARGE_MODEL_BATCH // patches, 8), LARGE_MODEL_BATCH)
