import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.models.vision_transformer import VisionTransformer
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vit.cost import cost_of
from vit.model import ViT
from vit.params import Params
from vit.patches import patchify, unpatchify
from vit.shapes import Head

SHAPE = (8, 12, 3)
SMALL = {"dim": 32, "depth": 2, "patch_size": 2}
LOGITS, PIXELS = Head(5), Head(3, dense=True)


def build(head=LOGITS, **settings):
    return ViT(Params(**SMALL | settings), SHAPE, head, torch.Generator().manual_seed(0))


def images(count=4):
    return torch.randn(count, 3, 8, 12, generator=torch.Generator().manual_seed(1))


@given(*[st.integers(1, 4)] * 4)
def test_unpatchify_undoes_patchify(size, rows, columns, channels):
    pixels = torch.randn(2, channels, rows * size, columns * size)
    patches = patchify(pixels, size)
    assert torch.equal(patches, torch.nn.functional.unfold(pixels, size, stride=size).mT)
    assert torch.equal(unpatchify(patches, size, (rows, columns)), pixels)


@pytest.mark.parametrize("overlap", [0, 1, 3])
def test_the_linear_embedding_is_a_strided_convolution(overlap):
    embed, window = build(patch_overlap=overlap).embed, 2 + 2 * overlap
    kernels = embed.weight.view(32, 3, window, window)
    convolved = torch.nn.functional.conv2d(images(), kernels, embed.bias, 2, overlap)
    torch.testing.assert_close(embed(patchify(images(), 2, overlap)), convolved.flatten(2).mT)


@pytest.mark.parametrize("pool", ["cls", "mean"])
def test_logits_equal_timms(pool):
    ours = build(pool=pool).eval()
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    theirs = VisionTransformer(
        img_size=(8, 12), patch_size=2, num_classes=5, embed_dim=32, depth=2, num_heads=2,
        class_token=pool == "cls", global_pool="token" if pool == "cls" else "avg",
        no_embed_class=True, fc_norm=False,
    ).eval()  # fmt: skip
    renames = {
        "embed.": "patch_embed.proj.", "positions.table": "pos_embed", "class_token": "cls_token",
        "attn_norm": "norm1", "mlp_norm": "norm2", ".qkv": ".attn.qkv", ".up": ".mlp.fc1",
        ".down_": ".mlp.fc2.", "0.proj": "0.attn.proj", "1.proj": "1.attn.proj",
    }  # fmt: skip
    shapes, weights = theirs.state_dict(), {}
    for name, tensor in ours.state_dict().items():
        tensor = tensor.T if name.endswith("down_weight") else tensor
        tensor = tensor.sum(0) if name == "class_token" else tensor
        for old, new in renames.items():
            name = name.replace(old, new)
        weights[name] = tensor.reshape(shapes[name].shape)
    theirs.load_state_dict(weights)
    torch.testing.assert_close(ours(images()), theirs(images()))


@pytest.mark.parametrize("positions", ["learned", "row_col", "sincos", "none"])
def test_shuffling_patches_changes_the_output_only_with_positions(positions):
    model, pixels = build(positions=positions).double().eval(), images().double()
    shuffled = unpatchify(patchify(pixels, 2).flip(1), 2, (4, 6))
    assert torch.allclose(model(pixels), model(shuffled)) == (positions == "none")


@pytest.mark.parametrize(
    "setting",
    [{name: 0.5} for name in ("dropout", "attn_dropout", "drop_path")]
    + [{"drop_type": kind} for kind in ("zero", "mask", "blank", "remove")],
    ids=str,
)
def test_dropping_changes_training_and_never_evaluation(setting):
    model, control = build(**setting), build()
    assert not torch.allclose(model(images()), control(images()))
    assert torch.equal(model.eval()(images()), control.eval()(images()))


@pytest.mark.parametrize(("pool", "head"), [("cls", LOGITS), ("mean", LOGITS), ("cls", PIXELS)])
@pytest.mark.parametrize("positions", ["learned", "row_col", "sincos"])
@pytest.mark.parametrize("drop_type", ["none", "mask", "remove"])
def test_cost_equals_torchs_count(pool, head, positions, drop_type):
    model = build(
        head, pool=pool, positions=positions, drop_type=drop_type, mlp_ratio=3, patch_overlap=1
    )
    cost = cost_of(model.params, SHAPE, head)
    with sdpa_kernel(SDPBackend.MATH):
        with FlopCounterMode(display=False) as training:
            outputs = model.head(model.encode(images(1))[0]) if head.dense else model(images(1))
            outputs.sum().backward()
        with FlopCounterMode(display=False) as evaluation:
            model.eval()(images(1))
    assert cost.weights == sum(parameter.numel() for parameter in model.parameters())
    assert cost.flops == evaluation.get_total_flops()
    assert cost.train_flops == training.get_total_flops()
    assert (cost.tokens, cost.attention_pairs) == (24, 576)


def test_a_patch_that_does_not_divide_the_image_is_refused():
    with pytest.raises(ValueError, match="patch_size 8 does not divide images of 8x12"):
        build(patch_size=8)
