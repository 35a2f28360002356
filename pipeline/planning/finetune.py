"""The defaults for starting from a backbone."""

import math
from typing import Literal

from pipeline.options import Options
from pipeline.planning.regime import Conditions, Regime
from pipeline.planning.schedule import Schedule
from pipeline.record.plan import DataFacts, Plan
from pipeline.record.trial import Trial
from search_spaces import Space
from search_spaces.dimensions import Choice, Range
from search_spaces.fitting import fit_space, patch_sizes_near
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.errors import InputError
from vit.params import Params

USUAL_TOKENS = 64
AUTO_TOKENS = (16, 36, USUAL_TOKENS, 100, 144, 196, 256)
RECIPE: Values = {
    "batch_size": 32,
    "momentum": 0.9,
    "layer_decay": 0.8,
    "weight_decay": 0.0,
    "augment": "none",  # a few passes gain little from it, and a crop may remove the evidence
}
RATES = {"muon": 2e-4, "adamw": 5e-5}  # those for training from scratch destroy a backbone
FEWEST_TRIAL_IMAGES = 1_200
FEWEST_EPOCHS, MOST_EPOCHS = 2, 9  # of a trial; scoring each takes a good part of its time
CPU_SCORED, CPU_FINAL_IMAGES = 1_000, 12_000
FEWEST_SCORED = 400
SCORED_A_CLASS, SCORED_A_SECOND = 5, 4  # held-out images for each class, and each second of --time
FLIP_PASSES = 1.5  # an image that is met only once is new either way


class Finetune(Regime):
    name = "finetune"
    choosing_share = 0.3
    most_final_passes = 12
    safety = 0.8  # shared cores vary that much, and a fifth more images would add little
    is_pretrained = True

    def trials(self, conditions: Conditions) -> int:
        return 24 if conditions.gpu else 8

    def equal(self, conditions: Conditions) -> Literal["epochs", "compute"]:
        """A timed final model is short, so a setting that saves compute buys it more images."""
        return "compute" if conditions.seconds else "epochs"

    def schedule(self, options: Options, conditions: Conditions, devices: int) -> Schedule:
        """Most of the gain comes within one pass, so a trial's epochs are parts of one."""
        train = conditions.data.train
        most = train if conditions.gpu else min(train, 2 * (conditions.seconds or 0))
        images = max(most, FEWEST_TRIAL_IMAGES)
        scored = None if conditions.gpu else _cpu_validation_size(conditions)
        if images < FEWEST_EPOCHS * train:
            return Schedule(FEWEST_EPOCHS, int(images / FEWEST_EPOCHS), scored)
        return Schedule(min(int(images / train), MOST_EPOCHS), None, scored)

    def test_size(self, conditions: Conditions) -> int | None:
        """On a CPU, a large test split could take all of the time."""
        size = max(_enough_to_score(conditions), CPU_SCORED)
        return int(size) if not conditions.gpu and size < conditions.data.test else None

    def final_passes(self, plan: Plan, winner: Trial, gpu: bool) -> float:
        return max(usual_final_passes(plan.data, gpu), winner.latest.images / plan.data.train)

    def spaces(self, request: Request, conditions: Conditions, epochs: int) -> list[Space]:
        data, searched, implied = conditions.data, dict(request), conditions.implied
        _require_representable(request, implied)
        deepest = max((int(each["depth"]) for each in implied.values()), default=Params().depth)
        for name in ("depth", "tuned_blocks"):
            if isinstance(entry := request.get(name), Range) and entry.high > deepest:
                is_range = entry.low < deepest
                searched[name] = (
                    entry.replace(high=deepest) if is_range else Choice(values=(deepest,))
                )
        # Muon gains more from an image, but on a CPU its own arithmetic doubles a step's time.
        optimizer = "muon" if conditions.gpu else "adamw"
        optimizers = request.get("optimizer", Choice(values=(optimizer,)))
        assert isinstance(optimizers, Choice)
        derived: Values = {
            "patch_size": patch_sizes_near(data.shape, USUAL_TOKENS)[0],
            "depth": deepest,
            "tuned_blocks": deepest,
            "optimizer": optimizer,
            "lr": min(RATES[str(name)] for name in optimizers.values),
            "flip": bool(data.mirror_safe),
        }
        return [fit_space(searched, data.shape, RECIPE | derived, AUTO_TOKENS, implied)]

    def starting_points(self, space: Space) -> list[Values]:
        """The probe stage moves them to its best backbone, patch size and depth."""
        rate = float(space.defaults["lr"])
        steps: list[Values] = [
            {},
            {"drop_type": "remove", "drop_prob": 0.5},
            {"tuned_blocks": 4},
            {"drop_type": "remove", "drop_prob": 0.25},
            {"lr": rate * 2},
            {"drop_type": "mask", "drop_prob": 0.15},
        ]
        return [{"lr": rate} | step for step in steps]

    def final_params(
        self, plan: Plan, winner: Trial, searched: list[Trial], passes: float
    ) -> Params:
        if "flip" in plan.request or plan.data.mirror_safe is not None or passes < FLIP_PASSES:
            return winner.params
        return winner.params.replace(
            flip=plan.task.tolerates_flips(winner.scores, plan.data.baseline)
        )


def _enough_to_score(conditions: Conditions) -> float:
    """Images of a held-out split, on a CPU. Rare classes need all of them."""
    data, seconds = conditions.data, conditions.seconds
    if not seconds or data.usual_objective != "clean":
        return math.inf
    return max(SCORED_A_CLASS * data.test / data.rarest_in_test, SCORED_A_SECOND * seconds)


def _cpu_validation_size(conditions: Conditions) -> int:
    """Every probe and trial scores them, so a short search takes fewer."""
    return int(min(max(_enough_to_score(conditions), FEWEST_SCORED), CPU_SCORED))


def usual_final_passes(data: DataFacts, gpu: bool) -> float:
    return 4 if gpu else min(2, CPU_FINAL_IMAGES / (data.train + data.val))


def _require_representable(request: Request, implied: dict[str, Values]) -> None:
    for backbone, fixed in implied.items():
        for name in request.keys() & fixed.keys() - {"depth"}:
            if (name, fixed[name], request[name]) == ("pool", "both", Choice(values=("cls",))):
                continue  # the same tokens, of which a new head reads fewer
            if request[name] != Choice(values=(fixed[name],)):
                raise InputError(
                    f"The space sets {name} to {request[name]}, but {backbone} has {fixed[name]}. "
                    "Leave it out of the space."
                )
