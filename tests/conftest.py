import os
import tempfile

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", folder)
        patch.setenv("HF_HUB_CACHE", f"{folder}/huggingface")
        patch.setenv("HF_HUB_OFFLINE", "1")  # but for the one test that downloads
        yield


@pytest.fixture(scope="session")
def digits(private_cache):
    from vit.data import load

    return load("digits")


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The file of a small timm ViT with random weights."""
    from tests.vit.timm_models import save_timm, tiny_timm

    return save_timm(tiny_timm(), tmp_path_factory.mktemp("backbone"))
