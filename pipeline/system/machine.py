"""What this process may use of its machine. Ray alone would count all of it."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from vit.errors import InputError

GIB = 2**30
LEAST_ADDRESS_SPACE = 12 * GIB  # torch's libraries and Ray's threads reserve far more than they use
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def has_gpu() -> bool:
    """A guess that starts neither Ray nor torch."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


def usable_cores() -> int:
    from joblib import cpu_count  # it heeds affinity, and a container's quota

    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(slurm)) if slurm else cpu_count()


def memory_limit() -> int | None:
    """In bytes, if Slurm, a control group or `ulimit -v` allows less than the machine has."""
    per_node, per_core = (
        int(os.environ.get(f"SLURM_MEM_PER_{unit}") or 0) << 20 for unit in ("NODE", "CPU")
    )
    limits = [per_node or per_core * usable_cores(), *_cgroup_limits()]
    limits.append(_address_space() // 3)  # every process maps Ray's store, and one of them twice
    machine = psutil.virtual_memory().total
    return min((limit for limit in limits if 0 < limit < machine), default=None)


def usable_memory() -> int:
    return min(psutil.virtual_memory().available, memory_limit() or sys.maxsize)


def require_address_space() -> None:
    if 0 < (limit := _address_space()) < LEAST_ADDRESS_SPACE:
        raise InputError(
            f"`ulimit -v` allows {limit / GIB:.1f} GiB of address space, but Ray and torch reserve "
            f"up to {LEAST_ADDRESS_SPACE // GIB}, most of it unused. Raise that limit."
        )


def _address_space() -> int:
    """0 if there is no limit."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return 0 if limit == resource.RLIM_INFINITY else limit


def _cgroup_limits() -> Iterator[int]:
    """Of our own control group and those above it, in both versions. Ray reads only the root."""
    files = {"": (CGROUPS, "memory.max"), "memory": (CGROUPS / "memory", "memory.limit_in_bytes")}
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in files:
            continue
        (root, name), own = files[controller], Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # no limit is written as `max`
                yield int((root / group / name).read_text())
