"""A head and workers with a token, MLflow on PostgreSQL, and searches through the Jobs API."""

import json
import re
from collections import Counter
from contextlib import ExitStack

import pytest
import requests
import sqlalchemy

from pipeline.version import ROOT
from tests.cluster.live.bed import FLAGS, kill, submitter
from tests.cluster.live.compose import SECRETS, Cluster, config
from tests.cluster.test_large_data import STORE_BYTES, large_set
from tests.pipeline.harness import descendants, output_of, wait_for

MLFLOW, JOBS = "http://mlflow:5000", "http://127.0.0.1:8265/api/jobs"
TOKEN = {"Authorization": f"Bearer {SECRETS['RAY_AUTH_TOKEN']}"}


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        yield Cluster(stack)


@pytest.fixture
def shop(cluster, tmp_path):
    """Each test's search is the only one in MLflow."""
    shop = submitter(tmp_path / "it's $(a) föl;der", RAY_AUTH_TOKEN=SECRETS["RAY_AUTH_TOKEN"])
    yield shop
    cluster.hold.file.unlink(missing_ok=True)
    for job in requests.get(f"{JOBS}/", headers=TOKEN).json():
        requests.post(f"{JOBS}/{job['submission_id']}/stop", headers=TOKEN)
    client, _ = shop.runs(MLFLOW)
    for experiment in client.search_experiments(filter_string="name != 'Default'"):
        client.delete_experiment(experiment.experiment_id)


def submit(shop, *flags, own=()):
    return shop.start("ray", *own, "--", *FLAGS, *flags, command="submit")


def blind_to(folder):
    """Starts a node that has a disk of its own at `folder`."""
    folder.mkdir(exist_ok=True)
    return ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', folder]


def test_compose_needs_its_secrets_and_publishes_on_loopback_only():
    assert "RAY_AUTH_TOKEN" in config(environment=SECRETS | {"RAY_AUTH_TOKEN": ""}).stderr
    services = json.loads(config("compose.gpu.yaml").stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
def test_the_images_drivers_reach_postgresql(cluster, scheme):
    [extras] = re.findall(r"'ray\[default\]'.*", (ROOT / "docker/Dockerfile").read_text())
    assert f"{extras}\n" in (ROOT / "Makefile").read_text()  # so they are the ones installed here
    uri = f"{scheme}://mlflow:{SECRETS['POSTGRES_PASSWORD']}@postgres/mlflow"
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as database:
        assert "Default" in database.exec_driver_sql("SELECT name FROM experiments").scalars().all()


def test_a_search_waits_for_gpus_takes_those_that_join_and_outlives_a_node(cluster, shop):
    hold = cluster.hold
    hold.begin()
    stages = ["--trials", 8, "--epochs", 3, "--confirm", 2, "--final-epochs", 3]
    process = submit(shop, *stages, "--lanes", 2, own=["--gpus", 2])
    assert any("Waiting for a node with a GPU" in line for line in process.stdout)
    with cluster.worker("a") as first:
        wait_for(lambda: len(hold.on("a")) == 2)
        wait_for(lambda: len(shop.trials()) == 4)  # two wait, which an autoscaler takes as demand
        with cluster.worker("b"):
            wait_for(lambda: len(hold.on("b")) == 2)
            kill(first, *descendants(first))
            hold.end()
            output_of(process)

    rows = shop.audit(MLFLOW)
    assert Counter(row["stage"] for row in rows) == {"search": 8, "confirm": 4, "final": 1}
    assert {row["outcome"] for row in rows} <= {"completed", "pruned"}
    client, _ = shop.runs(MLFLOW)
    for row in rows:
        assert client.get_run(row["run_id"]).info.artifact_uri.startswith("mlflow-artifacts:")
        kept = {each.path for each in client.list_artifacts(row["run_id"])}
        assert "params.yaml" in kept
        assert ("model.safetensors" in kept) == (row["outcome"] == "completed")
    assert shop.summary["best"]["model_uri"]


def test_a_stopped_job_checkpoints_and_resumes(cluster, shop):
    cluster.hold.begin()
    flags = ["--trials", 1, "--epochs", 3]
    with cluster.worker("c"):
        job = output_of(submit(shop, *flags, own=["--detach"])).split()[-1]
        [trial] = wait_for(lambda: cluster.hold.on("c"))
        requests.post(f"{JOBS}/{job}/stop", headers=TOKEN)
        wait_for(lambda: requests.get(f"{JOBS}/{job}", headers=TOKEN).json()["status"] == "STOPPED")
        assert (shop.out / "trials" / trial / "checkpoint.safetensors").exists()
        cluster.hold.end()
        output_of(submit(shop, *flags))
    assert [row["outcome"] for row in shop.audit(MLFLOW)] == ["completed"]
    assert (shop.out / "trials" / trial / "model.safetensors").exists()


def test_a_node_that_cannot_see_out_is_named_whenever_it_joins(cluster, shop):
    cluster.hold.begin()
    flags = ["--trials", 2, "--epochs", 3]
    with cluster.worker("d", gpus=0):
        process = submit(shop, *flags)
        wait_for(lambda: cluster.hold.on("d"))
        with cluster.worker("e", gpus=0, before=blind_to(shop.out)):
            assert f"The node testbed cannot see {shop.out}" in output_of(process, status=1)
            assert f"cannot see {shop.out}" in output_of(submit(shop, *flags), status=2)
    assert [trial.outcome for trial in shop.trials()] == ["running"] * 2


def test_images_too_large_for_the_store_need_a_shared_cache(cluster, shop):
    flags = [*large_set(shop, 0.85 * STORE_BYTES), "--trials", 1, "--epochs", 1]
    with cluster.worker("f", before=blind_to(cluster.folder / "cache")):
        assert "Set XDG_CACHE_HOME" in output_of(submit(shop, *flags), status=2)
    with cluster.worker("g"):
        output_of(submit(shop, *flags))
    assert [trial.outcome for trial in shop.trials()] == ["completed"]


def test_only_the_driver_reads_a_backbone(cluster, shop, tiny_backbone):
    flags = ["--space", "default", "--backbone", tiny_backbone, "--trials", 2]
    with cluster.worker("h", before=blind_to(tiny_backbone.parent)):
        output_of(submit(shop, *flags, own=["--gpus", 1]))  # so no trial runs on the head
    assert {row["stage"] for row in shop.audit(MLFLOW)} == {"probe", "search"}


def test_results_never_go_to_the_jobs_temporary_folder(shop):
    output = output_of(submit(shop, own=["--workdir", "/only/on/my/laptop"]), status=2)
    assert "--out would lie in the job's temporary working directory" in output


def test_a_wrong_token_is_told_plainly(shop):
    shop.environment["RAY_AUTH_TOKEN"] = "wrong"
    assert "Set RAY_AUTH_TOKEN" in output_of(submit(shop), status=2)
