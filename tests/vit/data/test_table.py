import pytest

from vit.data import load
from vit.errors import InputError

ANIMALS = ("cat", "dog")


@pytest.fixture
def table(root, save):
    def write(header="file,label", row="{n}.png,{label}", extra="", folder=".", name="labels.csv"):
        for n in range(10):
            save(f"{folder}/{n}.png", n % 2)
        rows = [row.format(n=n, label=ANIMALS[n % 2], mark=n % 2) for n in range(10)]
        (root / name).write_text("\n".join([header, *rows, extra]), encoding="utf-8")
        return str(root)

    return write


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file_name,label", "{n}.png,{label}"),
        ("\ufeffBild;Tier\r", "{n}.png;{label}\r"),
        ("Class\tFile", "{label}\t{n}.png"),
        ("My pets,,\n,,\nfile, label,", '"./{n}.png", {label} ,\n'),
        (",id,label,age", "{n},{n},{label},3"),
        ("", "{n}.png,{label}"),
    ],
)
def test_tables_as_people_save_them(table, check, header, row):
    check(load(table(header, row)), sizes=(6, 2, 2))


@pytest.mark.parametrize("row", ["images/{n}.png", "images\\{n}.png", "{n}.png", "{n}"])
def test_images_in_a_subfolder(table, check, row):
    check(load(table(row=row + ",{label}", folder="images")), sizes=(6, 2, 2))


@pytest.mark.parametrize("label", ["{mark}", "{mark}.0"])
def test_numbers_as_labels(table, check, label):
    check(load(table("a,b", "{n}," + label)), ("0", "1"))


def test_a_table_of_any_name(root, table, save, check):
    table(name="answers.csv")
    save("unlisted.png")
    data = load(str(root / "answers.csv"))
    check(data, sizes=(6, 2, 2))
    assert "unlisted.png" in data.notes[0]


def test_a_table_in_each_split(table, check):
    table(folder="train", name="train/metadata.csv")
    check(load(table(folder="test", name="test/metadata.csv")), sizes=(8, 2, 10))


def test_splits_from_a_column(table, save, check):
    save("x.png")
    path = table("file,label,split", "{n}.png,{label},train", "x.png,cat,Test")
    check(load(path), sizes=(8, 2, 1))


def test_splits_from_the_paths(table, save, check):
    save("test/0.png")
    path = table(row="train/{n}.png,{label}", extra="test/0.png,cat", folder="train")
    check(load(path), sizes=(8, 2, 1))


def test_rows_without_a_label_are_left_out(table, save, check):
    save("x.png")
    data = load(table(extra="x.png,"))
    check(data, sizes=(6, 2, 2))
    assert "no label" in data.notes[0]


def test_an_ambiguous_column_must_be_named(table, check):
    path = table("file,animal,age", "{n}.png,{label},3")
    with pytest.raises(InputError, match=r"'animal', 'age'.*--label-column"):
        load(path)
    with pytest.raises(InputError, match="'kind' is not there"):
        load(path, label_column="kind")
    check(load(path, label_column="animal"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": "gone.png,cat"}, r"gone\.png: No such file"),
        ({"extra": "0.png,cat,tabby"}, "Line 12"),
        ({"extra": "0.png,Cat"}, "'cat' and 'Cat'"),
        ({"extra": "0.png,cat."}, "'cat' and 'cat.'"),
        ({"extra": '0.png,"cat'}, "Save it as CSV"),
        ({"extra": ",cat"}, "Give every row an image"),
        ({"row": "x{n}.png,{label}"}, "No column"),
        ({"header": "file,label,label"}, "two columns named"),
    ],
)
def test_faulty_tables(table, change, message):
    with pytest.raises(InputError, match=message):
        load(table(**change))


def test_other_encodings_are_refused(root, table):
    table()
    (root / "labels.csv").write_text("file,label\n0.png,bébé", encoding="cp1252")
    with pytest.raises(InputError, match="CSV UTF-8"):
        load(str(root))
