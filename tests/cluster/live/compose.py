"""Runs the compose file's services as plain processes, with the image's environment."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pipeline.cluster.start_node import FREE_PORTS
from pipeline.executor.environment import BOOTSTRAP_FILE
from pipeline.version import ROOT
from tests.cluster.live.bed import Hold, running
from tests.cluster.test_large_data import STORE_BYTES
from tests.pipeline.harness import wait_for

SECRETS = {name: secrets.token_hex(16) for name in ("RAY_AUTH_TOKEN", "POSTGRES_PASSWORD")}
MODULES = {"ray": "ray.scripts.scripts", "mlflow": "mlflow"}


def config(*files, environment=SECRETS):
    alone = ROOT / ".venv/compose/bin/docker-compose"
    command = [alone] if alone.exists() else ["docker", "compose"]
    command += [f"--file={ROOT}/docker/{name}" for name in ("compose.yaml", *files)]
    return subprocess.run(
        [*command, "config", "--format=json"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


class Cluster:
    def __init__(self, stack: ExitStack):
        self.services = json.loads(config().stdout)["services"]
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.folder.chmod(0o755)
        self.hold = Hold(self.folder)
        (self.folder / BOOTSTRAP_FILE).write_text("{}")
        image = (ROOT / "docker/Dockerfile").read_text().partition("\nENV ")[2]
        self.image = dict(re.findall(r"(\w+)=(\S+)", image)) | {"HOME": str(self.folder)}
        stack.enter_context(self._postgres())
        stack.enter_context(self._service("mlflow", f"--artifacts-destination={self.folder}/kept"))
        stack.enter_context(self._service("head", *self._node_flags("head")))

    @contextmanager
    def worker(self, name, gpus=1, before=()):
        flags = [*self._node_flags(name), *FREE_PORTS, "--num-cpus=1", f"--num-gpus={gpus}"]
        with self._service("worker", *flags, name=name, before=before) as process:
            wait_for(lambda: "runtime started" in (self.folder / f"{name}.log").read_text())
            yield process

    def _node_flags(self, name):
        return [f"--temp-dir={self.folder}/{name}", f"--object-store-memory={STORE_BYTES}"]

    @contextmanager
    def _service(self, kind, *flags, name=None, before=()):
        service, name = self.services[kind], name or kind
        program, *arguments = service["command"]
        command = [*before, sys.executable, "-m", MODULES[program], *arguments, *flags]
        ours = {"NODE": name, "XDG_CACHE_HOME": str(self.folder / "cache"), "PYTHONUNBUFFERED": "1"}
        environment = self.image | service["environment"] | self.hold.environment | ours
        with running(command, self.folder / f"{name}.log", environment) as process:
            self._await_health(service)
            yield process

    @contextmanager
    def _postgres(self):
        """As its image does."""
        service, data = self.services["postgres"], self.folder / "postgres"
        user, password = (service["environment"][f"POSTGRES_{n}"] for n in ("USER", "PASSWORD"))
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        subprocess.run(["install", "-d", "-o", "postgres", data], check=True)
        (self.folder / "password").write_text(password)
        initdb = [programs / "initdb", "--no-sync", "--auth=scram-sha-256", "-U", user, data]
        subprocess.run([*initdb, "--pwfile=password"], user="postgres", cwd=self.folder, check=True)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all all scram-sha-256\n")
        server = [programs / "postgres", "-D", data, "-k", data, "-h", "*", "-p", 5432, "-F"]
        with running(server, self.folder / "postgres.log", user="postgres"):
            self._await_health(service)
            create = ["createdb", "-h", "postgres", "-p", "5432", "-U", user, user]
            subprocess.run(create, env=os.environ | {"PGPASSWORD": password}, check=True)
            yield

    @staticmethod
    def _await_health(service):
        if check := service.get("healthcheck"):
            command = [sys.executable if word == "python" else word for word in check["test"][1:]]
            wait_for(lambda: not subprocess.run(command, capture_output=True).returncode, 180)
