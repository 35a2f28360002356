"""We change no file of the user's, and take none of our own for data."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import train
from pipeline.record.opening import open_record
from pipeline.search import Options, search
from tests.pipeline.harness import STORED, UNPRIVILEGED, Workshop, contents, stored_project
from vit.data import image_files, load
from vit.data.outputs import write_image
from vit.errors import InputError


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    "name", ["init.safetensors", "report.html", "settings.yaml", ".lock", "study.log", "any/thing"]
)
def test_a_folder_of_the_users_is_refused_untouched(tmp_path, name, dry_run):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    settings = train.Options(params=STORED / "format_1/out", out=tmp_path, dry_run=dry_run)
    for command, options in (
        (search, Options(out=tmp_path, dry_run=dry_run)),
        (train.train, settings),
    ):
        with pytest.raises(InputError, match=Path(name).parts[0]):
            command(options)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_what_an_interrupted_start_left_is_accepted(tmp_path, capsys):
    for name in (".lock", "study.log", ".DS_Store"):
        (tmp_path / name).touch()
    for name in ("samples.safetensors", "init.safetensors", ".hashes.safetensors.7.draft"):
        (tmp_path / name).write_text("ours")
    search(Options(out=tmp_path, dry_run=True))
    assert f"Search in {tmp_path}" in capsys.readouterr().out


def test_a_folder_that_cannot_be_written_is_told_with_its_owner(tmp_path):
    shop = Workshop(tmp_path)
    shop.out.mkdir(0o555)
    output = shop.run(before=UNPRIVILEGED, status=2)
    assert "This process is user" in output and "with mode dr-xr-xr-x" in output


@pytest.mark.parametrize("has_table", [False, True])
def test_our_outputs_among_the_images_are_not_data(tmp_path, has_table):
    project = stored_project("format_1_interrupted", tmp_path / "project").path
    photos = project / "photos"
    if has_table:
        rows = [
            f"{file.parent.name}/{file.name},{file.parent.name}" for file in image_files([photos])
        ]
        (photos / "labels.csv").write_text("\n".join(["file,label", *rows]))
    before, files = load(str(photos)), image_files([photos])

    shutil.copytree(project / "out", photos / "runs/photos-default")
    shutil.copytree(project / "mlruns", photos / "mlruns")
    shutil.copy(project / "mlflow.db", photos)
    (photos / "vit-search-12.log").write_text("a job's output")
    (photos / "blue/labels.csv").write_text(predicted := "path,label,confidence\n00.png,red,0.5\n")
    (photos / "metadata.csv").write_text(predicted)
    (photos / "denoised").mkdir()
    write_image(np.zeros((8, 8, 3), np.uint8), cleaned := photos / "denoised/0-a-cleaned.png")
    after = load(str(photos))
    assert (after.images_file, after.notes) == (before.images_file, before.notes)
    assert image_files([photos]) == files
    assert image_files([photos / "denoised"]) == [cleaned]


def test_a_search_inside_its_renamed_data_goes_on(tmp_path, monkeypatch, capsys):
    project = stored_project("format_1_interrupted", tmp_path / "project").path
    photos = project / "photos"
    record = open_record(shutil.copytree(project / "out", photos / "runs/photos-space"))
    record.upgraded().write_locations(record.locations().replace(data=str(photos)))
    monkeypatch.chdir(photos.rename(project / "pictures"))
    search(Options(data=".", space="../space.yaml", dry_run=True))
    assert "Search in runs/photos-space" in capsys.readouterr().out
