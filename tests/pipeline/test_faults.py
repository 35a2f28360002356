"""A search loses nothing: real signals, real kills and a real MLflow server."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from safetensors import safe_open

from tests.pipeline.harness import (
    TINY,
    Workshop,
    descendants,
    free_port,
    is_alive,
    logical_gpus,
    mlflow_server,
    output_of,
    wait_for,
)

pytestmark = pytest.mark.slow

SLOW = TINY + "depth: [1, 2]\nbatch_size: 16\ndrop_type: mask\n"  # two trials of a few seconds
FLAGS = ["--epochs", 27, "--final-epochs", 70]


def has_epochs(shop, stage, count):
    return lambda: any(len(trial.history) >= count for trial in shop.trials(stage))


def weights(shop):
    with safe_open(shop.out / "best/model.safetensors", "np") as file:
        return [file.get_tensor(name).tobytes() for name in sorted(file.keys())]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("undisturbed"), SLOW)
    shop.run(*FLAGS, "--lanes", 1)
    return shop


def test_signals_and_kills_in_every_stage_change_nothing(undisturbed, tmp_path_factory):
    temp = tmp_path_factory.mktemp("t")
    shop, flags = Workshop(temp / "shop", SLOW), [*FLAGS, "--lanes", 1]
    for stage, epochs, number, status in [
        ("search", 1, signal.SIGINT, 130),
        ("search", 15, signal.SIGKILL, -9),
        ("final", 1, signal.SIGTERM, 143),
        ("final", 6, signal.SIGHUP, 143),
        ("final", 12, signal.SIGUSR1, 143),
    ]:
        process = shop.start(*flags)
        done = max((len(trial.history) for trial in shop.trials(stage)), default=0)
        wait_for(has_epochs(shop, stage, max(epochs, done + 1) if stage == "final" else epochs))
        if number == signal.SIGINT:
            assert "Another search is running" in shop.run(*flags, status=2)
        family, sent = descendants(process), time.monotonic()
        [scratch] = [each.cmdline()[-1] for each in family if "watchdog" in str(each.cmdline())]
        from_terminal = number in (signal.SIGINT, signal.SIGHUP)  # which signals the whole job
        (os.killpg if from_terminal else os.kill)(process.pid, number)
        output = output_of(process, status, timeout=40)
        wait_for(lambda: not any(map(is_alive, family)), sent + 40 - time.monotonic())  # noqa: B023
        assert not os.path.exists(scratch)  # noqa: PTH110
        if number != signal.SIGKILL:
            assert "python -m pipeline.search --space space.yaml" in output
            shop.audit()
            [running] = [trial for trial in shop.trials() if trial.outcome == "running"]
            [saved] = shop.out.glob(f"trials/*{running.uid[:6]}/*.safetensors")
            with safe_open(saved, "np") as file:
                assert file.metadata()["history"].count("train_loss") >= len(running.history)
    shop.run(*flags)
    shop.audit()
    assert weights(shop) == weights(undisturbed)
    assert [t.outcome for t in shop.trials()] == [t.outcome for t in undisturbed.trials()]


def test_a_second_ctrl_c_exits_at_once(tmp_path):
    shop = Workshop(tmp_path, SLOW)
    process = shop.start("--epochs", 500)
    wait_for(has_epochs(shop, "search", 1))
    family = descendants(process)
    for each in family:
        if "Trainable" in str(each.cmdline()):
            each.suspend()  # so that an orderly stop would take long
    process.send_signal(signal.SIGINT)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=2) == 130
    wait_for(lambda: not any(map(is_alive, family)), 10)


@pytest.mark.parametrize(("victim", "gpus"), [("Trainable", 0), ("GpuWorker", 1)])
def test_a_trial_outlives_its_process(undisturbed, tmp_path, victim, gpus):
    shop = Workshop(tmp_path, SLOW, logical_gpus(tmp_path, gpus))
    process = shop.start("--epochs", 27, "--final-epochs", 0, "--trials", 1)
    wait_for(has_epochs(shop, "search", 1))
    # Between two calls, Ray names a process IDLE.
    [found] = wait_for(
        lambda: [one for one in descendants(process) if victim in str(one.cmdline())]
    )
    found.kill()
    output_of(process)
    shop.audit()
    assert shop.trials()[0].scores["val_loss"] == undisturbed.trials()[0].scores["val_loss"]


def test_a_faulty_trial_fails_alone(tmp_path):
    faults = logical_gpus(tmp_path, 1, FAULTS="1")
    shop = Workshop(tmp_path, TINY + "depth: {low: 2, high: 6}\n", faults)
    shop.run("--epochs", 1, "--final-epochs", 0, "--lanes", 3)
    rows = {row["depth"]: row for row in shop.audit()}
    assert [rows[depth]["outcome"] for depth in (2, 4)] == ["completed"] * 2
    assert [rows[depth]["outcome"] for depth in (3, 5, 6)] == ["failed"] * 3
    assert "keeps dying" in rows[3]["reason"]
    assert "out of memory with the device to itself" in rows[5]["reason"]
    assert "a planted error" in rows[6]["reason"]


def test_a_search_whose_trials_all_fail_stops_with_the_cause(tmp_path):
    space = TINY + "depth: 6\nlr: {low: 1e-3, high: 1e-2}\n"
    shop = Workshop(tmp_path, space, logical_gpus(tmp_path, 0, FAULTS="1"))
    assert "all failed: ValueError: a planted error" in shop.run(
        "--trials", 50, "--epochs", 1, status=1
    )
    failed = len(shop.audit())
    assert failed < 10
    del shop.environment["FAULTS"]  # mended, so the baseline gets its turn again
    shop.run("--trials", 2, "--final-epochs", 0)  # one may be left over from the first run
    assert shop.trials()[failed].job == shop.trials()[0].job
    assert shop.trials()[failed].outcome == "completed"


def test_a_full_disk_gives_a_message_and_the_search_resumes(tmp_path):
    shop = Workshop(tmp_path, TINY + "depth: {low: 1, high: 4}\n")
    disk, flags = tmp_path / "disk", ["--epochs", 1, "--final-epochs", 2]
    disk.mkdir()
    script = "mount -t tmpfs -o size=128k none disk || exit 77\n"
    script += '"$@"; status=$?; cp -r disk out; exit $status'
    process = shop.start(
        *flags, "--out", "disk", before=["unshare", "-rm", "sh", "-c", script, "-"]
    )
    if subprocess.run(["unshare", "-rm", "true"]).returncode or process.wait(120) == 77:
        pytest.skip("needs a mount namespace")
    assert "No space left on device" in output_of(process, status=1)
    shop.run(*flags)
    assert [row["outcome"] for row in shop.audit()] == ["completed"] * 5


def test_an_unreachable_server_is_refused_quickly_and_no_password_shows(tmp_path):
    shop, began = Workshop(tmp_path), time.monotonic()
    output = shop.run("--tracking-uri", f"http://me:s3cret@127.0.0.1:{free_port()}", status=2)
    assert time.monotonic() - began < 10
    assert "Connection refused" in output
    assert "s3cret" not in output
    assert not shop.out.exists()


def test_training_goes_on_without_its_server_and_the_runs_catch_up(tmp_path):
    shop, port = Workshop(tmp_path, SLOW), free_port()
    uri = f"http://me:s3cret@127.0.0.1:{port}"
    flags = [*FLAGS, "--tracking-uri", uri]
    with mlflow_server(tmp_path, port):
        process = shop.start(*flags)
        wait_for(lambda: shop.runs(uri)[1])
    output = output_of(process)
    assert "MLflow is behind" in output
    assert (shop.out / "best/model.safetensors").exists()
    with mlflow_server(tmp_path, port):
        output += shop.run(*flags)
        shop.audit(uri)
    assert "s3cret" not in output
    for path in tmp_path.rglob("*"):
        with suppress(IsADirectoryError):
            assert b"s3cret" not in path.read_bytes(), path
