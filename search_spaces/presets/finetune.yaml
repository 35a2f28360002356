# Which pretrained ViT, how many of its blocks and tokens, and how to fine-tune it.
#   python -m pipeline.search --data PATH --space finetune
backbone: [vit_small_patch14_dinov2.lvd142m, vit_tiny_patch16_224.augreg_in21k_ft_in1k]
patch_size: auto
depth: {low: 1, high: 64} # as far as the backbone goes
tuned_blocks: {low: 0, high: 64}
lr: {low: 2e-5, high: 4e-4, log: true}
layer_decay: {low: 0.6, high: 0.9, step: 0.1}
drop_type: [none, zero, mask, blank, remove]
drop_prob: {low: 0.05, high: 0.6, step: 0.05}
max_drop: {low: 0.2, high: 0.6, step: 0.1}
min_keep: auto
