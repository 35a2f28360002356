import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from vit.data import load
from vit.errors import InputError


@pytest.fixture
def encoded(pixels):
    def make(count=10):
        buffers = [io.BytesIO() for _ in range(count)]
        for n, buffer in enumerate(buffers):
            Image.fromarray(pixels(n % 2)).save(buffer, "PNG")
        return [buffer.getvalue() for buffer in buffers]

    return make


@pytest.fixture
def shard(root, encoded):
    def write(name="pets.parquet", labels=(0, 1), names=None, count=10, **columns):
        images = [{"bytes": image, "path": None} for image in encoded(count)]
        table = pa.table({"image": images, "label": list(labels) * (count // 2)} | columns)
        if names:
            features = {"label": {"names": names, "_type": "ClassLabel"}}
            metadata = {"huggingface": json.dumps({"info": {"features": features}})}
            table = table.replace_schema_metadata(metadata)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / name, row_group_size=4)
        return str(root / name)

    return write


@pytest.mark.parametrize("pattern", ["data/{}-0000{}-of-00002.parquet", "default/{}/{}.parquet"])
def test_shards_named_by_split(root, shard, check, pattern):
    for split, number in [("train", 0), ("train", 1), ("validation", 0), ("test", 0), ("extra", 0)]:
        shard(pattern.format(split, number), names=["zebra", "ant"])
    data = load(str(root))
    check(data, ("zebra", "ant"), sizes=(20, 10, 10))
    assert "name no split" in data.notes[0]


@pytest.mark.parametrize(
    ("labels", "names", "classes"),
    [
        (("cat", "dog"), None, ("cat", "dog")),
        ((2, 10), None, ("2", "10")),
        ((1.0, 2.0), None, ("1", "2")),
        ((0, 2), ["cat", "unused", "dog"], ("cat", "dog")),
        ((0, 1), ["crane", "crane"], ("crane (0)", "crane (1)")),
    ],
)
def test_labels(shard, check, labels, names, classes):
    check(load(shard("test.parquet", labels, names)), classes, sizes=(6, 2, 2))


def test_plain_bytes_under_any_name(root, encoded, check):
    table = pa.table(
        {"photo": encoded(140), "kind": pa.array(["cat", "dog"] * 70).dictionary_encode()}
    )
    pq.write_table(table, root / "a.parquet")
    check(load(str(root)), sizes=(84, 28, 28))


@pytest.mark.parametrize(("names", "classes"), [(None, ("0", "1")), (["a", "b"], ("a", "b"))])
def test_an_unlabelled_test_split_is_never_scored(root, shard, check, names, classes):
    shard("train.parquet", names=names)
    shard("test.parquet", labels=(-1, -1), names=names)
    data = load(str(root))
    check(data, classes, sizes=(6, 2, 2))
    assert "10 test images that have no label" in data.notes[0]


def test_a_split_column(shard, check):
    check(load(shard(split=["train"] * 6 + ["test"] * 4)), ("0", "1"), sizes=(4, 2, 4))


def test_ambiguous_columns_must_be_named(root, encoded, check):
    columns = {"a": [b""] * 10, "b": encoded(), "fine": ["cat", "dog"] * 5, "coarse": [0] * 10}
    pq.write_table(pa.table(columns), root / "a.parquet")
    with pytest.raises(InputError, match="--image-column"):
        load(str(root))
    with pytest.raises(InputError, match="--label-column"):
        load(str(root), image_column="b")
    check(load(str(root), image_column="b", label_column="fine"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": (-1, 1)}, "label -1"),
        ({"labels": (0.5, 1.5)}, "--task regress"),
        ({"labels": ([0.5], [0.5, 1.5])}, "no column of labels"),
        ({"labels": (1, 2), "names": ["cat", "dog"]}, "only classes 0 to 1"),
        ({"image": [b"junk"] * 10}, r"pets\.parquet, row 3"),
        ({"image": ["a.png"] * 10}, "no column of images"),
    ],
)
def test_faulty_shards(shard, change, message):
    with pytest.raises(InputError, match=message):
        load(shard(**change))


def test_two_data_sets_are_not_merged(root, shard):
    shard("cropped/train.parquet")
    shard("full/train.parquet")
    with pytest.raises(InputError, match="several folders"):
        load(str(root))


def test_a_git_lfs_pointer(root):
    (root / "train.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"train\.parquet.*git lfs pull"):
        load(str(root))
