"""What a trial is asked to do, and what each of its epochs answers. No torch."""

from dataclasses import dataclass

from vit.backbone.spec import Backbone
from vit.data import Dataset
from vit.data.splits import Sampling
from vit.model_config import ModelConfig
from vit.params import Params, Settings
from vit.shapes import Normalisation
from vit.tasks import load_spec
from vit.tasks.metric import Metric, Scores


class Job(Settings):
    """All that a trial's weights depend on, besides the data and the kind of device."""

    params: Params
    epochs: int
    task: str
    objective: str = "clean"  # one of the task's
    backbone: Backbone | None = None
    seed: int = 0
    epoch_size: int | None = None  # images drawn for an epoch, if not all
    eval_size: int | None = None  # images of a split that are scored, if time is too short for all
    sampling: Sampling = "proportional"  # of those images
    refit: bool = False  # train on the validation images too, so there is no validation score
    test: bool = False  # score each test image at the end
    threads: int = 1  # on a CPU

    @property
    def metric(self) -> Metric:
        """What it is ranked by."""
        return load_spec(self.task).objectives[self.objective].metric

    def config_for(self, data: Dataset) -> ModelConfig:
        """The task may fix the normalisation. If not, starting weights keep their own."""
        inherited = self.backbone.normalisation if self.backbone else None
        measured = Normalisation(data.mean, data.std)
        mean, std = load_spec(self.task).normalisation or inherited or measured
        repeats = data.shape[2] // len(mean)
        return ModelConfig(
            params=self.params,
            shape=data.shape,
            classes=data.classes,
            mean=mean * repeats,
            std=std * repeats,
            task=self.task,
        )


@dataclass(frozen=True, slots=True)
class Epoch:
    scores: Scores
    images: int  # trained on, in the whole trial so far
    seconds: float  # likewise

    @classmethod
    def from_row(cls, row: dict[str, float]) -> "Epoch":
        scores = dict(row)
        images, seconds = int(scores.pop("images")), scores.pop("seconds")
        return cls(scores, images, seconds)

    def as_row(self) -> dict[str, float]:
        """As files, tables and MLflow hold it."""
        return self.scores | {"images": self.images, "seconds": self.seconds}
