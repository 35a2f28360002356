from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label
from scipy.stats import binom
from timm.layers import PatchDropout
from torch import nn

from vit.params import DROP_EFFECTS, Dropping, DropType
from vit.token_drop import TokenDrop, choose_tokens

droppings = st.builds(
    Dropping,
    drop_type=st.sampled_from([kind for kind in DROP_EFFECTS if kind != "none"]),
    drop_prob=st.floats(0, 0.99),
    max_drop=st.floats(0, 1),
    min_keep=st.integers(1, 20),
    short_length=st.integers(0, 60),
    drop_pattern=st.sampled_from(["random", "block"]),
)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def everything(rows, tokens):
    return torch.ones(rows, tokens, dtype=torch.bool)


@given(droppings, st.integers(1, 50), st.integers(0, 99))
def test_caps_hold_in_every_row_and_protected_tokens_stay(dropping, tokens, seed):
    generator = seeded(seed)
    unpadded = torch.arange(tokens) < torch.randint(tokens + 1, (64, 1), generator=generator)
    eligible = unpadded & (torch.rand(64, tokens, generator=generator) < 0.9)
    chosen = choose_tokens(eligible, dropping, generator)
    gone, had = chosen.sum(1), eligible.sum(1)
    assert not (chosen & ~eligible).any()
    assert (gone <= dropping.max_drop * had.double() + 1e-6).all()
    assert (had - gone >= had.clamp(max=dropping.min_keep)).all()


@given(droppings, st.integers(1, 50))
def test_the_observed_rate_is_the_expected_one(dropping, tokens):
    observed = choose_tokens(everything(4000, tokens), dropping, seeded()).float().mean()
    assert observed == pytest.approx(dropping.expected_drops(tokens) / tokens, abs=0.03)


@pytest.mark.parametrize("drop_type", ["zero", "mask", "blank"])
@pytest.mark.parametrize(
    ("tokens", "settings", "chance", "cap"),
    [
        (1, {"drop_prob": 0.5}, 0.5, 0),
        (4, {"drop_prob": 0.9}, 0.9, 3),
        (16, {"drop_prob": 0.5, "min_keep": 10}, 0.5, 6),
        (16, {"drop_prob": 0.5, "min_keep": 20}, 0.5, 0),
        (64, {"drop_prob": 0.3, "max_drop": 0.25}, 0.3, 16),
        (20, {"drop_prob": 0.8, "short_length": 80, "max_drop": 0.2}, 0.2, 4),
        (4096, {"drop_prob": 0.5, "max_drop": 0.5}, 0.5, 2048),
    ],
)
def test_expected_drops_are_the_mean_of_a_capped_binomial(drop_type, tokens, settings, chance, cap):
    counts = np.arange(tokens + 1)
    mean = binom.pmf(counts, tokens, chance) @ counts.clip(max=cap)
    dropping = Dropping(drop_type=drop_type, **settings)
    assert dropping.expected_drops(tokens) == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize(("short_length", "rate"), [(0, 0.4), (40, 0.4), (160, 0.1)])
def test_every_token_has_the_same_chance(short_length, rate):
    dropping = Dropping(drop_type="zero", drop_prob=0.4, short_length=short_length)
    rates = choose_tokens(everything(8000, 40), dropping, seeded()).float().mean(0)
    assert rates.tolist() == pytest.approx([rate] * 40, abs=0.025)


def test_every_type_says_what_it_does():
    assert tuple(DROP_EFFECTS) == get_args(DropType)


def test_a_cap_is_not_lost_to_rounding():
    assert Dropping(drop_type="remove", drop_prob=0.9, max_drop=0.29).expected_drops(100) == 29


@given(st.floats(0.01, 0.99), st.integers(1, 300))
def test_remove_keeps_as_many_tokens_as_timm(probability, tokens):
    patches = torch.zeros(2, tokens, 1)
    drop = TokenDrop(Dropping(drop_type="remove", drop_prob=probability), (1, tokens), 1)
    theirs = PatchDropout(probability, num_prefix_tokens=0)(patches)
    assert drop(patches, nn.Identity(), nn.Identity(), None)[0].shape == theirs.shape


@given(st.integers(1, 9), st.integers(2, 9), st.floats(0.1, 0.9))
def test_a_block_is_one_region(rows, columns, probability):
    dropping = Dropping(drop_type="remove", drop_prob=probability, drop_pattern="block")
    for chosen in choose_tokens(everything(20, rows * columns), dropping, seeded(), columns):
        assert label(chosen.view(rows, columns).numpy())[1] == 1


@pytest.mark.parametrize(
    ("kind", "survivor", "victim"),
    [("zero", 3 / 0.75, 0), ("mask", 3, 7), ("blank", 3, 2)],
)
def test_what_each_type_does_to_a_token(kind, survivor, victim):
    drop = TokenDrop(Dropping(drop_type=kind, drop_prob=0.25), (8, 8), 1)
    if kind == "mask":
        nn.init.constant_(drop.mask_token, 7)
    tokens, _ = drop(torch.ones(5, 64, 1), lambda x: x + 2, lambda x: x + 100, seeded())
    chosen = choose_tokens(everything(5, 64), drop.dropping, seeded())
    torch.testing.assert_close(tokens[..., 0], 100.0 + torch.where(chosen, victim, survivor))
    assert drop.dropped == chosen.sum()


def test_removed_tokens_leave_after_positions_are_added():
    drop = TokenDrop(Dropping(drop_type="remove", drop_prob=0.5), (4, 4), 1)
    places = torch.arange(16.0)
    tokens, _ = drop(torch.zeros(5, 16, 1), nn.Identity(), lambda x: x + places[:, None], seeded())
    chosen = choose_tokens(everything(5, 16), drop.dropping, seeded())
    assert torch.equal(tokens.flatten(), places.expand(5, 16)[~chosen])
