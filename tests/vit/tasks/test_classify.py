import asyncio
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from vit.device_data import DeviceData
from vit.engine.engine import Engine
from vit.engine.protocol import SCORES_FILE, Assignment
from vit.stress_sets import STRESS_SETS
from vit.tasks.classify.mistakes import MOST_CLASSES, confusion
from vit.tasks.classify.task import TASK, calibration_error, mean_of_classes
from vit.tasks.task import Wanted
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer


def class_names(count):
    return tuple(map(str, range(count)))


def test_a_completed_trial_logs_every_measure_and_scores_each_test_image(
    digits, backend, small, run_trial, tmp_path
):
    engine = Engine(digits, backend)
    *_, before, last = run_trial(engine, tmp_path, test=True)
    stressed = [last[f"{name}_acc"] for name in STRESS_SETS]
    assert "stress_acc" not in before
    assert last["val_acc"] > last["sq10_acc"] > last["sq25_acc"] > last["sq50_acc"]
    assert last["stress_acc"] == pytest.approx(np.mean(stressed), abs=1e-4)
    assert last["gap"] == pytest.approx(last["val_acc"] - last["stress_acc"], abs=1e-4)
    assert last["mirror_acc"] < last["val_acc"] - 0.2
    assert last["mirror_min"] < 0.2  # a mirrored 2 is no 2
    scores = load_file(tmp_path / SCORES_FILE)
    job = Job(params=small, epochs=6, task="classify")
    assert scores["clean"].mean() == pytest.approx(
        asyncio.run(engine.evaluate(Assignment(job, tmp_path)))["test_acc"], abs=0.01
    )
    assert scores["stressed"].mean() == pytest.approx(last["stress_acc"], abs=0.08)


def test_calibration_error_and_balanced_accuracy():
    confidence, hits = torch.tensor([1.0, 1.0, 0.5, 0.5]), torch.tensor([1.0, 0, 1, 0])
    assert calibration_error(confidence, hits) == 0.25
    labels, predictions = torch.tensor([0, 0, 0, 2, 2]), torch.tensor([0, 0, 2, 2, 0])
    expected = balanced_accuracy_score(labels, predictions)
    assert mean_of_classes((labels == predictions).double(), labels, 4) == pytest.approx(expected)


def test_a_constant_prediction_scores_its_share_of_a_long_tailed_sample(digits, small):
    labels = np.concatenate([np.arange(200), np.zeros(1000, int)])  # as a split begins: one of each
    rows = np.arange(1200)
    data = replace(
        digits, labels=labels, strata=labels, classes=class_names(200), train=rows, val=rows
    )
    job = Job(params=small, epochs=1, task="classify", eval_size=300, sampling="proportional")
    cpu = Backend.best(False)
    split = Trainer(job, DeviceData(data, cpu.device), cpu).held_out("val")

    def always_the_first_class(images):
        return torch.eye(200)[:1].expand(len(images), -1)

    scores = TASK.validate(
        always_the_first_class, split, Wanted("val_acc", details=False, stress=False)
    )
    assert len(split.labels) == 300
    assert scores["val_acc"] == pytest.approx(1001 / 1200, abs=1 / 300)


@pytest.mark.parametrize("count", [3, MOST_CLASSES, MOST_CLASSES + 1, 100])
def test_the_confusion_matrix_equals_scikit_learns(count):
    # In int32, as they are stored. The last class never occurs.
    labels, predictions = np.random.default_rng(0).integers(count - 1, size=(2, 2000), dtype="i4")
    ours = confusion(labels, predictions, class_names(count))
    shown = [int(name) for name in ours.classes]
    rows = confusion_matrix(labels, predictions, labels=range(count))[shown]
    expected = rows[:, shown]
    if count > MOST_CLASSES:
        expected = np.column_stack([expected, np.delete(rows, shown, axis=1).sum(1)])
    assert ours.counts == expected.tolist()
    assert shown == sorted(set(shown))
    assert (len(shown), ours.is_partial) == (min(count, MOST_CLASSES), count > MOST_CLASSES)


def test_a_large_confusion_matrix_keeps_the_worst_pair_and_every_image_of_its_rows():
    labels = np.repeat(np.arange(100), 5)
    predictions = np.where(labels == 70, 90, labels)
    predictions[::5] = 99 - labels[::5]
    matrix = confusion(labels, predictions, class_names(100))
    assert matrix.counts[matrix.classes.index("70")][matrix.classes.index("90")] == 4
    assert [sum(row) for row in matrix.counts] == [5] * 20
