"""The result's test score: from the saved file and in float32, as a user's predictions will be."""

from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from vit.files import write_whole
from vit.model_card import MODEL_FILE
from vit.predictor import Predictor
from vit.training.feed import DeviceData
from vit.training.job import EXAM_FILE, Job, Metrics
from vit.training.tasks import Denoise, balanced_accuracy

EXAMPLES = 16


@torch.no_grad()
def examine(folder: Path, data: DeviceData) -> Metrics:
    """Also writes what the report shows of it, so that a report needs no data."""
    predictor = Predictor.load(folder / MODEL_FILE).to(data.device)
    metrics, exhibits = (_classifier if data.dataset.classes else _denoiser)(predictor, data)
    write_whole(folder / EXAM_FILE, save({k: v.cpu().contiguous() for k, v in exhibits.items()}))
    return metrics


def _classifier(predictor: Predictor, data: DeviceData) -> tuple[Metrics, dict[str, Tensor]]:
    dataset, batches = data.dataset, data.batches("test", predictor.batch_size)
    logits = torch.cat([predictor.vit(predictor.normalise(pixels)) for pixels, _ in batches])
    confidence, guesses = logits.softmax(1).max(1)
    labels = data.labels[data.test]
    hits = (guesses == labels).double()
    wrong = (guesses != labels).nonzero()[:, 0]
    worst = wrong[confidence[wrong].argsort(descending=True)[:EXAMPLES]]
    metrics = {
        "test_acc": int(hits.sum()) / len(hits),
        "test_bal_acc": float(balanced_accuracy(hits, labels, len(dataset.classes))),
    }
    return metrics, {
        "labels": labels.int(),
        "guesses": guesses.int(),
        "confidence": confidence,
        "worst": worst,  # places in the test split of the most confident mistakes
        "worst_images": torch.from_numpy(dataset.images[dataset.test[worst.cpu().numpy()]]),
    }


def _denoiser(predictor: Predictor, data: DeviceData) -> tuple[Metrics, dict[str, Tensor]]:
    errors = Denoise(Job(params=predictor.card.params, epochs=0), data).test(predictor.vit)["mse"]
    pixels, places = next(data.batches("test", EXAMPLES))
    clean = predictor.normalise(pixels)
    noisy = data.stress.add_noise(clean, places)
    images = {"clean": clean, "noisy": noisy, "cleaned": predictor.vit(noisy)}
    exhibits = {name: predictor.normalise.undo(each) for name, each in images.items()}
    return {"test_mse": float(errors.mean())}, exhibits
