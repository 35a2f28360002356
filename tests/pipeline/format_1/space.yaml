dim: 8
depth: 1
mlp_ratio: 1
patch_size: 4
augment: none
lr: 0.02
drop_type: [none, mask, remove]
drop_prob: [0.25, 0.5]
