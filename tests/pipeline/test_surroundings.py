"""A search on a machine that allows it little, and from a terminal that goes away."""

import os
import re
import signal

import pytest

from pipeline.system import machine
from tests.pipeline.harness import TINY, Workshop, descendants, logical_gpus, output_of, wait_for

QUICK = ["--trials", 2, "--epochs", 1, "--final-epochs", 0]


@pytest.mark.slow
def test_one_core_little_memory_and_a_gpu_without_a_driver(tmp_path):
    environment = {
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "CUDA_VISIBLE_DEVICES": "99",
        "SLURM_MEM_PER_NODE": "2000",
        "MLFLOW_EXPERIMENT_NAME": "/Users/me/vit",
    }
    shop, core = Workshop(tmp_path, environment=environment), min(os.sched_getaffinity(0))
    process = shop.start("--time", "1s", "--final-epochs", 1, before=["taskset", "-c", str(core)])
    commands = lambda: " ".join(word for each in descendants(process) for word in each.cmdline())  # noqa: E731
    store = wait_for(lambda: re.search(r"--object_store_memory=(\d+)", commands()))
    output = output_of(process)
    assert int(store[1]) == pytest.approx(0.3 * 2000 * 2**20)
    assert "Training on 1 of 1 core" in output
    assert re.search("The GPU cannot be used, so the CPU trains: .*(driver|CUDA)", output)
    assert re.search(r"This took \d:\d\d, which is \d+ s more than --time.\n$", output)
    client, _ = shop.runs()
    assert client.get_experiment(shop.summary["tracking"]["experiment_id"]).name == "/Users/me/vit"


def test_too_little_address_space_is_refused_in_one_line(tmp_path):
    output = Workshop(tmp_path).run(before=["prlimit", f"--as={3 * 2**30}"], status=2)
    assert output.count("\n") == 1 and "`ulimit -v` allows 3.0 GiB" in output


@pytest.mark.slow
def test_training_outlives_its_reader_and_a_hangup_under_nohup(tmp_path):
    shop = Workshop(tmp_path)
    limited = ["prlimit", f"--as={machine.LEAST_ADDRESS_SPACE}"]  # the least that is accepted
    process = shop.start(*QUICK, before=[*limited, "nohup"])
    process.stdout.readline()
    process.stdout.close()
    wait_for(shop.trials)
    os.killpg(process.pid, signal.SIGHUP)
    assert process.wait(120) == 0
    assert len(shop.audit()) == 2


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_limit_above_our_own_control_group_counts(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{2**30}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.memory_limit() == 2**30


@pytest.mark.parametrize("flags", [["--time", "1m"], ["--trials", 1]], ids=["timing", "trial"])
@pytest.mark.slow
def test_what_the_memory_monitor_kills_is_not_retried_for_ever(tmp_path, flags):
    monitor = {"RAY_memory_usage_threshold": "0.001", "RAY_min_memory_free_bytes": "-1"}
    shop = Workshop(tmp_path, TINY + "depth: [1, 2]\n", logical_gpus(tmp_path, 0) | monitor)
    output = shop.run(*flags, status=1)
    assert "the machine ran out of memory" in output.splitlines()[-1]
    assert len(output) < 1500
