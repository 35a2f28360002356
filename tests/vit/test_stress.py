import numpy as np
import pytest

from vit.stress_sets import STRESS_SETS, draw_fills, draw_masks


def test_stress_sets_hide_their_shares_with_noise_and_flat_colours():
    rng = np.random.default_rng(0)
    shares = draw_masks(30, 60, 500, rng).mean((1, 2, 3))
    assert shares == pytest.approx([0.1, 0.25, 0.5, 1 / 15, 0.36, 1 / 3], abs=0.01)
    assert len(shares) == len(STRESS_SETS)
    spreads = draw_fills((8, 8, 3), 4, rng).std((1, 2)).max(1)
    assert (spreads == 0).tolist() == [True, False, True, False]
