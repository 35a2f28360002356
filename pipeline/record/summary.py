"""What `summary.json` holds."""

from pipeline.record.plan import DataFacts
from vit.params import Params, Settings
from vit.tasks.by_class import ClassScores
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


class Estimate(Settings):
    """A test score, with its 95% interval."""

    score: float
    low: float
    high: float
    images: int
    groups: int


class Standing(Estimate):
    """How good the result is."""

    metric: str
    baseline: float
    beats_baseline: bool  # beyond chance
    unrelated: Estimate | None  # without test images whose group was trained on, if there are any
    sentences: list[str]  # any warning, and then the score; they name no file and no class


class Doubt(Settings):
    """A training image whose label the others do not bear out."""

    path: str
    label: str
    suggested: str


class Effect(Settings):
    """Of dropping on one measure, with its 95% interval."""

    dropping: float
    plain: float
    difference: float
    low: float
    high: float
    seeds_matter_most: bool = False  # to the interval's width, rather than the images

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
    standing: Standing | None = None  # None if the result's evaluation is lost
    classes: tuple[ClassScores, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    data_notes: tuple[str, ...] = ()  # what was left out, resized or grouped
    tracking: Tracking | None = None
