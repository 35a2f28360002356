"""GPUs and compilers that are there but do not work, and files that exist but do not open."""

import errno
import os
import resource

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from triton.runtime.errors import PTXASError

from vit.model_config import CONFIG_KEY, MODEL_FILE
from vit.ops.op_sets import PLAIN
from vit.params import Params
from vit.predictor import Predictor, load_for_use
from vit.tensor_files import read_arrays
from vit.training.backend import Backend
from vit.training.job import Job

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update"
OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nSearch for"


def raising(error):
    def function(*_, **__):
        raise error

    return function


@pytest.fixture
def model_file(digits, tmp_path):
    config = Job(params=Params(dim=16, depth=1), epochs=1, task="classify").config_for(digits)
    weights = {name: each.numpy() for name, each in Predictor(config).vit.state_dict().items()}
    save_file(weights, tmp_path / MODEL_FILE, {CONFIG_KEY: config.model_dump_json()})
    return tmp_path / MODEL_FILE


@pytest.mark.parametrize(
    ("error", "mend"), [(OLD_DRIVER, "Update the NVIDIA driver"), (OLD_GPU, "an older CUDA")]
)
def test_a_gpu_that_cannot_launch_a_kernel_gives_way_to_the_cpu(
    model_file, monkeypatch, capsys, error, mend
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raising(RuntimeError(error)))
    backend = Backend.best(gpu=True)
    assert not backend.is_gpu
    assert backend.fault.startswith(error[:30]) and mend in backend.fault
    assert load_for_use(model_file).normalise.gain.is_cpu
    assert mend in capsys.readouterr().err


@pytest.mark.parametrize("error", [AssertionError("libcuda.so cannot found!"), PTXASError("fatal")])
def test_whatever_triton_raises_gives_plain_ops_with_the_cause(monkeypatch, error):
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A GPU")
    monkeypatch.setattr("vit.ops.sums.sum_columns", raising(error))
    backend = Backend.best(gpu=True)
    assert backend.is_gpu and backend.ops is PLAIN
    assert f"{type(error).__name__}: {error}" in str(backend)


def test_too_many_open_files_is_not_taken_for_a_missing_one(tmp_path):
    save_file({"x": np.zeros(1)}, tmp_path / "file")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            read_arrays(tmp_path / "file")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert raised.value.errno == errno.EMFILE
