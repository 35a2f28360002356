"""What every benchmark prints."""

import os
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from subprocess import check_output

from pipeline.system.machine import has_gpu


def gpu_name() -> str | None:
    if not has_gpu():
        return None
    names = check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    return names.splitlines()[0]


def hardware() -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [gpu_name(), f"{len(os.sched_getaffinity(0))} cores of {cpu[0] if cpu else 'a CPU'}"]
    return ", ".join([*filter(None, parts), f"torch {version('torch')}"])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{hardware()}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
