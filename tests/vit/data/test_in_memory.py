"""Data that a Python program holds gives what the same files would."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, TensorDataset
from torchvision.datasets import FakeData, ImageFolder
from torchvision.transforms import v2

from vit.data import load
from vit.errors import InputError

IMAGES = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)
LABELS = ["cat", "dog", "ant"] * 10
NUMBERS = [("dog", "cat", "ant").index(label) for label in LABELS]
FLOATS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"photos/{label}/{number:02}.png" for number, label in enumerate(LABELS)]
    for name, image in zip(names, IMAGES, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(name)
    return names


def with_classes(data):
    data.classes = ["dog", "cat", "ant"]
    return data


def pairs(data):
    labels = data.label_texts(data.labels)
    return sorted(zip((image.tobytes() for image in data.images), labels, strict=True))


def hugging_face(files):
    datasets = pytest.importorskip("datasets")
    features = {"img": datasets.Image(), "kind": datasets.ClassLabel(names=["dog", "cat", "ant"])}
    return datasets.Dataset.from_dict({"img": files, "kind": NUMBERS}, datasets.Features(features))


FORMS = {
    "arrays": lambda files: (IMAGES, LABELS),
    "float tensors and a series": lambda files: (FLOATS, pd.Series(LABELS)),
    "paths": lambda files: (files, np.array(LABELS)),
    "PIL images": lambda files: ([Image.open(file) for file in files], LABELS),
    "a table": lambda files: pd.DataFrame({"x": files, "y": pd.Categorical(LABELS)})[::-1],
    "a table of arrays": lambda files: pd.DataFrame({"x": list(IMAGES), "y": LABELS}),
    "an ImageFolder": lambda files: ImageFolder("photos", v2.RandomCrop(4)),
    "its subset": lambda files: Subset(ImageFolder("photos"), range(30)),
    "a torch data set": lambda files: with_classes(TensorDataset(FLOATS, torch.tensor(NUMBERS))),
    "a loader": lambda files: DataLoader(FORMS["a torch data set"](files), 4, shuffle=True),
    "Hugging Face's": hugging_face,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_images_and_labels_each_time(form, files):
    data = load(FORMS[form](files))
    assert pairs(data) == pairs(load("photos"))
    assert load(FORMS[form](files)).images_file == data.images_file


def test_hugging_faces_splits_names_and_order_of_classes_are_kept(files):
    splits = hugging_face(files).train_test_split(6, shuffle=False)
    data = load(splits)
    assert data.classes == ("dog", "cat", "ant")
    assert sorted(data.names[row] for row in data.test) == sorted(files[-6:])


def test_a_loaders_sampler_and_a_tables_folders_keep_their_splits(files, tmp_path):
    whole = ImageFolder("photos")
    parts = {"train": [n for n in range(30) if n % 10 < 8], "test": [8, 19, 29]}
    data = load(
        {name: DataLoader(whole, sampler=SubsetRandomSampler(each)) for name, each in parts.items()}
    )
    assert sorted(data.names[row] for row in data.test) == [
        whole.samples[n][0] for n in parts["test"]
    ]

    moved = [f"{'test' if number < 3 else 'train'}/{number}.png" for number in range(30)]
    for file, name in zip(files, moved, strict=True):
        os.renames(file, name)
    data = load(
        pd.DataFrame({"image": moved, "mask": moved, "label": LABELS}), image_column="image"
    )
    assert sorted(data.names[row] for row in data.test) == moved[:3]


def test_zero_is_a_label_and_one_hot_rows_are_classes(files):
    assert load((IMAGES, np.array(NUMBERS, object))).labels.tolist() == NUMBERS
    rows = np.eye(3)[NUMBERS]
    for given in ((files, rows), (files, rows.tolist()), TensorDataset(FLOATS, torch.tensor(rows))):
        assert load(given).labels.tolist() == NUMBERS
    columns = pd.DataFrame(rows, columns=["dog", "cat", "ant"])
    assert pairs(load((IMAGES, columns))) == pairs(load("photos"))


def test_a_random_transform_is_refused():
    with pytest.raises(InputError, match="Leave out its random transforms"):
        load(FakeData(30, (3, 8, 8), transform=lambda image: np.asarray(image) ^ os.urandom(1)[0]))


def test_a_tables_groups_tags_numbers_and_gaps(files):
    table = pd.DataFrame({"path": files, "label": LABELS, "patient_id": np.arange(30) // 3})
    data = load(table.assign(label=[pd.NA, *LABELS[1:]]))
    assert len(data.images) == 29 and len(set(data.groups)) == 10 and not data.leaks().any()
    tags = load(table.assign(label=[[a, "pet"] if a != "ant" else [a] for a in LABELS]))
    assert (tags.task, tags.classes) == ("multilabel", ("ant", "cat", "dog", "pet"))
    weights = np.linspace(0.001, 0.5, 30)
    for given in (table.assign(label=weights), (IMAGES, weights)):
        assert load(given).labels == pytest.approx(weights)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "cannot be of type int"),
        ([], "has no images"),
        (pd.DataFrame({"path": ["absent.png"], "label": ["a"]}), "names no file. Paths count from"),
        ((list(IMAGES), LABELS[1:]), "30 images, but 29 labels"),
        ((IMAGES, LABELS[1:]), "one label each"),
        (TensorDataset(4 * FLOATS - 2, torch.tensor(NUMBERS)), "any transform that normalises"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(InputError, match=message):
        load(data)
