"""Labels, as tools and competitions publish them."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from vit.data import load
from vit.errors import InputError

PETS = [(n, ("cat", "dog")[n % 2]) for n in range(20)]


@pytest.fixture
def publish(root, save):
    """Saves each pet as `image`, and as a `row` of `table`."""

    def write(image, table=None, header=None, row=None):
        rows = [header] if header else []
        for n, label in PETS:
            fields = {"n": n, "label": label, "cat": 1 - n % 2, "dog": n % 2, "root": root}
            save(image.format(**fields), n % 2)
            rows += [row.format(**fields)] if row else []
        if table:
            (root / table).parent.mkdir(exist_ok=True)
            (root / table).write_text("\n".join(rows) + "\n")
        return str(root)

    return write


JSON_ROW = '{{"file_name": "batch{dog}/{n}.png", "label": "{label}"}}'
LAYOUTS = {
    "JSON lines": ("batch{dog}/{n}.png", "metadata.jsonl", None, JSON_ROW),
    "one-hot": (
        "train/{n}.png",
        "train/_classes.csv",
        "filename, cat, dog",
        "{n}.png, {cat}, {dog}",
    ),
    "lists of one": ("{n}.png", "labels.csv", "file,tags", "{n}.png,['{label}']"),
    "aligned": ("images/{n}.png", "labels.txt", None, "images/{n}.png   {label}"),
    "one space": ("a pet {n}.png", "list.txt", None, "a pet {n}.png {label}"),
    "tabs": ("{n}.png", "pets.tsv", "id\tkind", "{n}\t{label}"),
    "Linux's paths": ("up/{n}.png", "labels.csv", "image,label", "/data/up/{n}.png,{label}"),
    "Windows' paths": ("a/{n}.png", "labels.csv", "image,label", "C:\\Pets\\b\\{n}.png,{label}"),
    "paths outside": ("../a/{n}.png", "labels.csv", "image,label", "{root}/../a/{n}.png,{label}"),
    "a folder of tables": ("images/{n}.png", "about/train.csv", "id,kind", "{n},{label}"),
    "rows by number": ("all/{n}_front.png", "all/info.txt", "kind", "{label}"),
    "class in name": ("IMAGES/{label}_{n}.png",),
    "class in name, in train": ("train/{label}.{n}.png",),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_same_as_class_folders(publish, check, layout):
    check(load(publish(*LAYOUTS[layout])), sizes=(12, 4, 4))


@pytest.mark.parametrize("source", [".", "train.csv"])
def test_a_competitions_test_images_and_submission_are_not_labels(root, publish, check, source):
    publish("test/{n}.png", "sample_submission.csv", "id,kind", "{n},cat")
    publish("test/{n}.png", "test.csv", "id", "{n}")
    publish("train/{n}.png", "train.csv", "id,kind", "{n},{label}")
    data = load(str(root / source))
    check(data, sizes=(12, 4, 4))
    assert all(name.startswith("train/") for name in data.names)


def test_a_change_to_an_image_outside_the_folder_is_noticed(publish, save):
    path = publish(*LAYOUTS["paths outside"])
    load(path)
    save("../a/0.png", mark=7)
    assert load(path).images[0, 0, 0, 0] == 7


def test_a_missing_file_is_not_replaced_by_its_namesake(root, publish):
    path = publish("{label}/{n}.png", "labels.csv", "file,label", "{label}/{n}.png,{label}")
    (root / "cat/0.png").rename(root / "dog/0.png")
    with pytest.raises(InputError, match=r"cat/0\.png: No such file"):
        load(path)


def remedy(error):
    return re.search(r"--exclude '?([^' ]+?)'?\.?( |$)", str(error.value))[1]


def test_a_table_that_contradicts_the_folders_is_refused_with_two_remedies(root, publish, check):
    path = publish("{label}/{n}.png", "pets.csv", "file,label", "{n}.png,{label}")
    check(load(path))
    (root / "pets.csv").write_text(
        (root / "pets.csv").read_text().replace("2.png,cat", "2.png,dog")
    )
    with pytest.raises(InputError, match="differ from the images' folders") as error:
        load(path)
    check(load(path, exclude=remedy(error)))
    assert load(str(root / "pets.csv")).labels.sum() == 12


def test_a_cameras_names_are_no_classes(save, root):
    for n in range(20):
        save(f"{('IMG_', 'DSC')[n % 2]}{n:04}.png")
    with pytest.raises(InputError, match="no class folders"):
        load(str(root))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{label}/{n}.jpg", "{label}/{n}.png"),
        ("{label}/{n}.png", "{label}/{n}_mask.png"),
        ("{label}/images/{n}.png", "{label}/masks/{n}.png"),
        ("{label}_{n}.jpg", "{label}_{n}.png"),
        ("images/{label}_{n}.jpg", "masks/{label}_{n}.png"),
    ],
)
def test_masks_are_refused_with_the_flag_that_leaves_them_out(root, publish, check, image, mask):
    path = publish(image)
    for n, label in PETS:
        (file := root / mask.format(n=n, label=label)).parent.mkdir(exist_ok=True)
        Image.fromarray(np.tri(8, k=n - 10, dtype=np.uint8) * 255).save(file)
    with pytest.raises(InputError, match="20 pairs of an image and its mask") as error:
        load(path)
    check(load(path, exclude=remedy(error)), sizes=(12, 4, 4))


def test_two_photos_of_one_name_are_no_pair(publish):
    publish("{label}/{n}.jpg")
    assert len(load(publish("{label}/{n}.png")).images) == 40


def test_exclude_takes_rows_out_of_a_table_and_refuses_a_slip(publish):
    path = publish("{n}.png", "labels.csv", "file,label", "{n}.png,{label}")
    assert len(load(path, exclude=["1?.PNG", "./0.png"]).images) == 9
    with pytest.raises(InputError, match="fits no file"):
        load(path, exclude="*.jpg")


def test_pandas_index_is_no_label_and_null_features_are_none(root, class_folders, check):
    files = class_folders(count=10)
    columns = {
        "picture": [file.read_bytes() for file in files],
        "kind": [file.parent.name for file in files],
        "__index_level_0__": range(20),
    }
    metadata = {"huggingface": json.dumps({"info": {"features": None}})}
    pq.write_table(pa.table(columns, metadata=metadata), root / "set.parquet")
    check(load(str(root / "set.parquet")))


def test_rows_without_names_go_by_number_and_keep_their_images_together(root, save):
    for house in range(1, 61):
        for room in ("front", "kitchen"):
            save(f"houses/{house}_{room}.png")
    (root / "houses/info.txt").write_text("".join(f"4 4 {9_700 * n}\n" for n in range(1, 61)))
    with pytest.raises(InputError, match=r"--label-column.*3 holds '97000'"):
        load(str(root))
    data = load(str(root), label_column="3")
    assert data.labels.tolist() == [9_700 * int(re.findall(r"\d+", n)[0]) for n in data.names]
    assert data.task == "regress"
    assert set(data.labels[data.test]).isdisjoint(data.labels[data.train])
