# Top-down pose on COCO: one 192 x 256 crop per person, with 17 heatmaps of 48 x 64.
_BASE_: bases/instance.yaml
MODEL:
  HAS_KEYPOINTS: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 210
TRAIN:
  DATASETS: [keypoints_coco_2017_train]
TEST:
  DATASETS: [keypoints_coco_2017_val]
KEYPOINT:
  SIGMA: 2
  PROB_SIZE: [48, 64]
