import pytest
import torch

from vit.model import ViT
from vit.params import Params, Recipe
from vit.preprocess import Normalise, as_pixels
from vit.shapes import Head, Normalisation
from vit.training.augment import Augment
from vit.training.optimiser import Optimiser, learning_rates, orthogonalise


@pytest.fixture
def augmented(digits):
    normalise = Normalise(Normalisation(digits.mean, digits.std))
    originals, labels = torch.tensor(digits.images[:400]), torch.tensor(digits.labels[:400])

    def apply(images=originals, **settings):
        augment = Augment(Recipe(**settings), digits.shape, normalise)
        generator = torch.Generator().manual_seed(0)
        return augment(as_pixels(images), labels, augment.draw(len(images), generator), generator)

    apply.plain = normalise(as_pixels(originals))
    return apply


def matches(first, second):
    return (first - second).abs().amax((1, 2, 3)) < 1e-4


def test_no_augmentation_changes_nothing(augmented):
    assert torch.equal(augmented(augment="none").images, augmented.plain)


def test_flips_mirror_half_of_the_images(augmented):
    images = augmented(augment="none", flip=True).images
    mirrored = matches(images, augmented.plain.flip(3))
    assert (mirrored ^ matches(images, augmented.plain)).all()
    assert 0.4 < mirrored.float().mean() < 0.6


def test_crops_shift_by_whole_pixels(augmented):
    images = augmented(augment="crop").images
    padded = torch.nn.functional.pad(augmented.plain, [1] * 4, mode="replicate")
    shifts = [padded[..., y : y + 8, x : x + 8] for y in range(3) for x in range(3)]
    found = torch.stack([matches(images, shifted) for shifted in shifts])
    assert found.any(0).all() and found.any(1).all()


def test_erasing_touches_its_share_of_the_images(augmented):
    images = augmented(augment="none", erase=0.25).images
    assert 0.68 < matches(images, augmented.plain).float().mean() < 0.82


def test_mixed_labels_follow_the_mixed_pixels(digits, augmented):
    labels = torch.tensor(digits.labels[:400])
    as_grey_as_its_label = labels.byte()[:, None, None, None].expand(-1, 8, 8, 1)
    batch = augmented(as_grey_as_its_label, augment="none", mix=1)
    shares = batch.mix(torch.eye(10)[batch.labels])
    grey = (batch.images.mean((1, 2, 3)) * digits.std[0] + digits.mean[0]) * 255
    torch.testing.assert_close(shares @ torch.arange(10.0), grey, atol=1e-3, rtol=0)
    assert (shares.amax(1) < 1).float().mean() > 0.7


def test_the_rate_warms_up_and_decays_or_stays():
    rates = learning_rates(Recipe(lr=1), 1000)
    assert rates.argmax() in (49, 50)
    assert 0 < rates[0] < 0.02 and 0 < rates[-1] < 0.002 and rates.max() > 0.99
    assert learning_rates(Recipe(lr=1, schedule="constant"), 3).tolist() == [1, 1, 1]


def test_newton_schulz_evens_out_singular_values():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(3, 64, 16) * torch.logspace(0, 1, 16)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_muon_matches_torchs():
    torch.manual_seed(0)
    model = ViT(Params(dim=16, depth=2, lr=0.01), (8, 8, 1), Head(3))
    optimiser, ours = Optimiser(model, torch.float32), model.blocks[1].up.weight
    start, theirs = ours.detach().clone(), ours.detach().clone().requires_grad_()
    muon = torch.optim.Muon([theirs], 0.01, 0.3, adjust_lr_fn="match_rms_adamw")
    for count in (1, 2, 3):
        grads = {parameter: torch.randn_like(parameter) for parameter in optimiser.parameters}
        theirs.grad = grads[ours].clone()
        optimiser.step([*grads.values()], torch.tensor([0.01]), torch.tensor([count]))
        muon.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch iterates in bf16
