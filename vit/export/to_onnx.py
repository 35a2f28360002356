"""ONNX, with the normalisation, any resizing and the calibration inside."""

import json
import logging
import shutil
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from vit.errors import InputError
from vit.export.exported import Exported
from vit.predictor import Predictor

MODEL, CONFIG, SCRIPT = "model.onnx", "model.json", "label_images.py"
FILES = (MODEL, CONFIG, SCRIPT)
OPSET = 18  # the first whose Resize antialiases


def write(predictor: Predictor, folder: Path) -> Exported:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise InputError(f"ONNX needs {', '.join(missing)}. Install vit-search[export].")
    import onnxruntime

    config = predictor.config
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            predictor,
            (torch.zeros(2, *config.shape, dtype=torch.uint8),),  # one image would fix the batch
            input_names=["images"],
            output_names=["probabilities" if config.classes else "predictions"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(folder / MODEL, external_data=False)
    about = config.for_users() | {"exported_by": "vit-search"}
    (folder / CONFIG).write_text(json.dumps(about, indent=2))
    shutil.copyfile(Path(__file__).with_name(SCRIPT), folder / SCRIPT)

    session = onnxruntime.InferenceSession(folder / MODEL, providers=["CPUExecutionProvider"])

    def predict(images: np.ndarray) -> np.ndarray:
        return session.run(None, {"images": images})[0]

    return Exported(predict, f"python {{folder}}/{SCRIPT} IMAGES...")
