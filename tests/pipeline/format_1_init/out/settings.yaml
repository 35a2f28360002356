format: 1
id: 60455a116f9f
source:
  data: /srv/project/photos
  task: classify
  image_size: 12
  limit: null
  skip_unreadable: false
  image_column: null
  label_column: null
data:
  name: photos
  fingerprint: f5da0c4ddc8640c2
  shape:
  - 12
  - 12
  - 3
  classes:
  - blue
  - green
  - red
  train: 22
  val: 7
  test: 7
  majority: 0.2857142857142857
  mirror_safe: null
request:
  patch_size:
    values:
    - 4
  patch_overlap:
    values:
    - 0
  depth:
    values:
    - 2
  dim:
    values:
    - 16
  heads:
    values:
    - 1
  mlp_ratio:
    values:
    - 4
  pool:
    values:
    - mean
  positions:
    values:
    - learned
  dropout:
    values:
    - 0.0
  attn_dropout:
    values:
    - 0.0
  drop_path:
    values:
    - 0.0
  drop_type:
    values:
    - none
  drop_prob:
    values:
    - 0.0
  max_drop:
    values:
    - 1.0
  min_keep:
    values:
    - 1
  short_length:
    values:
    - 0
  drop_pattern:
    values:
    - random
  drop_until:
    values:
    - 1.0
  optimizer:
    values:
    - muon
  lr:
    values:
    - 0.003
  weight_decay:
    values:
    - 0.3
  schedule:
    values:
    - linear
  batch_size:
    values:
    - 1
  label_smoothing:
    values:
    - 0.1
  augment:
    values:
    - vary
  flip:
    values:
    - true
  erase:
    values:
    - 0.0
  mix:
    values:
    - 0.0
space:
  dimensions:
    patch_size:
      values:
      - 4
    patch_overlap:
      values:
      - 0
    depth:
      values:
      - 2
    dim:
      values:
      - 16
    heads:
      values:
      - 1
    mlp_ratio:
      values:
      - 4
    pool:
      values:
      - mean
    positions:
      values:
      - learned
    dropout:
      values:
      - 0.0
    attn_dropout:
      values:
      - 0.0
    drop_path:
      values:
      - 0.0
    drop_type:
      values:
      - none
    drop_prob:
      values:
      - 0.0
    max_drop:
      values:
      - 1.0
    min_keep:
      values:
      - 1
    short_length:
      values:
      - 0
    drop_pattern:
      values:
      - random
    drop_until:
      values:
      - 1.0
    optimizer:
      values:
      - muon
    lr:
      values:
      - 0.003
    weight_decay:
      values:
      - 0.3
    schedule:
      values:
      - linear
    batch_size:
      values:
      - 1
    label_smoothing:
      values:
      - 0.1
    augment:
      values:
      - vary
    flip:
      values:
      - true
    erase:
      values:
      - 0.0
    mix:
      values:
      - 0.0
  defaults:
    patch_size: 2
    dim: 64
    batch_size: 8
    erase: 0.0
    mix: 0
    drop_path: 0.0
    weight_decay: 0.3
    flip: false
  shape:
  - 12
  - 12
  - 3
warm_starts: []
seed: 0
objective: clean
equal: epochs
no_pruning: true
max_params: null
max_flops: null
trials: 12
epochs: 2
epoch_size: null
eval_size: null
rungs: []
threads: 1
