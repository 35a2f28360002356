import runpy
from contextlib import chdir

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.denoise import REFERENCE
from examples.sequences import NO_LABEL, PAD, SEPARATOR, choose, delete
from pipeline.search import Options, search
from search_spaces import PRESETS, read_space
from search_spaces.fitting import fit_space
from vit.cost import cost_of
from vit.params import Dropping
from vit.shapes import Head

sentences = st.lists(
    st.lists(st.sampled_from([SEPARATOR, *range(10, 20)]), max_size=12), min_size=1
)


@pytest.fixture(autouse=True, scope="module")
def away_from_the_checkouts_searches(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("examples")):
        yield


@given(sentences, st.sampled_from(["random", "block"]))
def test_deleting_tokens_keeps_separators_order_and_labels(rows, pattern):
    ids = torch.tensor([row + [PAD] * (12 - len(row)) for row in rows])
    labels = torch.arange(12).expand_as(ids).masked_fill(ids == PAD, NO_LABEL)  # a token's place
    dropping = Dropping(drop_type="mask", drop_prob=0.7, min_keep=2, drop_pattern=pattern)
    chosen = choose(ids, dropping, torch.Generator().manual_seed(0))
    for row, gone, kept, places in zip(rows, chosen, *delete(ids, labels, chosen), strict=True):
        survivors = [place for place in range(len(row)) if not gone[place]]
        padding = 12 - len(survivors)
        assert places.tolist() == survivors + [NO_LABEL] * padding
        assert kept.tolist() == [row[place] for place in survivors] + [PAD] * padding
        assert (kept == SEPARATOR).sum() == row.count(SEPARATOR)
        assert (kept >= 10).sum() >= min(2, len(row) - row.count(SEPARATOR))


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_sequence_example_runs(capsys):
    runpy.run_module("examples.sequences", run_name="__main__")
    assert capsys.readouterr().out.count("tensor") == 4


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_passes_a_dry_run(preset, capsys):
    search(Options(data="lines", space=preset, dry_run=True))
    assert "attention pairs" in capsys.readouterr().out


def test_the_presets_are_the_published_models():
    lines = fit_space(read_space("lines"), (32, 32, 1), {}, [64])
    assert cost_of(lines.params(lines.nearest({})), (32, 32, 1), Head(2)).weights == 205_506
    denoise = fit_space(read_space("denoise"), (32, 32, 3), {}, [64])
    first = cost_of(denoise.params(denoise.nearest({})), (32, 32, 3), Head(3, dense=True))
    assert first == cost_of(REFERENCE.params, (32, 32, 3), Head(3, dense=True))
    assert first.weights == 411_312


def test_the_cost_of_a_patch_at_224_pixels(capsys):
    search(Options(image_size=224, limit=10, dry_run=True))
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if "x)" in line}
    for patch, tokens, pairs in [(32, 49, 1), (16, 196, 16), (8, 784, 256), (4, 3136, 4096)]:
        assert f" {tokens:,} " in rows[str(patch)]
        assert f"{tokens**2:,} ({pairs:,}x)" in rows[str(patch)]
