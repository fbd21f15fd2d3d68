# Top-down DensePose on COCO: one 192 x 256 crop per person, with surface points and a part mask.
_BASE_: bases/instance.yaml
MODEL:
  HAS_UV: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 140
TRAIN:
  DATASETS: [dense_coco_2017_train]
TEST:
  DATASETS: [dense_coco_2017_val]
