"""Whole searches from a tiny backbone, on real Ray, Optuna and MLflow."""

import shutil
import signal
import subprocess
import sys
from statistics import fmean

import numpy as np
import pandas
import pytest

from pipeline.evaluate import evaluate
from pipeline.export import export
from tests.pipeline.harness import (
    STORED,
    Workshop,
    arrows,
    descendants,
    is_alive,
    output_of,
    wait_for,
)
from tests.pipeline.test_faults import weights
from tests.pipeline.test_report import chromium, show
from vit.data import load
from vit.predictor import Predictor

FLAGS = ["--space", "default", "--backbone", "tiny/model.safetensors"]
BEYOND_ITS_REQUIREMENTS = ["timm", "huggingface_hub", "torchvision", "ray", "optuna", "plotly"]
BEYOND_ITS_REQUIREMENTS += ["psutil", "rich", "pipeline"]
LENGTHS = ["--trials", 4, "--confirm", 2, "--lanes", 1]


def workshop(path, backbone):
    shop = Workshop(path)
    shutil.copytree(backbone.parent, path / "tiny")
    return shop


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, tiny_backbone):
    shop = workshop(tmp_path_factory.mktemp("tuned"), tiny_backbone)
    shop.output = shop.run(*FLAGS, *LENGTHS)
    return shop


def test_all_stages_run_and_the_result_is_no_worse_than_any_probe(tuned):
    rows, best = tuned.audit(), tuned.summary["best"]
    stages = [row["stage"] for row in rows]
    assert list(dict.fromkeys(stages)) == ["probe", "search", "confirm", "final"]
    assert best["val_acc"] >= max(row["score"] for row in rows if row["stage"] == "probe")
    assert tuned.summary["verdict"]
    assert all(trial.latest.images < 2 * 1138 for trial in tuned.trials("search"))
    assert all(t.params.augment == "none" and not t.params.flip for t in tuned.trials())
    assert tuned.output.index("This search should take") < tuned.output.index("\nt0")
    assert "started from tiny/model.safetensors, which may have seen any" in tuned.output


def test_the_mlflow_model_is_whole_and_needs_neither_timm_nor_the_hub(tuned, digits, tmp_path):
    np.save(tmp_path / "images.npy", digits.images[digits.test])
    script = f"""
import sys, numpy
sys.modules |= dict.fromkeys({BEYOND_ITS_REQUIREMENTS})
import mlflow
mlflow.set_tracking_uri({tuned.store!r})
model = mlflow.pyfunc.load_model({tuned.summary["best"]["model_uri"]!r})
numpy.save("answers.npy", model.predict(numpy.load("images.npy")))
[answer] = model.predict(numpy.array([b"P5 1 1 255 x"], object))
assert answer["label"] in model.metadata.metadata["classes"]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    served = np.load(tmp_path / "answers.npy")
    own = Predictor.load(tuned.out / "best/model.safetensors").predict(digits.images[digits.test])
    np.testing.assert_allclose(served, own, atol=1e-5)
    accuracy = fmean(served.argmax(1) == digits.labels[digits.test])
    assert accuracy > 0.6
    assert accuracy == pytest.approx(tuned.summary["best"]["test_acc"], abs=0.02)  # maybe bf16's


def test_a_sample_of_the_test_split_is_scored_and_named_rightly(tiny_backbone, digits, tmp_path):
    shop, rows = workshop(tmp_path, tiny_backbone), np.arange(len(digits.labels))
    splits = {"train": rows[:300], "val": rows[300:400], "test": rows[400:]}
    arrays = {f"x_{name}": digits.images[each] for name, each in splits.items()}
    arrays |= {f"y_{name}": digits.labels[each] for name, each in splits.items()}
    np.savez(tmp_path / "many.npz", **arrays)
    (tmp_path / "frozen.yaml").write_text("tuned_blocks: 0")
    flags = ["--space", "frozen.yaml", "--backbone", "tiny/model.safetensors", "--time", "1m"]
    assert "a sample of 1,000 of the 1,397 test images" in shop.run("--data", "many.npz", *flags)

    data, table = load(tmp_path / "many.npz"), pandas.read_csv(shop.out / "predictions.csv")
    assert len(table) == shop.summary["standing"]["images"] == 1_000
    assert set(table.path) <= set(data.test)
    assert list(table.label) == list(data.labels[table.path])
    predicted = Predictor.load(shop.out).predict(data.images[table.path]).argmax(1)
    assert fmean(predicted == table.predicted) > 0.95  # it may have been scored in bf16
    accuracy = fmean(table.label == table.predicted)
    assert shop.summary["best"]["test_acc"] == pytest.approx(accuracy)
    assert evaluate(shop.out, tmp_path / "many.npz").images == 1_397


def test_the_report_shows_the_score_against_depth_and_cost(tuned):
    with chromium() as page:
        assert show(page, tuned.out / "report.html")[:3] == ["best", "verdict", "depths"]
        points = sum(len(probe.history) for probe in tuned.trials("probe"))
        assert page.locator("#depths .scatterlayer .point").count() == 2 * points
        assert "may have seen any public image" in page.inner_text("#best")


def test_the_same_command_trains_nothing_and_notices_other_weights(tuned, tmp_path):
    copy = Workshop(shutil.copytree(tuned.path, tmp_path / "copy"))
    assert "Training on" not in copy.run(*FLAGS, *LENGTHS)
    file = copy.path / "tiny/model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    assert "tiny/model.safetensors's hash: was" in copy.run(*FLAGS, *LENGTHS, status=2)


@pytest.mark.slow
def test_kills_in_every_stage_change_nothing(tuned, tiny_backbone, tmp_path):
    shop = workshop(tmp_path, tiny_backbone)
    for stage, count, number, status in [
        ("probe", 2, signal.SIGKILL, -9),
        ("search", 2, signal.SIGTERM, 143),
        ("final", 1, signal.SIGKILL, -9),
    ]:
        process = shop.start(*FLAGS, *LENGTHS)
        wait_for(lambda: len(shop.trials(stage)) >= count)  # noqa: B023
        family = descendants(process)
        process.send_signal(number)
        output_of(process, status)
        wait_for(lambda: not any(map(is_alive, family)), 10)  # noqa: B023
    shop.run(*FLAGS, *LENGTHS)
    shop.audit()
    assert [t.scores for t in shop.trials()] == [t.scores for t in tuned.trials()]
    assert weights(shop) == weights(tuned)


@pytest.mark.slow
def test_a_short_time_gives_a_probe_and_more_time_fine_tunes_it(tiny_backbone, tmp_path):
    shop = workshop(tmp_path, tiny_backbone)
    flags = [*FLAGS, "--data", arrows(tmp_path / "photos"), "--max-params", "30k"]
    assert "dropping was not tested. Trials take a --time of" in shop.run(*flags, "--time", "1s")
    probes = shop.trials("probe")
    assert {row["stage"] for row in shop.audit()} == {"probe", "final"}
    assert shop.summary["best"]["test_acc"] == 1

    shop.run(*flags, "--time", "10m", "--trials", 2, "--final-epochs", 3)
    assert shop.trials("probe")[: len(probes)] == probes
    assert len(shop.trials("search")) == 2
    assert all(row["weights"] <= 30_000 and not row["flip"] for row in shop.audit())
    model, data = Predictor.load(shop.out / "best/model.safetensors"), load(str(flags[-3]))
    assert model.config.shape == (64, 32, 1)
    assert sum(each.numel() for each in model.parameters()) <= 30_000
    assert np.mean(model.predict(data.images).argmax(1) == data.labels) > 0.95


def test_a_search_is_a_backbone_for_other_images_but_not_for_its_own(tuned, tmp_path):
    shop, flags = Workshop(tmp_path), ["--space", "default", "--backbone", tuned.out, "--dry-run"]
    assert f"Backbone {tuned.out}" in shop.run(*flags, "--data", "lines")
    refitted = ["--backbone", STORED / "format_1/out"]
    assert "has trained on these validation images" in shop.run(*flags, *refitted, status=2)


@pytest.mark.slow
def test_a_backbone_may_be_read_by_its_class_token_alone_which_timm_can_load(
    tiny_backbone, tmp_path
):
    shop = workshop(tmp_path, tiny_backbone)
    (tmp_path / "space.yaml").write_text("backbone: tiny/model.safetensors\npool: cls\n")
    shop.run("--limit", 300, "--final-epochs", 0, "--lanes", 1)
    assert shop.summary["best"]["params"]["pool"] == "cls"
    assert export(shop.out, "timm").images > 6
