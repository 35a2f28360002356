# PatchDropout on noisy lines: `zero` at 0.3 against no dropping, with 205,506 weights.
#   python -m examples.lines
patch_size: 8
dim: 64
depth: 4
heads: 4
pool: cls
dropout: 0.1
optimizer: adamw
lr: 3e-4
weight_decay: 0.05
schedule: constant
batch_size: 64
label_smoothing: 0
augment: none
drop_type: [none, zero]
drop_prob: 0.3
