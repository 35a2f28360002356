dim: 16
patch_size: 4
depth: [1, 2]
drop_type: [none, mask, remove]
drop_prob: {low: 0.1, high: 0.6}
batch_size: 1
