import os
import shutil
import subprocess


def has_gpu() -> bool:
    """A guess that starts neither Ray nor torch."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")
