# Every drop type at three rates, and no dropping: give it --trials 13 --no-pruning.
#   python -m examples.drop_types --data PATH
depth: 4
augment: crop
drop_type: [none, zero, mask, blank, remove]
drop_prob: [0.1, 0.25, 0.5]
