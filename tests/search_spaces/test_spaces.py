import asyncio
import random

import pytest

from search_spaces import read_space
from search_spaces.dimensions import Choice
from search_spaces.fitting import fit_space
from vit.engine.engine import Engine
from vit.engine.protocol import Assignment
from vit.errors import InputError
from vit.params import Params
from vit.training.backend import Backend
from vit.training.job import Job

CLEAN = "lr: {low: 0.0001, high: 0.01, log: true}\ndrop_type: [none, mask]\nflip: false\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, shape=(32, 32, 3)):
        path = tmp_path / "space.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return fit_space(read_space(str(path)), shape, {}, (16, 64, 256))

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("none", "None"),
        CLEAN.replace("none", "null"),
        CLEAN.upper(),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace("false", "no").replace("drop_type", "drop-type"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        '{\n\t"lr": {"low": 1e-4, "high": 0.01, "log": true},\n'
        '\t"drop_type": [null, "mask"], "flip": false}',
    ],
)
def test_a_space_as_people_type_it(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dept: 3", "Did you mean depth?"),
        ("depth: 3\ndepth: 4", "line 2: depth is given twice"),
        ("depth: {low: 8, high: 2}", r"low \(8\) must not be above high \(2\)"),
        ("depth: {min: 2, high: 8}", "a range has no min"),
        ("depth: {low: 2, high: 7, step: 2}", "do not reach 7"),
        ("depth: 2.5", "valid integer"),
        ("depth: []", "has no value"),
        ("depth: [[1]]", "not a single value"),
        ("depth:3", "name: value"),
        ("depth: [1", "not valid YAML"),
        ("lr: inf", "finite"),
        ("dropout: {low: 0, high: 0.2, log: true}", "needs low above 0"),
        ("drop_type: mask\ndrop_prob: 30", "drop_prob is '30', but it should be less than 1"),
        ("drop_type: zero\nmin_keep: 500", "`zero` can never drop a token"),
        ("drop_prob: 0.3", "no effect without drop_type"),
        ("drop_type: cutout", "it should be 'none', 'zero', "),
        ("dim: [64, 96]\nheads: [2, 3]", "heads must divide dim"),
        ("dim: {low: 64, high: 128, step: 4}", "multiple of 8"),
        ("patch_size: [4, 5]", "5 does not divide images of 32x32"),
        ("depth: " + "[" * 10_000, "nested deeper"),
        ("#" * 70_000, "larger than the limit"),
        ("depth: 3".encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_space_is_refused_with_the_rule(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_too_many_tokens_are_refused(read):
    with pytest.raises(InputError, match="12,544 tokens, and the limit is 4,096"):
        read("patch_size: 2", (224, 224, 3))


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((8, 8), (2, 4)), ((28, 28), (2, 4, 7)), ((32, 48), (2, 4, 8)), ((224, 224), (14, 28, 56))],
)
def test_automatic_patch_sizes_fit_the_data(read, shape, sizes):
    assert read("patch_size: auto", (*shape, 1)).values_of("patch_size") == sizes


def test_every_setting_can_be_fixed_or_searched(read):
    defaults = Params(drop_type="mask").model_dump()
    space = read("\n".join(f"{name}: [{value}]" for name, value in defaults.items()))
    assert space.params(space.nearest({})).model_dump() == defaults


@pytest.mark.parametrize("preset", ["default", "full"])
def test_draws_lie_in_the_space(preset):
    space = fit_space(read_space(preset), (32, 32, 3), {}, (16, 64, 256))
    draws = space.shuffled(random.Random(0))
    for values in [space.nearest({}), *(next(draws) for _ in range(100))]:
        for name, dimension in space.dimensions.items():
            grid = dimension.grid()
            assert values[name] in grid if grid else dimension.low <= values[name] <= dimension.high
        assert space.params(values).depth == values["depth"]


def test_caps_that_never_bind_are_one_configuration(read):
    space = read("drop_type: mask")
    loose, looser, tight = (
        space.effect(space.params({"drop_type": "mask", "drop_prob": 0.1, "max_drop": cap}))
        for cap in (0.5, 0.6, 0.1)
    )
    assert loose == looser != tight


@pytest.mark.parametrize("preset", ["default", "full"])
def test_each_dimension_of_a_preset_changes_training(preset, digits, tmp_path):
    space = fit_space(read_space(preset), digits.shape, {"dim": 16, "batch_size": 32}, (16, 64))
    base = space.nearest({"patch_size": 4, "depth": 2, "drop_type": "mask", "drop_prob": 0.6})
    engine = Engine(digits, Backend.best(False))

    def loss(name, value):
        job = Job(
            params=space.params(base | {name: value}), epochs=1, task="classify", epoch_size=96
        )
        assignment = Assignment(job, tmp_path / f"{name}-{value}")
        return asyncio.run(engine.advance(assignment, 0, 1, 60)).epochs[0].scores["train_loss"]

    for name, dimension in space.dimensions.items():
        if isinstance(dimension, Choice) and isinstance(dimension.values[0], str):
            values = dimension.values
        else:
            values = dimension.nearest(1e-9), dimension.nearest(1000)
        assert len({loss(name, value) for value in values}) == len(values), name
