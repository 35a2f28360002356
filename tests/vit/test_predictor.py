"""A model takes images in whatever form a program holds them."""

import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from tests.vit.models import CLASSES, save_model
from vit.data.decode import decode
from vit.data.pictures import as_picture, each_image
from vit.predictor import Predictor

PHOTO = np.random.default_rng(0).integers(256, size=(50, 37, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Predictor.load(save_model(tmp_path_factory.mktemp("search") / "best").parent)


def test_every_form_of_an_image_gets_the_same_answer(model, tmp_path):
    Image.fromarray(PHOTO).save(file := tmp_path / "photo.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PHOTO)).save(turned := io.BytesIO(), "png", exif=exif)
    forms = [file, str(file), file.read_bytes(), Image.open(file), Image.open(turned), PHOTO]
    forms += [tmp_path, PHOTO.astype(int), torch.from_numpy(PHOTO).permute(2, 0, 1)]
    [expected] = model(torch.tensor(decode(file, model.config.shape))[None]).detach().numpy()
    np.testing.assert_allclose(model.predict(iter(forms)), [expected] * len(forms), atol=1e-6)
    for form in forms:
        np.testing.assert_allclose(model.predict(form), [expected], atol=1e-6)
    assert model.classes == CLASSES
    assert model.labels(np.stack([PHOTO] * 2)) == [CLASSES[expected.argmax()]] * 2
    assert model.predict([]).shape == (0, 3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_may_be_on_any_device_and_have_a_gradient(device, dtype):
    pixels = torch.rand(3, 8, 8, dtype=dtype, device=device, requires_grad=True)
    [picture] = map(as_picture, each_image(pixels, channels=3))
    assert picture.tolist() == pixels.permute(1, 2, 0).tolist()


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (PHOTO / 255, "expected uint8 .* float64 from 0 to 1"),
        (PHOTO.astype(int) - 9, "from 0 to 255"),
        (PHOTO[:4, :, :2], "one image or 4 grey ones"),
        (PHOTO // 255, "got only 0 and 1"),
        ([None], "Expected an image, got None"),
        (PHOTO.tolist()[0][0], "Expected an image"),
        ("absent.png", "Cannot find absent.png"),
    ],
)
def test_what_could_be_misread_is_refused(model, images, message):
    with pytest.raises(ValueError, match=message):
        model.predict(images)


def test_deep_arrays_are_on_the_models_scale(tmp_path):
    model = Predictor.load(save_model(tmp_path, shape=(16, 16, 1), pixel_range=(0, 4080)))
    grey = PHOTO[..., 0]
    for deep in (grey * np.uint16(16), grey * 16.0, Image.fromarray(grey * np.uint16(16))):
        assert (model.predict(deep) == model.predict(grey)).all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(grey / 255)


def test_labels_are_tags_and_numbers_in_those_tasks(tmp_path):
    tags, numbers = (
        Predictor.load(save_model(tmp_path / task, task)) for task in ("multilabel", "regress")
    )
    given = tags.predict(PHOTO)[0] >= (0.2, 0.5, 0.7)
    assert tags.labels(PHOTO) == [np.array(CLASSES)[given].tolist()]
    assert numbers.labels(PHOTO) == [float(numbers.predict(PHOTO)[0, 0])]
