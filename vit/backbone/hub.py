"""timm's models by name. Their weights come from the Hugging Face Hub, once. No torch."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from vit.backbone.from_timm import TimmFacts
from vit.data.cache import cache_folder
from vit.errors import InputError
from vit.shapes import Normalisation

WEIGHTS_FILE, CONNECT_SECONDS = "model.safetensors", 4
IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# The defaults, which need no import of timm. The Hub's own note of DINOv2's licence is outdated.
KNOWN = {
    "vit_small_patch14_dinov2.lvd142m": TimmFacts(6, IMAGENET, "Apache-2.0"),
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k": TimmFacts(
        3, Normalisation((0.5,) * 3, (0.5,) * 3), "Apache-2.0"
    ),
}


class Unavailable(InputError):
    """The weights are not in the cache, and cannot be downloaded."""


def facts_of(name: str) -> TimmFacts:
    name = name.removeprefix("timm/")
    if name in KNOWN:
        return KNOWN[name]._replace(repository=f"timm/{name}")
    script = Path(__file__).with_name("timm_facts.py")
    asked = subprocess.run([sys.executable, "-P", script, name], capture_output=True, text=True)
    if asked.returncode:
        cause = asked.stderr.strip().rpartition("\n")[2]
        raise InputError(f"The backbone {name} cannot be used: {cause}.")
    heads, mean, std, licence, repository = json.loads(asked.stdout)
    return TimmFacts(heads, Normalisation(tuple(mean), tuple(std)), licence, repository)


def fetch(name: str, facts: TimmFacts, say: Callable[[str], None]) -> Path:
    """With the file in the cache, no host is contacted."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # it is read at the import
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub as hf
    from huggingface_hub.constants import HF_HUB_CACHE

    caches = [Path(HF_HUB_CACHE), cache_folder() / "hub"]  # a home may be read-only
    for cache in caches:
        if isinstance(
            file := hf.try_to_load_from_cache(facts.repository, WEIGHTS_FILE, cache), str
        ):
            return Path(file)
    try:
        # Unlike the download, this does not retry, so a missing network shows at once.
        url = hf.hf_hub_url(facts.repository, WEIGHTS_FILE)
        size = hf.get_hf_file_metadata(url, timeout=CONNECT_SECONDS).size or 0
        say(f"Downloading {name}: {size / 1e6:.0f} MB, licence {facts.licence or 'unknown'}")
        cache = caches[0] if _is_writable(caches[0]) else caches[1]
        return Path(hf.hf_hub_download(facts.repository, WEIGHTS_FILE, cache_dir=cache))
    except Exception as error:  # its HTTP client's errors share no base with its own
        cause = str(error).strip().partition("\n")[0][:120].rstrip(".") or type(error).__name__
        raise Unavailable(
            f"The weights of {name} cannot be fetched ({cause}). Where there is a network, run "
            f"`hf download {facts.repository} {WEIGHTS_FILE}`, and copy its cache to {caches[0]}."
        ) from None


def _is_writable(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110
    return os.access(nearest, os.W_OK)
