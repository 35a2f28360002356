format: 1
id: bf64900a5fe2
source:
  data: /srv/project/photos
  task: classify
  image_size: null
  limit: null
  skip_unreadable: false
  image_column: null
  label_column: null
data:
  name: photos
  fingerprint: f6e34b2695de7396
  shape:
  - 8
  - 8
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
  dim:
    values:
    - 16
  patch_size:
    values:
    - 4
  depth:
    values:
    - 1
    - 2
  drop_type:
    values:
    - none
    - mask
    - remove
  drop_prob:
    low: 0.1
    high: 0.6
    step: null
    log: false
  batch_size:
    values:
    - 1
space:
  dimensions:
    dim:
      values:
      - 16
    patch_size:
      values:
      - 4
    depth:
      values:
      - 1
      - 2
    drop_type:
      values:
      - none
      - mask
      - remove
    drop_prob:
      low: 0.1
      high: 0.6
      step: null
      log: false
    batch_size:
      values:
      - 1
    augment:
      values:
      - vary
      - none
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
  - 8
  - 8
  - 3
warm_starts: []
seed: 0
objective: clean
equal: epochs
no_pruning: false
max_params: null
max_flops: null
trials: 12
epochs: 27
epoch_size: null
eval_size: null
rungs:
- 3
- 9
threads: 1
