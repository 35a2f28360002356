"""All that should be seen to work on a GPU, in under five minutes: `make gpu-check`.

A part that fails or runs out of time does not stop the others. All output goes to one file.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.reporting import hardware
from pipeline.version import ROOT, code_version, python_path

SHORT = [
    "--limit",
    "200",
    "--trials",
    "4",
    "--epochs",
    "3",
    "--confirm",
    "2",
    "--final-epochs",
    "3",
]
SECONDS_TO_STOP = 3


@dataclass(frozen=True)
class Part:
    name: str
    arguments: list[str]  # of Python
    seconds: float  # together, with the time to stop each, under five minutes
    must_print: str = ""


def parts(scratch: Path, rehearsal: bool) -> list[Part]:
    def command(name: str, out: str, *flags: str) -> list[str]:
        store = f"sqlite:///{scratch}/mlflow.db"
        return [
            "-m",
            f"pipeline.{name}",
            *flags,
            "--out",
            f"{scratch}/{out}",
            "--tracking-uri",
            store,
        ]

    on_gpu, first = " GPU x ", f"{scratch}/classify"
    tests = ["-k", "cpu", "tests/vit/engine"] if rehearsal else ["-m", "gpu"]
    from_scratch = ["--data", "lines", "--space", "scratch", "--time", "25s"]
    return [
        Part("gpu tests", ["-m", "pytest", "-v", "--tb=short", *tests], 95, "PASSED"),
        Part("classify", command("search", "classify", *from_scratch), 35, on_gpu),
        Part("fine-tune", command("search", "tuned", "--backbone", first, *SHORT), 45, on_gpu),
        Part("denoise", command("search", "denoise", "--task", "denoise", *SHORT), 35, on_gpu),
        Part(
            "train --init",
            command("train", "init", first, "--init", first, "--epochs", "1", "--limit", "200"),
            25,
            on_gpu,
        ),
        Part("throughput", ["-m", "benchmarks.throughput", "--brief"], 45),
    ]


def run(part: Part) -> tuple[str, str]:
    """How it ended, and its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # orphans would hold a pipe open
        command = [sys.executable, "-u", *part.arguments]
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = process.wait(part.seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _stop(process)
        log.seek(0)
        output = log.read()
    if status is None:
        return "OUT OF TIME", output
    if status:
        return f"FAILED with status {status}", output
    return "passed" if part.must_print in output else "FAILED: it ran on no GPU", output


def check(parts: list[Part], results: Path) -> bool:
    """The file is written after each part, so it is there even if the machine goes away."""
    rows, sections, outcomes = [], [], []
    for part in parts:
        began = time.monotonic()
        outcome, output = run(part)
        outcomes.append(outcome)
        rows.append(f"| {part.name} | {outcome} | {time.monotonic() - began:.0f} |\n")
        sections.append(f"\n## {part.name}\n\n```\n{output}```\n")
        head = f"# {code_version()} on {hardware()}\n\n| part | outcome | s |\n|---|---|---|\n"
        results.write_text("".join([head, *rows, *sections]))
        print(rows[-1], end="", flush=True)
    return set(outcomes) == {"passed"}


def logical_gpu() -> dict[str, str]:
    """The tests' stand-in, under which the CPU passes for a GPU."""
    return {
        "PYTHONPATH": python_path(ROOT / "tests/pipeline/stand_in"),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "CALLS": os.devnull,
    }


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)  # the group that we started; its watchdog ends Ray
        process.wait(SECONDS_TO_STOP)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("gpu-check.md"))
    parser.add_argument(
        "--rehearse", action="store_true", help="On a logical GPU, which is the CPU."
    )
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if flags.rehearse:
            os.environ.update(logical_gpu())
        passed = check(parts(Path(folder), flags.rehearse), flags.results)
    print(f"The results are in {flags.results}.")
    sys.exit(0 if passed else 1)
