"""`train` on other data than its settings and its starting weights came from."""

import numpy as np
import pytest

from pipeline import train
from pipeline.record.opening import open_record
from pipeline.record.record import Record
from search_spaces.dimensions import Choice
from tests.pipeline.harness import STORED, Workshop, stored_project
from vit.model_config import ModelConfig

PHOTOS = STORED / "format_1_interrupted/photos"


@pytest.fixture
def flipped(tmp_path, monkeypatch):
    """A folder whose final model was found to tolerate flips."""
    monkeypatch.chdir(tmp_path)
    shop = stored_project("format_1_init", tmp_path / "project")
    assert shop.summary["best"]["params"]["flip"]
    images = np.random.default_rng(0).integers(256, size=(400, 8, 8), dtype=np.uint8)
    np.savez("arrows.npz", x=images, y=["left", "right"] * 200)
    return shop.out


def settings_of(capsys, folder, **flags):
    train.train(train.Options(params=folder, dry_run=True, **flags))
    return " ".join(capsys.readouterr().out.split())


def test_what_was_resolved_from_one_data_set_is_resolved_again(flipped, capsys):
    other = settings_of(capsys, flipped, data="arrows.npz")
    assert "flip False" in other and "batch_size 8" in other and "depth 2" in other
    assert "flip True" in settings_of(capsys, flipped, data=str(PHOTOS), image_size=12)


def test_a_value_that_the_user_edited_stays(flipped, capsys):
    file = flipped / "best/params.yaml"
    file.write_text(file.read_text().replace("batch_size: 1\n", "batch_size: 5\n"))
    assert "batch_size 5" in settings_of(capsys, flipped, data="arrows.npz")


@pytest.mark.slow
def test_saved_weights_keep_their_normalisation(finished, digits, tmp_path):
    """The new training images are nearly all ones, which have the least ink."""
    ones, few = np.flatnonzero(digits.labels == 1), digits.train[:10]
    arrays = {"train": np.concatenate([np.intersect1d(ones, digits.train), few])}
    arrays |= {"val": digits.val, "test": digits.test}
    np.savez(
        tmp_path / "skewed.npz",
        **{f"x_{name}": digits.images[rows] for name, rows in arrays.items()},
        **{f"y_{name}": digits.labels[rows] for name, rows in arrays.items()},
    )
    shop = Workshop(tmp_path, "lr: 1e-9\n")
    flags = ["--init", finished.out, "--data", "skewed.npz", "--epochs", 1, "--out", "out"]
    shop.run("space.yaml", *flags, "--group", "none", command="train")
    old, new = (ModelConfig.read(each.out / "best/model.safetensors") for each in (finished, shop))
    assert (new.mean, new.std) == (old.mean, old.std)
    assert shop.summary["best"]["test_acc"] == finished.summary["best"]["test_acc"]


def test_a_searched_flip_and_an_automatic_patch_size_do_not_carry_over(flipped, capsys):
    record = open_record(flipped).upgraded()
    request = {
        "flip": Choice(values=(True, False)),
        "patch_size": "auto",
        "dim": Choice(values=(16,)),
    }
    Record(record.folder, record.plan.replace(request=request)).write_plan()
    other = settings_of(capsys, flipped, data="arrows.npz", image_size=64)
    assert "flip False" in other and "patch_size 8" in other and "dim 16" in other
