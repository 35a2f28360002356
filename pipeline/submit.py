"""Run a search on a cluster: `python -m pipeline.submit TARGET [FLAGS] -- SEARCH_FLAGS`."""

import sys

from pipeline.cluster.job_spec import JobSpec, note
from pipeline.cluster.kuberay import KubeRay
from pipeline.cluster.ray_jobs import RayJobs
from pipeline.cluster.slurm import Slurm
from pipeline.cluster.target import Target
from pipeline.terminal.command import exit_statuses, parse
from search_spaces.yaml_file import did_you_mean
from vit.errors import InputError

TARGETS: dict[str, type[Target]] = {"ray": RayJobs, "kuberay": KubeRay, "slurm": Slurm}
HELP = """\
usage: python -m pipeline.submit {ray,kuberay,slurm} [--dry-run] [--image IMAGE] ... -- SEARCH_FLAGS

Run a search on a cluster. After -- come the flags of python -m pipeline.search.

  ray      a running Ray cluster, through its Jobs API
  kuberay  a RayJob on Kubernetes
  slurm    an sbatch job

Each takes --help."""


def submit(arguments: list[str]) -> int:
    """Returns an exit status."""
    name, *rest = arguments or [""]
    if name in ("-h", "--help"):
        print(HELP)
        return 0
    if name not in TARGETS:
        raise InputError(f"First name where to submit. {did_you_mean(name, TARGETS)}")
    cut = rest.index("--") if "--" in rest else len(rest)
    try:
        target = parse(TARGETS[name], f"submit {name}", rest[:cut])
    except InputError as error:
        hint = "" if "--" in rest else " The search's own flags go after --."
        raise InputError(f"{error}{hint}") from None
    job_spec = JobSpec.of(rest[cut + 1 :])
    if target.image and not isinstance(target, KubeRay):
        note(f"--image has no effect: {name} uses what is installed on the nodes.")
    if target.dry_run:
        print(target.render(job_spec), end="")
        return 0
    return target.send(job_spec)


if __name__ == "__main__":
    with exit_statuses():
        sys.exit(submit(sys.argv[1:]))
