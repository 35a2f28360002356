"""Our model computes what timm's does, or refuses the weights."""

import pytest
import timm
import torch
from safetensors.torch import load_file
from timm.layers import SwiGLUPacked

from tests.vit.timm_models import fetch, save_timm, tiny_timm
from vit.backbone.source import open_source
from vit.backbone.weights import load_into, starting_weights
from vit.errors import InputError
from vit.model import ViT

REAL = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def ours_for(source, grid, folder, **settings):
    (file := folder / "converted.safetensors").write_bytes(source.content())
    params = source.config.params.replace(**settings)
    shape = (*(side * params.patch_size for side in grid), 3)
    config = source.config.replace(params=params, shape=shape, classes=("a", "b"), task="classify")
    model = ViT(params, shape, config.head).eval()
    load_into(model, starting_weights(file, config), torch.float32)
    return model, torch.randn(2, 3, *shape[:2])


def features_by_depth(model, images):
    """The class token beside the mean patch token, after each block and the last norm."""
    each = model.forward_intermediates(
        images, norm=True, return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
    )
    return torch.stack([torch.cat([cls[:, 0], patches.mean(1)], 1) for patches, cls in each], 1)


@pytest.mark.parametrize("tuned_blocks", [0, 2, 3])
@pytest.mark.parametrize("grid", [(4, 4), (2, 2), (6, 6), (5, 3)])
@pytest.mark.parametrize("variant", [{}, {"init_values": None}, {"no_embed_class": True}], ids=str)
def test_features_are_timms_at_every_depth_and_grid(variant, grid, tuned_blocks, tmp_path):
    theirs = tiny_timm(**variant)
    source = open_source(str(save_timm(theirs, tmp_path)), print)
    ours, images = ours_for(source, grid, tmp_path, tuned_blocks=tuned_blocks)
    torch.testing.assert_close(  # our GELU is the tanh form
        ours.features_by_depth(images), features_by_depth(theirs, images), atol=2e-3, rtol=0
    )


def test_a_real_backbone_downloads_once_and_gives_timms_features(tmp_path):
    said, file = fetch(REAL, tmp_path / "hub")
    assert said == f"Downloading {REAL}: 23 MB, licence Apache-2.0"
    assert fetch(REAL, tmp_path / "hub", offline=True) == [file]

    theirs = timm.create_model(REAL, dynamic_img_size=True).eval()
    theirs.load_state_dict(load_file(file))
    for grid in ((14, 14), (8, 8)):
        ours, images = ours_for(open_source(file, print), grid, tmp_path)
        features = ours.features_by_depth(images), features_by_depth(theirs, images)
        assert torch.cosine_similarity(*features, dim=2).min() > 0.9999


@pytest.mark.parametrize(
    ("variant", "feature"),
    [
        ({"reg_tokens": 4}, "register tokens"),
        ({"pre_norm": True}, "a norm before the first block"),
        ({"qk_norm": True}, "norms on queries and keys"),
        ({"global_pool": "avg"}, "its last norm after pooling"),
        ({"mlp_layer": SwiGLUPacked}, "a gated MLP"),
        ({"qkv_bias": False}, "no blocks.0.attn.qkv.bias"),
    ],
)
def test_a_file_with_a_feature_that_we_lack_is_refused(variant, feature, tmp_path):
    with pytest.raises(InputError, match=f"it has {feature}"):
        open_source(str(save_timm(tiny_timm(**variant), tmp_path)), print)


def test_a_name_with_a_feature_that_we_lack_is_refused_before_its_download():
    with pytest.raises(InputError, match="it has register tokens"):
        open_source("vit_small_patch14_reg4_dinov2.lvd142m", print)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_file_of_any_precision_is_read(dtype, tmp_path):
    theirs = tiny_timm().to(dtype)
    source = open_source(str(save_timm(theirs, tmp_path)), print)
    assert source.converted["norm.bias"].tolist() == theirs.norm.bias.float().tolist()


def test_a_pickle_is_not_read(tmp_path):
    torch.save(tiny_timm().state_dict(), file := tmp_path / "model.pth")
    with pytest.raises(InputError, match="safetensors"):
        open_source(str(file), print)
