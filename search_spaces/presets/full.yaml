# The scratch space, plus width, rate, decay, augmentation and dropout. Give it 60 trials or more.
#   python -m pipeline.search --data PATH --space full --trials 60
patch_size: auto
depth: {low: 2, high: 10}
drop_type: [none, zero, mask, blank, remove]
drop_prob: {low: 0.05, high: 0.6, step: 0.05}
max_drop: {low: 0.2, high: 0.6, step: 0.1}
min_keep: auto
dim: [64, 96, 128, 192, 256, 384]
lr: {low: 1e-3, high: 6e-3, log: true}
weight_decay: {low: 0.03, high: 0.5, log: true}
augment: [none, crop, vary]
dropout: [0, 0.05, 0.1]
