# Patch size, depth, and how much of what kind of dropping. The data and the device set the rest.
#   python -m pipeline.search --data PATH --space scratch
patch_size: auto
depth: {low: 2, high: 8}
drop_type: [none, zero, mask, blank, remove]
drop_prob: {low: 0.05, high: 0.6, step: 0.05}
max_drop: {low: 0.2, high: 0.6, step: 0.1}
min_keep: auto
