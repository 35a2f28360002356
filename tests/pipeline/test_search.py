"""Whole searches, on real Ray, Optuna and MLflow."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import yaml

from tests.pipeline.harness import FINISHED_FLAGS, TINY, Workshop, arrows, logical_gpus, output_of
from tests.vit.timm_models import hub_cache
from vit.backbone.hub import KNOWN
from vit.predictor import Predictor


def test_the_records_agree_and_weak_trials_were_pruned(finished):
    rows = finished.audit()
    searched = [row for row in rows if row["stage"] == "search"]
    assert len(searched) == 10
    assert (searched[0]["drop_type"], searched[0]["outcome"]) == ("none", "completed")
    assert {row["epochs"] for row in searched if row["outcome"] == "pruned"} in ({1}, {3}, {1, 3})
    best = max(row["score"] for row in searched if row["outcome"] == "completed")
    assert rows[finished.summary["verdict"]["dropping"][0]]["stage"] == "confirm"
    top = next(row for row in searched if row["score"] == best)
    assert rows[10]["depth"] == top["depth"]
    winner = rows[finished.summary["best"]["trial"]]
    seeds = [r for r in rows if (r["stage"], r["drop_type"]) == ("confirm", winner["drop_type"])]
    scores = [row["score"] for row in (seeds if winner["stage"] == "confirm" else [winner])]
    assert finished.summary["best"]["val_acc"] == pytest.approx(np.mean(scores))
    assert winner["score"] == best or winner["stage"] == "confirm"
    assert [row["stage"] for row in rows if row["test_acc"] is not None][-1] == "final"
    assert all(row["test_acc"] is None for row in searched)


def test_best_holds_a_model_that_gives_the_test_score(finished, digits):
    predictor = Predictor.load(finished.out / "best/model.safetensors")
    predictions = predictor.predict(digits.images[digits.test]).argmax(1)
    best = finished.summary["best"]
    assert np.mean(predictions == digits.labels[digits.test]) == best["test_acc"] > 0.7
    assert yaml.safe_load((finished.out / "best/params.yaml").read_text()) == best["params"]


def test_runs_carry_parameters_cost_versions_and_artifacts(finished):
    client, runs = finished.runs()
    for run in runs:
        completed = run.data.tags["outcome"] == "completed"
        artifacts = {each.path for each in client.list_artifacts(run.info.run_id)}
        assert "params.yaml" in artifacts
        assert ("model.safetensors" in artifacts) == completed
        assert run.data.params["dim"] == "16"
        assert run.data.metrics["train_flops"] > run.data.metrics["flops"] > 0
        assert run.data.tags["data_version"] == finished.summary["data"]["fingerprint"]
        assert re.fullmatch(r".+\+[0-9a-f]{8}", run.data.tags["code_version"])


def test_the_output_is_ours_alone(finished):
    assert "CPU, float32" in finished.output
    assert f"{finished.summary['best']['test_acc']:.2%}" in finished.output
    assert not re.search(r"INFO|WARN|[Ww]arning|\x1b|VitTrial|pid=", finished.output)


def test_the_winner_leads_the_table_and_is_told_apart_from_the_final_model(finished):
    best = finished.summary["best"]
    assert re.search(rf"outcome *\n{best['trial']} .* winner *\n", finished.output)
    assert f"Final model: trial {best['model_trial']}," in finished.output
    assert finished.output.index("stands for trial 6") < finished.output.index("\nt0")


def test_the_same_command_trains_nothing(finished):
    journal = (finished.out / "study.log").read_bytes()
    output = finished.run(*FINISHED_FLAGS)
    assert "Training on" not in output
    assert output.endswith(finished.output[finished.output.index("10 trials") :])
    assert (finished.out / "study.log").read_bytes() == journal


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        (["--limit", 500], "data's train: was 1138, now 500"),
        (["--space", "default"], "space's depth: was 1, 2, now 2 to 8"),
        (["--epochs", 5], "--epochs: was 9, now 5"),
    ],
)
def test_another_search_in_the_same_folder_is_refused(finished, flags, difference):
    before = {path: path.read_bytes() for path in finished.out.glob("*.*")}
    assert difference in finished.run(*flags, status=2)
    assert before == {path: path.read_bytes() for path in finished.out.glob("*.*")}


@pytest.mark.slow
def test_a_damaged_copy_extends_elsewhere(finished, tmp_path):
    copy = Workshop(tmp_path / ("é" * 100))
    shutil.copytree(finished.out, copy.out)
    with (copy.out / "study.log").open("ab") as journal:
        journal.write(b'{"op_code": 4, "worker_id": "cut sh')
    for damaged in [
        *copy.out.glob("trials/final*/model.*"),
        next(copy.out.glob("trials/*/scores.*")),
    ]:
        damaged.write_bytes(damaged.read_bytes()[:100])
    copy.run(*FINISHED_FLAGS, "--trials", 13)
    copy.audit()
    old, new = finished.trials("search"), copy.trials("search")
    assert new[:10] == old
    assert [trial.job.epochs for trial in new[10:]] == [9, 9, 9]
    same_winner = copy.summary["best"]["trial"] == finished.summary["best"]["trial"]
    assert len(copy.trials("confirm")) > 4
    Predictor.load(copy.out / "best/model.safetensors")
    if same_winner:  # its weights came back from best/
        assert len(copy.trials("final")) == 1


@pytest.mark.slow
def test_two_searches_at_once_share_a_new_store(tmp_path):
    shops = [Workshop(tmp_path / name) for name in ("first", "second")]
    flags = ["--trials", 3, "--epochs", 2, "--final-epochs", 0, "--lanes", 1]
    for process in [shop.start(*flags, "--tracking-uri", shops[0].store) for shop in shops]:
        assert "MLflow" not in output_of(process)
    client, runs = shops[0].runs()
    for shop in shops:
        own = client.search_runs([shop.summary["tracking"]["experiment_id"]])
        assert {run.data.tags["uid"] for run in own} == {trial.uid for trial in shop.trials()}
    assert len(runs) == 6


def test_a_deleted_experiment_is_written_again(finished):
    client, runs = finished.runs()
    client.delete_experiment(runs[0].info.experiment_id)
    finished.run(*FINISHED_FLAGS)
    assert len(finished.audit()) == len(runs)


@pytest.mark.slow
def test_time_is_shared_out_and_ends_with_a_model(tmp_path):
    shop = Workshop(tmp_path, "depth: [2, 3]\ndrop_type: [none, mask, zero]\n")
    shop.run("--time", "40s", "--confirm", 2, "--data", "lines")
    # Tests share their machine, so benchmarks/accuracy.py has the clock. This checks the sharing.
    plan, [final] = yaml.safe_load((shop.out / "settings.yaml").read_text()), shop.trials("final")
    assert plan["epochs"] == 3 and plan["epoch_size"] < 2700
    assert final.origin.final.seconds == 40
    assert final.latest.images >= shop.trials()[shop.summary["best"]["trial"]].latest.images
    assert "Training on" not in shop.run("--time", "40s", "--confirm", 2, "--data", "lines")
    assert (shop.out / "best/model.safetensors").exists()


@pytest.mark.slow
def test_a_small_space_is_used_up_and_a_diverged_trial_never_wins(tmp_path):
    shop = Workshop(tmp_path, TINY + "depth: [1, 2]\nlr: [3e-3, 1e6]\n")
    assert "used up" in shop.run("--epochs", 2, "--final-epochs", 0)
    rows = shop.audit()
    assert sorted(row["lr"] for row in rows if row["outcome"] == "diverged") == [1e6, 1e6]
    assert len(rows) == 4
    [winner] = [row for row in rows if row["test_acc"]]
    assert (winner["lr"], winner["trial"]) == (3e-3, shop.summary["best"]["trial"])


@pytest.mark.slow
def test_lanes_share_one_worker_on_each_gpu_and_change_no_result(finished, tmp_path):
    shop = Workshop(tmp_path, environment=logical_gpus(tmp_path, 2))
    (tmp_path / "space.yaml").write_text((finished.path / "space.yaml").read_text())
    assert "2 GPUs x 2 trials at once" in shop.run(
        "--trials", 6, "--epochs", 9, "--lanes", 2, "--final-epochs", 0
    )
    shop.audit()
    calls = [line.split() for line in (tmp_path / "calls.txt").read_text().splitlines()]
    workers = {(pid, gpu) for pid, gpu, *_ in calls}
    assert sorted(gpu for _, gpu in workers) == ["0", "1"]
    assert max(int(trials) for _, _, trials, _ in calls) == 2
    ours, theirs = shop.trials()[0], finished.trials()[0]
    assert ours.job == theirs.job
    assert ours.scores["val_loss"] == theirs.scores["val_loss"]


@pytest.mark.gpu
def test_a_search_on_a_gpu(tmp_path):
    shop = Workshop(tmp_path, environment={"CUDA_VISIBLE_DEVICES": None})
    assert "CUDA graphs" in shop.run(*FINISHED_FLAGS)
    shop.audit()
    assert shop.summary["best"]["test_acc"] > 0.7


ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.mark.slow
def test_a_local_search_from_cached_backbones_stays_on_loopback(tmp_path):
    if not shutil.which("strace") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs strace, ip and a network namespace")
    # MLflow's telemetry hides from CI and pytest.
    hidden = [name for name in os.environ if re.search("CI$|PYTEST|MLFLOW|DO_NOT_TRACK", name)]
    home = tmp_path / "home"
    home.mkdir()
    cached = hub_cache(tmp_path / "hub") | {"HF_HUB_OFFLINE": None, "HOME": str(home)}
    shop = Workshop(tmp_path, environment=dict.fromkeys(hidden) | cached)
    calls = "trace=connect,bind,listen,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-yy", "-e", calls, "-s", "0", "-o", "trace.txt"]
    flags = ["--space", "default", "--data", arrows(tmp_path / "photos"), "--trials", 2]
    shop.run(*flags, "--epochs", 2, before=[*ISOLATED, *strace])
    assert {trial.params.backbone for trial in shop.trials("probe")} == KNOWN.keys()
    lines = (tmp_path / "trace.txt").read_text().splitlines()
    loopback = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    contacted = {
        address
        for line in lines
        if " bind(" not in line
        for address in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line)
    }
    listened = {
        address.strip("[]")
        for line in lines
        for address in re.findall(r"listen\(\d+<TCP(?:v6)?:\[(.+):\d+\]>", line)
    }
    assert contacted and contacted <= loopback
    assert listened and listened <= loopback
    assert not (home / ".ray").exists()
