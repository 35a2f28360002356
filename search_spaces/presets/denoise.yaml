# Denoisers around a published one, which is the first trial's shape: patch 4, width 128, depth 2.
#   python -m examples.denoise --data PATH
dim: 128
heads: 4
positions: row_col
depth: [1, 2]
mlp_ratio: [2, 4]
patch_overlap: [0, 1, 2]
batch_size: [32, 64, 128]
lr: {low: 1e-3, high: 8e-3, log: true}
