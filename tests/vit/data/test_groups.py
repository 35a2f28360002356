"""Related images stay on one side of every cut."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vit.data import load, near_copies
from vit.data.ingest import ROW
from vit.data.splits import _draw_groups
from vit.errors import InputError


def scene(rng):
    coarse = rng.integers(256, size=(6, 6, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((50, 50), Image.Resampling.BICUBIC))


def retaken(rng, picture):
    """Shifted, re-exposed and re-saved."""
    (y, x), file = rng.integers(3, size=2), io.BytesIO()
    darker = (picture[y : y + 48, x : x + 48] * rng.uniform(0.6, 1)).astype(np.uint8)
    Image.fromarray(darker).save(file, "JPEG", quality=int(rng.integers(70, 96)))
    return np.asarray(Image.open(file))


def photos(*copies):
    rng, scenes = np.random.default_rng(0), np.arange(len(copies)).repeat(copies)
    pictures = [scene(rng) for _ in copies]
    return np.stack([retaken(rng, pictures[each]) for each in scenes]), scenes


def groups_of(images):
    return near_copies.near_copy_groups(np.stack([*map(near_copies.thumbnail, images)]))


def are_the_same_partition(ours, theirs):
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def sides(data, ids):
    return [set(ids[rows]) for rows in (data.train, data.val, data.test)]


def test_near_copies_stay_together_unless_that_is_turned_off(root):
    images, scenes = photos(*[6] * 60)
    np.savez(file := root / "set.npz", x=images, y=scenes % 2)
    data = load(str(file))
    assert sum(map(len, sides(data, scenes))) == 60
    assert (len(data.val), len(data.test)) == (72, 72)
    assert "Near-copies of another image: 360, in 60 groups of up to 6" in data.notes[0]
    assert sum(map(len, sides(load(str(file), group="none"), scenes))) > 120


def test_a_burst_of_more_images_than_the_neighbours_is_found():
    images, scenes = photos(*[1] * 900)
    burst = images[0] + np.random.default_rng(0).normal(0, 8, (80, *images[0].shape))
    groups = groups_of([*images, *burst.clip(0, 255).astype(np.uint8)])
    assert are_the_same_partition(groups, [*scenes, *[0] * 80])


def test_the_trees_of_a_large_set_find_what_all_pairs_would(monkeypatch):
    monkeypatch.setattr(near_copies, "EXACT_UP_TO", 200)
    monkeypatch.setattr(near_copies, "LEAF", 200)
    images, scenes = photos(*[4] * 200)
    groups = groups_of(images)
    assert len(set(zip(groups, scenes, strict=True))) == len(set(groups)) <= 210


def test_look_alikes_do_not_chain_into_one_giant_group(digits):
    assert np.bincount(groups_of(digits.images)).max() < 60
    rng = np.random.default_rng(0)
    first, last = scene(rng), scene(rng)
    film = [
        (first * (1 - share) + last * share).astype(np.uint8) for share in np.linspace(0, 1, 300)
    ]
    assert np.bincount(groups_of(film)).max() <= 30


@pytest.fixture
def patients(root, save):
    def write(column="patient_id", count=20):
        rows = [f"file,diagnosis,{column}"]
        for n in range(100):
            save(f"P{n % count}_{n}.png", n % 2)
            rows.append(f"P{n % count}_{n}.png,{('cat', 'dog')[n % 2]},P{n % count}")
        (root / "labels.csv").write_text("\n".join(rows))
        return str(root)

    return write


@pytest.mark.parametrize(
    ("column", "flags"),
    [
        ("patient_id", {}),
        ("Subject ID", {}),
        ("farm", {"group": "farm"}),
        ("farm", {"group": r"^P(\d+)_", "label_column": "diagnosis"}),
    ],
)
def test_a_column_or_a_pattern_names_the_groups(patients, check, column, flags):
    data = load(patients(column), **flags)
    check(data, sizes=(60, 20, 20))
    assert sum(map(len, sides(data, np.array([n.split("_")[0] for n in data.names])))) == 20
    assert "form 20 groups" in data.notes[0]


@pytest.mark.parametrize(
    ("count", "group", "message"),
    [
        (4, None, r"too few groups of related images \(4\).*--group none"),
        (20, "patient", "is no column, and does not match P0_0.png"),
        (20, "(P", "as a pattern: missing \\)"),
    ],
)
def test_groups_that_cannot_be_used_are_refused(patients, count, group, message):
    with pytest.raises(InputError, match=message):
        load(patients(count=count), group=group)


def test_the_users_splits_stay_and_what_crosses_them_is_counted(root):
    images, scenes = photos(*[3] * 100)
    is_test = (scenes < 10) | ((scenes < 25) & (np.arange(300) % 3 == 0))
    parts = {"train": ~is_test, "test": is_test}
    arrays = {f"x_{name}": images[rows] for name, rows in parts.items()}
    np.savez(
        root / "set.npz", **arrays, **{f"y_{n}": scenes[rows] % 2 for n, rows in parts.items()}
    )
    data = load(str(root / "set.npz"))
    assert (len(data.test), data.leaks().sum()) == (45, 15)
    assert any("own test images, 15 have" in note for note in data.notes)


def test_files_under_two_labels_are_named(root, class_folders):
    class_folders()
    (root / "dog/copy.png").write_bytes((root / "cat/3.png").read_bytes())
    assert "cat/3.png = dog/copy.png" in " ".join(load(str(root)).notes)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=200))
def test_a_draw_leaves_every_class_to_train_on(images):
    rows = np.zeros(len(images), ROW)
    rows["stratum"], rows["group"] = np.transpose(images)
    rows["content_hash"] = np.arange(len(rows))
    taken = _draw_groups(rows, np.arange(len(rows)), len(rows) // 5)
    assert len(set(taken)) == len(taken)
    assert set(rows["stratum"][~np.isin(rows["group"], taken)]) == set(rows["stratum"])


def test_the_images_that_calibrate_are_whole_groups(patients):
    data = load(patients())
    rows = data.calibration_rows(8)
    assert len(rows) == 10 and set(rows) < set(data.val)
    assert set(data.groups[rows]).isdisjoint(data.groups[np.setdiff1d(data.val, rows)])


def test_an_id_that_repeats_only_across_tables_is_a_group(root, save):
    for split in ("train", "test"):
        rows = [f"{save(f'{split}{n}.png').name},{n % 2},P{n}" for n in range(20)]
        extra = ",fold" * (split == "train")
        (root / f"{split}.csv").write_text("\n".join([f"file,label,patient_id{extra}", *rows]))
    assert load(str(root)).leaks().tolist() == [True] * 20


def test_rows_without_an_id_are_searched_for_near_copies(root):
    images, scenes = photos(*[4] * 50)
    rows = ["file,label,patient_id"]
    for n, (image, number) in enumerate(zip(images, scenes, strict=True)):
        Image.fromarray(image).save(root / f"{n}.png")
        rows.append(f"{n}.png,{number % 2},{'P' * int(number < 2)}")
    (root / "labels.csv").write_text("\n".join(rows))
    assert are_the_same_partition(load(str(root)).groups, np.maximum(scenes, 1))
