format: 1
id: 6542ce96930b
source:
  data: digits
  task: classify
  image_size: null
  limit: null
  skip_unreadable: false
  image_column: null
  label_column: null
data:
  name: digits
  fingerprint: ad02e311a16dd7c6
  shape:
  - 8
  - 8
  - 1
  classes:
  - '0'
  - '1'
  - '2'
  - '3'
  - '4'
  - '5'
  - '6'
  - '7'
  - '8'
  - '9'
  train: 1138
  val: 300
  test: 359
  majority: 0.10306406685236769
  mirror_safe: false
request:
  dim:
    values:
    - 8
  depth:
    values:
    - 1
  mlp_ratio:
    values:
    - 1
  patch_size:
    values:
    - 4
  augment:
    values:
    - none
  lr:
    values:
    - 0.02
  drop_type:
    values:
    - none
    - mask
    - remove
  drop_prob:
    values:
    - 0.25
    - 0.5
space:
  dimensions:
    dim:
      values:
      - 8
    depth:
      values:
      - 1
    mlp_ratio:
      values:
      - 1
    patch_size:
      values:
      - 4
    augment:
      values:
      - none
    lr:
      values:
      - 0.02
    drop_type:
      values:
      - none
      - mask
      - remove
    drop_prob:
      values:
      - 0.25
      - 0.5
  defaults:
    patch_size: 2
    dim: 64
    batch_size: 64
    erase: 0.0
    mix: 0
    drop_path: 0.0
    weight_decay: 0.3
    flip: false
  shape:
  - 8
  - 8
  - 1
warm_starts: []
seed: 0
objective: clean
equal: epochs
no_pruning: false
max_params: null
max_flops: null
trials: 12
epochs: 3
epoch_size: null
eval_size: null
rungs:
- 1
threads: 1
