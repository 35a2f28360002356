"""Which settings mattered: an additive fit to the ranks of one rung's scores.

A sampler picks settings together, so each is credited only with what the others cannot explain.
Unlike Optuna's evaluators, an F-test also says when a share might be chance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from search_spaces.dimensions import Value

SPARE_TRIALS = 8  # beyond one for each fitted term: they measure the noise
FALSE_ALARMS = 0.05  # the chance that any setting is called clear when none matters

Tried = Mapping[str, Sequence[Value | None]]  # each trial's value; None where it has no effect


@dataclass(frozen=True)
class Importance:
    name: str
    share: float  # of the ranks' variance
    is_clear: bool


def trials_needed(settings: Tried) -> int:
    return 1 + _count(_terms(settings, curved=False)) + SPARE_TRIALS


def importances(settings: Tried, scores: Sequence[float]) -> list[Importance]:
    """Largest first. Empty if there are too few trials to tell."""
    if len(scores) < trials_needed(settings):
        return []
    terms, ranks = _terms(settings, curved=True), _ranks(scores)
    if len(scores) < 2 * _count(terms) + SPARE_TRIALS:
        terms = _terms(settings, curved=False)

    def fit(without: str | None) -> tuple[float, int]:
        kept = [term for name in terms if name != without for term in terms[name]]
        design = np.column_stack([np.ones(len(ranks)), *kept])
        weights, _, rank, _ = np.linalg.lstsq(design, ranks)
        return float(np.square(ranks - design @ weights).sum()), int(rank)

    (noise, fitted), total, found = fit(None), float(ranks @ ranks) or 1, []
    for name in terms:
        left, fewer = fit(name)
        gain, used, spare = max(left - noise, 0), max(fitted - fewer, 1), len(ranks) - fitted
        chance = fdtrc(used, spare, gain / used / (noise / spare + 1e-9))
        found.append(Importance(name, gain / total, bool(chance * len(terms) < FALSE_ALARMS)))
    return sorted(found, key=lambda each: -each.share)


def _terms(settings: Tried, curved: bool) -> dict[str, list[np.ndarray]]:
    """An indicator for each word but one; for numbers, a slope and perhaps a bend."""
    terms = {}
    for name, values in settings.items():
        present = [value for value in values if value is not None]
        levels = sorted(set(present))
        if len(levels) < 2:
            continue
        if isinstance(levels[0], str):
            terms[name] = [np.array([x == level for x in values], float) for level in levels[1:]]
        else:
            slope = np.zeros(len(values))
            slope[[value is not None for value in values]] = _ranks(present)
            terms[name] = [slope, slope**2] if curved and len(levels) > 2 else [slope]
    return terms


def _count(terms: dict[str, list[np.ndarray]]) -> int:
    return sum(map(len, terms.values()))


def _ranks(values: Sequence[Value]) -> np.ndarray:
    """Centred, and within ±0.5. Ties share a rank. (`scipy.stats` takes a second to import.)"""
    _, level, counts = np.unique(np.array(values), return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[level] / len(values) - 0.5
