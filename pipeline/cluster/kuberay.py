"""Applies a RayJob, for which KubeRay starts a cluster, grows it and removes it."""

import hashlib
import os
import shlex
from importlib.metadata import version
from pathlib import Path

from pydantic import Field

from pipeline.cluster.job_spec import SEARCH, JobSpec, note
from pipeline.cluster.target import NodeSize, Target, fill, pipe_to
from pipeline.executor import environment
from pipeline.options import Options
from vit.errors import InputError

SHARED, SPACES = Path("/shared"), "/etc/vit-search"
IMAGE_FOLDERS = {
    Path("/", name) for name in ("", "bin", "etc", "home", "lib", "opt", "tmp", "usr", "var")
}
OBJECT = r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"
IMAGE_ID, MAX_ID = 1000, 2**31 - 1  # of users and groups; the limit is Kubernetes'
# Another uid cannot write the image's home, and has no passwd entry for torch or MLflow to find.
ANY_USER = {"HOME": "/tmp", "USER": "vit"}


class KubeRay(NodeSize, Target):
    """Run a search as a RayJob on Kubernetes. Put the search's flags after --."""

    workers: int = Field(4, ge=1, description="The most worker pods. They come and go as needed.")
    volume: str = Field(
        "vit-search",
        title="CLAIM",
        pattern=OBJECT,
        description="A ReadWriteMany PersistentVolumeClaim, for the data and --out.",
    )
    mount: Path | None = Field(
        None,
        title="DIR",
        description=f"Where pods mount it, and where relative paths start. By default {SHARED}, "
        "or the parent of an absolute --out that lies elsewhere.",
    )
    uid: int | None = Field(
        None,
        ge=0,
        le=MAX_ID,
        description="The user that pods run as, who must be able to write to the volume. By "
        f"default the image's, {IMAGE_ID}.",
    )
    gid: int | None = Field(
        None, ge=0, le=MAX_ID, description="Their group. By default the same number as the user."
    )
    name: str | None = Field(
        None,
        title="NAME",
        pattern=r"^[a-z]([a-z0-9-]*[a-z0-9])?$",
        max_length=47,  # KubeRay's limit
        description="Of the RayJob. By default one that follows from the search.",
    )
    namespace: str | None = Field(
        None, title="NAME", pattern=OBJECT, description="By default kubectl's own."
    )
    secret: str | None = Field(
        None,
        title="NAME",
        pattern=OBJECT,
        description="A Secret of environment variables for the search, such as MLflow's password.",
    )
    retries: int = Field(3, ge=0, description="Of a failed job. Each goes on where it stopped.")

    def render(self, job_spec: JobSpec) -> str:
        words = ["python", *SEARCH, "--address", "auto", *job_spec.flags()]
        if job_spec.space:
            words += ["--space", f"{SPACES}/{job_spec.space.name}"]
        mount = self._mount(job_spec.options.out or Path())
        _check_paths(job_spec.options, mount)
        for_driver = {
            "XDG_CACHE_HOME": _literal(str(mount / "cache")),  # a retry decodes nothing again
            environment.GPUS: str(self.gpus * self.workers),
        }
        settled = {"name": self._name(job_spec), "mount": mount}
        return fill(
            "rayjob.yaml",
            **self.model_dump(exclude={"image"}) | self.sizes() | settled,
            image=self.image or "vit-search:local",
            entrypoint=_literal(shlex.join(words)),
            ray_version=version("ray"),
            environment=environment,
            security=self._security(),
            for_user={} if self.uid in (None, IMAGE_ID) else ANY_USER,
            for_driver=for_driver,
            space=job_spec.space,
            spaces=SPACES,
        )

    def send(self, job_spec: JobSpec) -> int:
        print(pipe_to(["kubectl", "apply", "--filename", "-"], self.render(job_spec)))
        kubectl = f"kubectl --namespace {self.namespace}" if self.namespace else "kubectl"
        name = self._name(job_spec)
        note(
            f"To follow it, once its cluster is up:\n  {kubectl} logs --follow job/{name}\n"
            f"To stop it, or before the same search is submitted again:\n"
            f"  {kubectl} delete rayjob,configmap {name} --ignore-not-found"
        )
        return 0

    def _name(self, job_spec: JobSpec) -> str:
        search = (
            job_spec.options.model_dump(exclude={"tracking_uri", "experiment"}),
            job_spec.space,
        )
        return self.name or f"vit-search-{hashlib.sha256(ascii(search).encode()).hexdigest()[:8]}"

    def _security(self) -> dict[str, int]:
        """Most ReadWriteMany volumes ignore fsGroup, so only the right user can write to them."""
        if self.uid is None and self.gid is None:
            return {"fsGroup": IMAGE_ID}
        uid = IMAGE_ID if self.uid is None else self.uid
        gid = uid if self.gid is None else self.gid
        return {"runAsUser": uid, "runAsGroup": gid, "fsGroup": gid}

    def _mount(self, out: Path) -> Path:
        elsewhere = out.is_absolute() and not out.is_relative_to(SHARED)
        mount = self.mount or (out.parent if elsewhere else SHARED)
        if not mount.is_absolute() or mount in IMAGE_FOLDERS or ":" in str(mount):
            raise InputError(f"Pods cannot mount the volume at {mount}. Put --out under {SHARED}.")
        if not _is_on(mount, out):
            raise InputError(f"--out {out} would be lost with its pod. Put it under {mount}.")
        return mount


def _check_paths(options: Options, mount: Path) -> None:
    """A pod sees only its image and the volume."""
    uri = options.tracking_uri or ""
    if uri.startswith("sqlite:///") and not _is_on(mount, uri.removeprefix("sqlite:///")):
        raise InputError(f"The store {uri} would be lost with its pod. Put it under {mount}.")
    for path in map(str, filter(None, (options.data, options.warm_start))):
        if not _is_on(mount, path):
            note(f"{path} is not on the volume at {mount}, so it must be in the image.")


def _is_on(mount: Path, path: Path | str) -> bool:
    return Path(os.path.normpath(mount / Path(path).expanduser())).is_relative_to(mount)


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in a container's arguments and variables, and $$ to $."""
    return text.replace("$", "$$")
