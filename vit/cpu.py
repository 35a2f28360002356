from functools import cache
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
SMALL_MODEL_BATCH, LARGE_MODEL_BATCH = 128, 32  # for scoring; the activations stay in the cache
BATCH_TOKENS = 2**11  # likewise, for models of any size


@cache
def cpu_has_bf16() -> bool:
    return CPU_INFO.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(
        CPU_INFO.read_text().split()
    )
