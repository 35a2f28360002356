"""A finished search on images that come later."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from pipeline.evaluate import evaluate
from pipeline.record.opening import open_record
from tests.pipeline.harness import STORED
from vit.data import load
from vit.errors import InputError
from vit.predictor import Predictor
from vit.tensor_files import read_metadata


def class_folders(folder, digits, rows):
    for row in rows:
        (home := folder / str(digits.labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(digits.images[row, ..., 0]).save(home / f"{row}.png")
    return folder


def test_on_the_searchs_own_data_only_its_test_split_is_left(finished):
    evaluation = evaluate(finished.out, "digits")
    [model], summary = evaluation.models, finished.summary
    assert (evaluation.images, evaluation.seen) == (359, 1438)
    assert model.scores == pytest.approx(summary["best"]["test"], abs=1e-6)
    assert model.standing.low == pytest.approx(summary["standing"]["low"])
    assert [each.model_dump() for each in model.classes] == summary["classes"]
    assert not model.shifts


def test_the_command_names_mistakes_and_moved_shares(finished, digits, tmp_path):
    labels = digits.labels[digits.test]
    new = np.concatenate([digits.test[labels == 8], digits.test[labels == 3][:5]])
    folder = class_folders(tmp_path / "later", digits, [*new, *digits.train[:7]])
    printed = json.loads(finished.run(finished.out, folder, "--json", command="evaluate"))
    [model], answers = printed["models"], Predictor.load(finished.out).labels(digits.images[new])
    wrong = {
        f"{digits.labels[row]}/{row}.png": answer
        for row, answer in zip(new, answers, strict=True)
        if answer != str(digits.labels[row])
    }
    assert {each["path"]: each["predicted"] for each in model["mistakes"]} == wrong != {}
    assert (printed["images"], printed["seen"]) == (len(new), 7)
    assert model["standing"]["score"] == pytest.approx(1 - len(wrong) / len(new))
    assert model["standing"]["baseline"] == pytest.approx(1 - 5 / len(new))
    assert "8" in [each["name"] for each in model["shifts"]]
    text = finished.run(finished.out / "best", folder, command="evaluate")
    assert (
        "shares have moved" in text and "Left out 7 further images" in text and min(wrong) in text
    )


def test_one_class_unknown_classes_and_only_seen_images(finished, digits, tmp_path):
    fours = digits.test[digits.labels[digits.test] == 4]
    folder = class_folders(tmp_path / "fours", digits, fours)
    alone = evaluate(finished.out, folder)
    assert alone.images == len(fours) and "have one class" in str(alone)
    (folder / "ten").mkdir()
    Image.new("L", (30, 20), 99).save(folder / "ten/a.png")
    evaluation = evaluate(finished.out, folder)
    assert evaluation.images == len(fours) and "the model lacks" in str(evaluation)
    with pytest.raises(InputError, match="but the model knows 0, 1"):
        evaluate(finished.out, (digits.images[:4], ["a", "b"] * 2))
    with pytest.raises(InputError, match="trained or validated on all 9"):
        evaluate(finished.out, (digits.images[digits.val[:9]], digits.labels[digits.val[:9]]))


def test_searches_are_compared_on_the_same_images(finished, digits, tmp_path):
    same, broken = (shutil.copytree(finished.out, tmp_path / name) for name in ("same", "broken"))
    file = broken / "best/model.safetensors"
    weights = load_file(file)
    weights["head.bias"] = weights["head.bias"] + np.float32(99) * (np.arange(10) == 1)
    save_file(weights, file, read_metadata(file))
    evaluation = evaluate([finished.out, same, broken], "digits")
    first, _, last = (model.standing.score for model in evaluation.models)
    tie, loss = evaluation.comparisons
    assert tie.difference == 0 and -0.02 < tie.low < 0 and "cannot be told from" in tie.sentence
    assert loss.low < loss.difference == pytest.approx(last - first) and loss.high < 0
    assert "broken is worse than" in loss.sentence


def test_near_copies_of_training_images_are_counted_beside_the_score(finished, tmp_path):
    """The search's record is made to stand for other data, which it takes to have trained on."""
    rng = np.random.default_rng(0)
    images, labels = rng.integers(200, size=(400, 8, 8), dtype=np.uint8), np.arange(400) % 10
    np.savez(own := tmp_path / "own.npz", x=images[:300], y=labels[:300])
    data, record = load(own), open_record(shutil.copytree(finished.out, tmp_path / "out"))
    facts, source = record.plan.data, record.plan.source.replace(data=str(own))
    record.plan = record.plan.replace(
        source=source, data=facts.replace(fingerprint=data.fingerprint)
    )
    record.write_plan()
    record.folder.locations.unlink()
    brighter = data.train[:12]
    later = (
        np.concatenate([images[300:], images[brighter] + 40]),
        [*labels[300:], *labels[brighter]],
    )
    standing = evaluate(record.folder.path, later).models[0].standing
    assert (standing.images, standing.unrelated.images) == (112, 100)
    own.unlink()
    assert "has moved or changed" in str(evaluate(record.folder.path, later))


def test_a_search_of_format_1_scores_a_table(digits, tmp_path):
    folder = class_folders(tmp_path / "later", digits, digits.test[:40])
    files = sorted(folder.glob("*/*"))
    table = pd.DataFrame({"file": files, "label": [file.parent.name for file in files]})
    evaluation, model = (
        evaluate(STORED / "format_1/out", table),
        Predictor.load(STORED / "format_1/out"),
    )
    wrong = table.file[table.label != model.labels(files)]
    assert (evaluation.images, evaluation.seen) == (40, 0)
    assert {each.path for each in evaluation.models[0].mistakes} == set(map(str, wrong)) != set()


def test_predict_reads_a_table_and_writes_every_probability(finished, digits, tmp_path):
    files = sorted(class_folders(tmp_path / "later", digits, digits.test[:9]).glob("*/*"))[::-1]
    rows = (f"{number};{file.relative_to(tmp_path)}" for number, file in enumerate(files))
    (table := tmp_path / "list.csv").write_text("\n".join(["id;photo", *rows]))
    flags = [finished.out, table, "--probabilities", "--out", out := tmp_path / "answers.csv"]
    finished.run(*flags, command="predict")
    written = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["path"] for row in written] == list(map(str, files))
    probabilities = [[float(row[f"p({digit})"]) for digit in range(10)] for row in written]
    np.testing.assert_allclose(
        probabilities, Predictor.load(finished.out).predict(files), atol=1e-4
    )
    out.write_text(corrected := out.read_text() + "mine.png,7,1\n")
    finished.run(*flags, command="predict")
    assert (tmp_path / "answers-old1.csv").read_text() == corrected != out.read_text()
    assert "would be overwritten" in finished.run(
        *flags, "--out", table, command="predict", status=2
    )
