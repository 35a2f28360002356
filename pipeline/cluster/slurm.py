"""Submits an sbatch script that starts Ray in its allocation."""

import math
import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from pipeline.cluster.job_spec import SEARCH, JobSpec, note
from pipeline.cluster.target import NodeSize, Target, fill, pipe_to
from pipeline.options import parse_duration
from pipeline.record.opening import open_record
from pipeline.version import ROOT
from vit.data.named import NAMED_SETS
from vit.errors import InputError

WARNING_SECONDS = 120  # before the time limit, to checkpoint and requeue
SHORTEST_LIMIT = 300  # Slurm may warn a minute early, and a run must get something done
WORD = r"^[A-Za-z0-9_.,:@+-]+$"  # #SBATCH lines have no quoting to rely on


class Slurm(NodeSize, Target):
    """Run a search as a Slurm job. Put the search's flags after --."""

    nodes: int = Field(1, ge=1, description="Nodes of the job.")
    time_limit: Annotated[float, BeforeValidator(parse_duration)] = Field(
        "4h",
        validate_default=True,
        title="4h",
        ge=SHORTEST_LIMIT,
        description="Of one allocation. A search that needs more is requeued, and goes on.",
    )
    name: str = Field("vit-search", title="NAME", pattern=WORD, description="The job's name.")
    partition: str | None = Field(None, title="NAME", pattern=WORD, description="As for sbatch.")
    account: str | None = Field(None, title="NAME", pattern=WORD, description="As for sbatch.")

    def render(self, job_spec: JobSpec) -> str:
        data, warm_start = (
            job_spec.options.data,
            job_spec.options.warm_start,
        )  # nodes see what we see
        if data not in NAMED_SETS and not os.path.exists(Path(data).expanduser()):  # noqa: PTH110
            raise InputError(f"--data {data!r} is neither an existing path nor a named set.")
        if warm_start:
            open_record(warm_start)
        return fill(
            "search.sbatch",
            **self.model_dump() | self.sizes(),
            minutes=math.ceil(self.time_limit / 60),
            warning=WARNING_SECONDS,
            workdir=Path.cwd(),
            python=sys.executable,
            root=ROOT,
            search=[*SEARCH, *job_spec.flags(inherits_environment=True)],
            space=job_spec.space,
        )

    def send(self, job_spec: JobSpec) -> int:
        job = pipe_to(["sbatch", "--parsable"], self.render(job_spec)).partition(";")[0]
        note(f"Submitted.\n  tail -F {self.name}-{job}.log\n  scancel {job}")
        print(job)
        return 0
