"""No image that the --init model has trained on scores what starts from it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from pipeline.inputs.starting_model import StartingModel
from pipeline.record.folder import Folder
from pipeline.record.opening import open_record
from pipeline.record.record import Record
from vit.backbone.source import own_model
from vit.data import load
from vit.errors import InputError


@pytest.fixture
def final_model(finished):
    return finished.out / "best/model.safetensors"


def test_images_are_known_by_content_in_another_format_under_other_classes(
    final_model, digits, tmp_path
):
    labels = np.array(["even", "odd"])[digits.labels % 2]
    np.savez(tmp_path / "parity.npz", x=digits.images, y=labels)
    data = load(str(tmp_path / "parity.npz"), image_size=12, group="none")
    start = StartingModel.of([final_model], data)
    fair = start.without_seen(data)
    assert start.has_seen_validation(data)
    assert set(fair.test) == set(data.test) & set(digits.test) != set(data.test)
    assert f"Left out {len(data.test) - len(fair.test)} test image" in " ".join(fair.notes)


def test_other_images_with_the_same_classes_keep_their_validation(final_model, digits, tmp_path):
    np.savez(tmp_path / "inverted.npz", x=255 - digits.images, y=digits.labels)
    data = load(str(tmp_path / "inverted.npz"))
    start = StartingModel.of([final_model], data)
    assert not start.has_seen_validation(data)
    assert (start.without_seen(data).notes, len(start.without_seen(data).test)) == (
        data.notes,
        len(data.test),
    )


def test_a_few_seen_validation_images_are_left_out(final_model, digits):
    data = replace(digits, val=np.concatenate([digits.test[:20], digits.train[:5]]))
    start = StartingModel.of([final_model], data)
    assert not start.has_seen_validation(data)
    assert list(start.without_seen(data).val) == list(digits.test[:20])


def test_a_test_split_that_was_all_trained_on_is_refused(final_model, digits):
    data = replace(digits, test=digits.train[:50])
    with pytest.raises(InputError, match="all of the test images"):
        StartingModel.of([final_model], data).without_seen(data)


def test_what_a_model_has_seen_passes_to_its_heirs(finished, final_model, digits, tmp_path):
    lines, heir = load("lines"), Folder(tmp_path)
    seen = StartingModel.of([final_model], lines).seen
    record = Record.create(heir, open_record(finished.out).plan, lines, seen)
    source = own_model(final_model)
    record.write_backbone(source.backbone(lines.shape, is_init=True), source.content())
    assert StartingModel.of([heir.init], digits).has_seen_validation(digits)


@pytest.mark.parametrize(("classes", "spoils"), [(("0", "cat"), True), (("cat", "dog"), False)])
def test_a_model_without_its_folder_is_judged_by_its_classes(
    final_model, digits, tmp_path, classes, spoils
):
    shutil.copy(final_model, loose := tmp_path / "model.safetensors")
    data = replace(digits, classes=classes)
    assert StartingModel.of([loose], data).has_seen_validation(data) == spoils
