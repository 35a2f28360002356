import shutil

import pytest

from vit.data import load
from vit.errors import InputError


def notes(data):
    return " ".join(data.notes)


def test_class_folders(root, class_folders, check):
    class_folders(count=10)
    data = load(str(root))
    check(data, sizes=(12, 4, 4))
    assert (data.name, data.shape, data.mirror_safe, data.notes) == ("pets", (8, 8, 3), None, ())


def test_workers_keep_the_order_and_name_the_unreadable(root, class_folders, check):
    class_folders(count=70)
    (root / "cat/bad.png").write_text("?")
    data = load(str(root), skip_unreadable=True)
    check(data, sizes=(84, 28, 28))
    assert "cat/bad.png" in notes(data)


@pytest.mark.parametrize(
    "names",
    [("train", "val", "test"), ("Train", "Valid", "TEST"), ("x_train", "validation", "Testing")],
)
def test_split_folders(root, class_folders, check, names):
    for name, count in zip(names, (5, 2, 3), strict=True):
        class_folders(f"unzipped/{name}", count=count)
    check(load(str(root)), sizes=(10, 4, 6))


def test_splits_share_one_class_map(root, class_folders, save, check):
    class_folders("train")
    save("test/dog/0.png", mark=1)
    data = load(str(root))
    check(data, sizes=(8, 2, 1))
    assert "test split has no image of these classes: cat" in notes(data)


@pytest.mark.parametrize(
    "classes", [("car", "train"), ("2", "10"), ("chat tigré", "狗"), ("-1", "1")]
)
def test_class_names(root, class_folders, check, classes):
    class_folders(classes=classes)
    check(load(str(root)), classes)


def test_accents_match_however_they_are_encoded(root, class_folders, check):
    class_folders("train", ("b\u00e9b\u00e9", "dog"))
    class_folders("test", ("be\u0301be\u0301", "dog"))
    check(load(str(root)), ("b\u00e9b\u00e9", "dog"))


def test_clutter_is_neither_image_nor_class(root, class_folders, save, check):
    class_folders()
    for name in (".DS_Store", "cat/._0.png", "cat/Thumbs.db", "cat/notes.txt", "README.md"):
        (root / name).write_text("clutter")
    for name in ("__MACOSX/cat/0.png", "cat/.ipynb_checkpoints/0.png", "cover.png"):
        save(name)
    (root / "bird").mkdir()
    data = load(str(root))
    check(data, sizes=(6, 2, 2))
    assert all(name in notes(data) for name in ("notes.txt", "cover.png", "bird"))


def test_wrong_extensions_links_and_subfolders(root, class_folders, save, check):
    class_folders()
    for name in ("cat/a.JPG", "cat/no extension", "cat/b.dat", "cat/more/c.png"):
        save(name)
    (root / "dog").rename(root.parent / "elsewhere")
    (root / "dog").symlink_to(root.parent / "elsewhere")
    (root / "cat/loop").symlink_to(root)
    data = load(str(root))
    check(data)
    assert len(data.images) == 14


@pytest.mark.parametrize("layout", [".", "train"])
@pytest.mark.parametrize("place", ["pets", "{}/pets", "{}/cat/backup"])
def test_a_nested_copy_is_left_out(root, class_folders, check, layout, place):
    class_folders(layout)
    shutil.copytree(root, root.parent / "copy")
    (root.parent / "copy").rename(root / place.format(layout))
    data = load(str(root))
    check(data, sizes=(6, 2, 2))
    assert "Left out" in notes(data)


def test_an_unlabelled_test_folder_is_not_scored(root, class_folders, save, check):
    class_folders("train")
    save("test/0.png", mark=9)
    check(load(str(root)), sizes=(6, 2, 2))


def test_mixed_sizes_and_modes(root, class_folders, save):
    class_folders()
    save("dog/grey.png", shape=(20, 30))
    data = load(str(root))
    assert data.shape == (8, 8, 3)
    assert "2 sizes" in notes(data)


def test_unreadable_images_are_named_or_skipped(root, class_folders, check):
    files = class_folders(count=6)
    files[0].write_bytes(files[0].read_bytes()[:100])
    with pytest.raises(InputError, match=r"(?s)--skip-unreadable.*cat/0\.png.*truncated"):
        load(str(root))
    files[-1].unlink()
    files[-1].symlink_to("gone.png")
    data = load(str(root), skip_unreadable=True)
    check(data, sizes=(6, 2, 2))
    assert "Skipped 2" in notes(data)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("", "no images"),
        ("0 1", "no class folders"),
        ("cat/0 cat/1", "only the class 'cat'"),
        ("cat/0 dog/0", "too few distinct images"),
        ("train/0 test/0", "no class folders to train on"),
        ("train/cat/0 train/dog/0 test/bird/0", "training images of the class 'bird'"),
        ("train/cat/0 val/cat/0 valid/cat/0", "several folders for one split"),
        ("day/cat/0 day/dog/0 night/cat/0 night/dog/0", "either level"),
        ("cat/0 dog/0 cat/dog/0", "lies in another"),
        ("car/0 bus/0 train/steam/0 train/diesel/0", "could be a split, or a class"),
    ],
)
def test_unusable_layouts(root, save, files, message):
    for name in files.split():
        save(f"{name}.png")
    with pytest.raises(InputError, match=message):
        load(str(root))


@pytest.mark.parametrize(
    ("stray", "message"),
    [("features.npz", "both folders of images and"), ("test/labels.csv", "no labelled images")],
)
def test_a_stray_file_never_takes_the_folders_place(root, class_folders, stray, message):
    class_folders("train")
    class_folders("test")
    (root / stray).write_text("file,label\ncat/0.png,cat\ndog/0.png,dog")
    with pytest.raises(InputError, match=message):
        load(str(root))


def test_column_flags_need_a_table(root, class_folders):
    class_folders()
    with pytest.raises(InputError, match="no Parquet file or table"):
        load(str(root), label_column="breed")
