"""Whether torch can use the GPU that the system shows. Only launching a kernel tells."""

import warnings

import torch

OTHER_BUILD = "install a build of torch for an older CUDA, such as 12.6 (see pytorch.org)"
MENDS = {
    "not compiled with CUDA": "For an NVIDIA GPU, install a build of torch with CUDA",
    "driver": f"Update the NVIDIA driver, or {OTHER_BUILD}",
    "no kernel image": f"This torch is not built for that GPU. If it is an old one, {OTHER_BUILD}",
    "out of memory": "End what else runs on it, or choose another with CUDA_VISIBLE_DEVICES",
}


def gpu_fault() -> str | None:
    """Why the first visible GPU cannot be used, and the mend."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error
            torch.ones(1, device="cuda").add_(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        mends = (mend for sign, mend in MENDS.items() if sign in cause)
        return f"{cause}. {next(mends, 'Check that nvidia-smi shows it as healthy')}"
    return None
