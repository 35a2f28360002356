"""Whether a search starts from a backbone, as its dry run says."""

import pytest

from tests.pipeline.harness import UNPRIVILEGED, Workshop, arrows, free_port
from tests.vit.timm_models import hub_cache
from vit.backbone.hub import KNOWN

DINO, TINY = KNOWN


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    return hub_cache(tmp_path_factory.mktemp("hub"))


def dry_run(path, environment, *flags, **how):
    """The Hub is a closed port."""
    hub = {"HF_HUB_OFFLINE": None, "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    shop = Workshop(path, environment=hub | environment)
    usual = ["--space", "default", "--data", arrows(path / "photos", count=30), "--dry-run"]
    return shop.run(*usual, *flags, **how)


@pytest.mark.parametrize(
    ("flags", "backbones"),
    [
        ([], 2),
        (["--max-params", "20k"], 2),
        (["--max-params", "8.5k"], 0),
        (["--image-size", 8], 0),
        (["--task", "denoise"], 0),
        (["--space", "scratch"], 0),
        (["--space", "space.yaml"], 0),
        (["--backbone", "none"], 0),
        (["--backbone", TINY], 1),
    ],
    ids=str,
)
def test_what_starts_from_a_backbone(cached, tmp_path, flags, backbones):
    output = dry_run(tmp_path, cached, *flags)
    assert output.count("M weights, licence Apache-2.0") == backbones
    assert ("No backbone is within --max-params" in output) == ("8.5k" in flags)


@pytest.mark.slow
def test_without_a_network_the_default_is_from_scratch_and_the_result_says_so(tmp_path):
    shop = Workshop(tmp_path)
    flags = ["--space", "default", "--data", arrows(tmp_path / "photos"), "--trials", 1]
    flags += ["--epochs", 1, "--final-epochs", 0]
    advice = f"hf download timm/{DINO} model.safetensors"
    before, _, after = shop.run(*flags).partition("test_acc")
    assert advice in before and advice in after
    assert advice in (shop.out / "report.html").read_text()

    shop.environment |= hub_cache(tmp_path / "hub")  # it goes on as it began
    assert "Training on" not in (again := shop.run(*flags)) and advice in again


@pytest.mark.parametrize("flags", [["--space", "finetune"], ["--backbone", DINO]], ids=str)
def test_without_a_network_a_backbone_that_was_asked_for_is_an_error(tmp_path, flags):
    assert f"The weights of {DINO} cannot be fetched" in dry_run(tmp_path, {}, *flags, status=2)


def test_one_backbone_in_a_read_only_cache_is_enough(tmp_path):
    environment = hub_cache(tmp_path / "hub", [TINY])
    (tmp_path / "hub").chmod(0o555)
    output = dry_run(tmp_path, environment, before=UNPRIVILEGED)
    assert f"goes on with {TINY} alone" in output and f"Backbone {TINY}" in output


def test_blocks_are_not_frozen_without_a_backbone(tmp_path):
    output = Workshop(tmp_path, "depth: [2, 4]\ntuned_blocks: 2\n").run("--dry-run", status=2)
    assert "tuned_blocks 2 would leave blocks untrained" in output
