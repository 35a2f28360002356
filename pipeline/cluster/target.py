"""What the three ways to submit share."""

import shlex
import subprocess
from abc import abstractmethod
from pathlib import Path
from typing import Any

import jinja2
import yaml
from pydantic import Field

from pipeline.cluster.job_spec import JobSpec
from pipeline.errors import SearchFailed
from vit.errors import InputError
from vit.params import Settings

CPUS_A_GPU, GIB_A_GPU = 4, 16  # a worker, and a light process for each of its lanes


class Target(Settings):
    dry_run: bool = Field(False, description="Print what would be submitted. Send nothing.")
    image: str | None = Field(
        None,
        title="IMAGE",
        description="For kuberay: an image built from docker/Dockerfile. By default "
        "vit-search:local.",
    )

    @abstractmethod
    def render(self, job_spec: JobSpec) -> str:
        """Exactly what `send` submits."""

    @abstractmethod
    def send(self, job_spec: JobSpec) -> int:
        """Returns an exit status."""


class NodeSize(Settings):
    gpus: int = Field(1, ge=0, description="GPUs of each node; 0 trains on CPUs.")
    cpus: int | None = Field(
        None, ge=1, description=f"Cores of each node. By default {CPUS_A_GPU} a GPU."
    )
    memory: int | None = Field(
        None, title="GIB", ge=1, description=f"Memory of each node. By default {GIB_A_GPU} a GPU."
    )

    def sizes(self) -> dict[str, int]:
        shares = max(self.gpus, 1)
        cpus, memory = self.cpus or CPUS_A_GPU * shares, self.memory or GIB_A_GPU * shares
        return {"cpus": cpus, "memory": memory}


def fill(template: str, **values: Any) -> str:
    """Templates pass every user's text through a filter that quotes it."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"bash": bash_word, "yaml": yaml_string}
    return templates.get_template(template).render(values)


def bash_word(text: object) -> str:
    """Always on one line: sbatch looks for directives in lines, whatever quotes are open."""
    if (word := str(text)).isprintable():
        return shlex.quote(word)
    escaped = word.encode(errors="surrogateescape").decode("latin-1").encode("unicode_escape")
    return "$'" + escaped.decode().replace("'", r"\'") + "'"


def yaml_string(text: object) -> str:
    return yaml.safe_dump(str(text), default_style='"', width=float("inf")).rstrip("\n")


def pipe_to(command: list[str], text: str) -> str:
    """Returns what the scheduler's own tool answers."""
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True)
    except FileNotFoundError:
        raise InputError(
            f"{command[0]} is not on the PATH. Submit from a machine that has it, or take the "
            "output of --dry-run to one."
        ) from None
    if done.returncode:
        raise SearchFailed(f"{command[0]} refused the job: {done.stderr.strip()}")
    return done.stdout.strip()
