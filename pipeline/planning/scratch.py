"""The defaults for training from scratch."""

import math
import operator

from pipeline.options import Options
from pipeline.planning.regime import Conditions, Regime
from pipeline.planning.schedule import Schedule, fit_schedule, images_a_trial
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from search_spaces import Space
from search_spaces.dimensions import Choice
from search_spaces.fitting import fit_space, patch_sizes_near
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.params import Params

WIDTHS = (256, 192, 128, 96, 64, 48, 32, 16)  # to fall back on when a model must be smaller
COARSE_TOKENS, USUAL_TOKENS, FINE_TOKENS = 16, 64, 256
FINE_EPOCHS = 1_600  # of the first trial; with less time, fine patches would starve the final model
MOST_DENSE_VALUES = 256  # that a token can carry to a dense head; more call for finer patches
DENSE_RECIPE: Values = {"augment": "crop", "weight_decay": 0.05, "label_smoothing": 0.0}
AUGMENT_PASSES = 30  # over the data; a shorter schedule keeps the winner's choice
AUGMENT_HARM = 1.5  # times the winner's errors; less than this is only slower learning


class Scratch(Regime):
    name = "scratch"
    choosing_share = 0.3  # the final model gains more from the rest
    most_final_passes = 1_000
    safety = 0.97
    is_pretrained = False

    def trials(self, conditions: Conditions) -> int:
        return 24 if conditions.gpu else 12

    def schedule(self, options: Options, conditions: Conditions, devices: int) -> Schedule:
        images = images_a_trial(options, conditions.affordable, devices, self.choosing_share)
        epochs, batch_size = self._epochs(conditions), self._batch_size(conditions)
        return fit_schedule(options, conditions.data, epochs, batch_size, images)

    def final_passes(self, plan: Plan, winner: Trial, gpu: bool) -> float:
        return 4 * winner.job.epochs

    def spaces(self, request: Request, conditions: Conditions, epochs: int) -> list[Space]:
        data, searched = conditions.data, dict(request)
        needs_fine = data.head.dense and math.prod(data.shape) / USUAL_TOKENS > MOST_DENSE_VALUES
        affords_fine = conditions.gpu and conditions.affordable >= FINE_EPOCHS * data.train
        auto_tokens = [COARSE_TOKENS, USUAL_TOKENS]
        auto_tokens += [FINE_TOKENS] if needs_fine or affords_fine else []

        patch_size = patch_sizes_near(data.shape, FINE_TOKENS if needs_fine else USUAL_TOKENS)[0]
        defaults: Values = {"patch_size": patch_size, "batch_size": self._batch_size(conditions)}
        if data.head.dense:
            defaults |= DENSE_RECIPE
        else:
            defaults |= regularisation(epochs, epochs * self._steps_an_epoch(conditions))
            defaults["flip"] = bool(data.mirror_safe)
            varies = any(isinstance(entry, str) or entry.varies for entry in request.values())
            if varies and data.mirror_safe is None:
                # Nobody has told us which changes keep the labels of a user's own images.
                searched.setdefault("augment", Choice(values=("vary", "none")))

        width = _width(conditions)
        narrower = [dim for dim in WIDTHS if dim < width and "heads" not in request]
        return [
            fit_space(searched, data.shape, defaults | {"dim": dim}, auto_tokens)
            for dim in (width, *narrower)
        ]

    def starting_points(self, space: Space) -> list[Values]:
        depth = Params().depth
        return [
            {},
            {"drop_type": "remove", "drop_prob": 0.25},
            {"depth": depth + 2},
            {"augment": "none"},
            {"patch_size": 2 * space.defaults["patch_size"]},
            {"drop_type": "mask", "drop_prob": 0.15, "depth": depth - 2},
            {"drop_type": "blank", "drop_prob": 0.1, "depth": depth + 1},
            {"drop_type": "zero", "drop_prob": 0.1, "depth": depth - 3},
        ]

    def final_params(
        self, plan: Plan, winner: Trial, searched: list[Trial], passes: float
    ) -> Params:
        """Nothing that the user's space names is touched."""
        params, data = winner.params, plan.data
        if data.head.dense:
            return params
        steps = round(passes * (data.train + data.val) / params.batch_size)
        changes = regularisation(passes, steps)
        may_overfit = passes >= AUGMENT_PASSES and "augment" not in plan.request
        if may_overfit and _augmenting_is_harmless(plan, winner, searched):
            params = params.replace(augment="vary")
        if params.augment == "none":
            changes |= {"erase": 0.0, "mix": 0.0}
        elif data.mirror_safe is None:
            changes["flip"] = plan.task.tolerates_flips(winner.scores, data.baseline)
        return params.replace(**{name: changes[name] for name in changes.keys() - plan.request})

    def _batch_size(self, conditions: Conditions) -> int:
        data, gpu = conditions.data, conditions.gpu
        pixels = data.shape[0] * data.shape[1]
        largest = 128 if not gpu else 512 if pixels <= 64 * 64 else 256
        # 16 steps an epoch, and 1,000 in all: short schedules learn more from many small steps.
        wanted = min(data.train / 16, max(conditions.affordable / 1_000, 32), largest)
        size = _power_of_two(max(wanted, 8))
        if not data.head.dense:
            return size
        # Every pixel is a target, so a step needs no more of them than it has at 32x32.
        return min(size, _power_of_two(max(size * 32**2 / pixels, 32 if gpu else 4)))

    def _epochs(self, conditions: Conditions) -> int:
        """Enough steps to rank configurations, and no more than a CPU can bear."""
        steps, fewest, most = (1_000, 27, 90) if conditions.gpu else (300, 6, 27)
        return min(max(round(steps / self._steps_an_epoch(conditions)), fewest), most)

    def _steps_an_epoch(self, conditions: Conditions) -> int:
        return max(conditions.data.train // self._batch_size(conditions), 1)


def regularisation(epochs: float, steps: int) -> Values:
    """Erasing, mixing and drop path slow learning down, so they grow with the passes over the data.

    Weight decay acts over a number of steps, so a longer schedule needs less of it.
    """
    length = min(max(math.log(max(epochs, 1) / 40, 10), 0), 1)  # 0 up to 40 epochs, 1 from 400
    return {
        "erase": round(0.25 * min(3 * length, 1), 2),
        "mix": round(length, 2),
        "drop_path": round(0.1 * max(2 * length - 1, 0), 2),
        "weight_decay": round(min(max(0.3 * (4_000 / max(steps, 1)) ** 0.25, 0.05), 0.3), 2),
    }


def _width(conditions: Conditions) -> int:
    # Images that are seen only a few times need no larger model.
    useful = min(conditions.data.train, conditions.affordable / 10)
    if conditions.gpu:
        return 128 if useful < 5_000 else 192 if useful < 20_000 else 256
    return 64 if useful < 20_000 else 96


def _augmenting_is_harmless(plan: Plan, winner: Trial, searched: list[Trial]) -> bool:
    """A short schedule may do best without augmentation, but a long one needs it."""
    bounds = [AUGMENT_HARM * error for error in plan.task.errors(winner.scores)]
    return any(
        all(map(operator.le, plan.task.errors(trial.scores), bounds, strict=True))
        for trial in searched
        if trial.params.augment == "vary" and trial.share >= winner.share
    )


def _power_of_two(most: float) -> int:
    return 2 ** int(math.log2(most))
