"""What `summary.json` holds."""

from pipeline.record.plan import DataFacts
from vit.params import Params, Settings
from vit.tasks.metric import Scores


class Best(Settings):
    trial: int  # that won: the search's best, or its control's best seed
    model_trial: int  # whose weights are in `best/`
    params: Params  # of those weights
    epochs: int
    epoch_size: int | None = None  # images drawn for an epoch, if not all
    objective: str  # the metric that trials were ranked by
    score: float | None  # the winner's, or its seeds' mean; None if no trial was validated
    val_acc: float | None  # None in a task that has no such score, like `test_acc`
    test_acc: float | None
    test: Scores  # every test score
    backbone: str | None = None  # the name of the weights that it started from
    model_uri: str | None = None  # None while MLflow is behind


class Effect(Settings):
    """Of dropping on one measure, with its 95% interval."""

    dropping: float
    plain: float
    difference: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


class Verdict(Settings):
    sentence: str
    details: list[str]
    measure: str  # the key in `effects` that the sentence is about
    effects: dict[str, Effect]
    cost_ratio: float  # of training FLOPs, with dropping to without
    dropping: list[int]  # the trials of each arm
    plain: list[int]


class Tracking(Settings):
    uri: str  # without credentials
    experiment_id: str | None


class Summary(Settings):
    best: Best
    data: DataFacts
    verdict: Verdict | None
    tracking: Tracking | None = None
