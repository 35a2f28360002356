"""Classes, tags or numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.data import load
from vit.data.label_kinds import infer_task, tags_of
from vit.errors import InputError

TAGS = [["big", "red"], ["red"], ["big"], ["old", "red"]] * 10


def texts(values):
    return [str(value) for value in values]


@pytest.mark.parametrize(
    ("heading", "labels", "task"),
    [
        ("y", texts(range(1000)) * 2, "classify"),
        ("class_id", texts(range(100, 5000, 70)) * 20, "classify"),
        ("kind", texts([3, 7, 12]), "classify"),
        ("kind", ["tench, Tinca tinca", "maillot", "maillot, tank suit"], "classify"),
        ("kind", [f"{a} of {b}" for a in "abcd" for b in "wxyz"], "classify"),
        ("target", texts(np.arange(30) + 0.5), "regress"),
        ("5", texts(range(20_000, 900_000, 7_300)), "regress"),
        ("age", texts(range(1, 90)) * 20, "regress"),
        ("tags", texts(TAGS), "multilabel"),
        ("tags", ["|".join(each) for each in TAGS], "multilabel"),
        ("tags", [", ".join(each) for each in TAGS], "multilabel"),
        ("tags", [" ".join(each) for each in TAGS], "--task multilabel"),
        ("a,b", [("a",), ("b",)] * 50 + [("a", "b")], "--task multilabel"),
        ("2", ["0", "0.333", "0.667", "1"], "--task regress"),
        ("n_cars", texts(range(26)) * 9, "--task regress"),
        ("breed", texts(range(1000, 1925, 37)) * 8, "--task regress"),
        ("age", [*texts(range(20, 38)), "90+"], "--task regress"),
        ("rating", texts(range(1, 6)), "--task regress"),
        ("x", texts(range(1950, 2020)) * 20, "--task regress"),
        ("x", [f"{n} kg" for n in range(50)], "--task regress"),
        ("x", [*texts(np.arange(50) + 0.5), "unknown"], "--task regress"),
    ],
)
def test_the_task_is_inferred_only_where_the_labels_leave_no_doubt(heading, labels, task):
    if task.startswith("--"):
        with pytest.raises(InputError, match=f"--task classify or {task}"):
            infer_task("table", heading, labels)
    else:
        assert infer_task("table", heading, labels) == task


@given(st.lists(st.text(min_size=1).filter(lambda tag: tag == tag.strip()), unique=True))
def test_a_printed_list_gives_its_tags_back(tags):
    assert tags_of(str(tags), None) == tuple(tags)


@pytest.fixture
def table(root, save):
    def write(header, cells, delimiter=","):
        rows = [delimiter.join([save(f"{n}.png").name, cell]) for n, cell in enumerate(cells)]
        (root / "labels.csv").write_text("\n".join([f"file{delimiter}{header}", *rows]))
        return str(root)

    return write


def assert_has_the_tags(data):
    assert (data.task, data.classes) == ("multilabel", ("big", "old", "red"))
    assert data.label_texts(data.labels) == ["|".join(each) for each in TAGS]
    assert all(data.labels[rows].any(0).all() for rows in (data.train, data.val, data.test))


def flags(tags):
    return ",".join(str(int(tag in tags)) for tag in ("big", "old", "red"))


@pytest.mark.parametrize(
    ("header", "cell", "options"),
    [
        ("labels", lambda tags: f'"{tags}"', {}),
        ("labels", " ".join, {"task": "multilabel"}),
        ("big,old,red", flags, {}),
        ("genre,big,old,red", lambda tags: f'"{tags}",{flags(tags)}', {}),
        ("by,big,old,red", lambda tags: f"me,{flags(tags)}", {"label_column": "big,old,red"}),
    ],
)
def test_tags_in_a_table(table, header, cell, options):
    assert_has_the_tags(load(table(header, map(cell, TAGS)), **options))


def test_tags_in_parquet_and_in_an_array(root, save):
    images = [save(f"{n}.png").read_bytes() for n in range(40)]
    pq.write_table(pa.table({"image": images, "labels": TAGS}), root / "set.parquet")
    assert_has_the_tags(data := load(str(root / "set.parquet")))
    np.savez(root / "set.npz", x=data.images, y=data.labels)
    assert np.array_equal(load(str(root / "set.npz")).labels, data.labels)


def test_numbers_are_split_evenly_and_minus_one_is_a_number(table):
    numbers = np.arange(-2, 498) / 2
    data = load(table("weight", [*texts(numbers), ""]))
    assert (data.task, data.classes, data.labels.tolist()) == ("regress", (), numbers.tolist())
    assert np.histogram(data.labels[data.test], 5, (-1, 249))[0].tolist() == [20] * 5


def test_a_decimal_comma_is_read_and_what_may_be_thousands_is_refused(table):
    path = table("weight", [f"{n},5" for n in range(30)], ";")
    assert load(path, task="regress").labels.tolist() == [n + 0.5 for n in range(30)]
    with pytest.raises(InputError, match="not plain numbers: '0,500'"):
        load(table("weight", [f"{n},500" for n in range(30)], ";"), task="regress")


def test_task_classify_takes_each_value_for_a_class(table):
    assert load(table("grade", ["0.5", "1"] * 5), task="classify").classes == ("1", "0.5")
