# Top-down pose on COCO: one 192 x 256 crop per person, with 17 heatmaps of 48 x 64.
MODEL:
  HAS_KEYPOINTS: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 210
DATA:
  DATASET_TYPE: coco_instance_dataset
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [keypoints_coco_2017_train]
  BATCH_SIZE: 64
  SCALES: [[192, 256]]
  SCALE_FACTOR: 0.3
  ROT_FACTOR: 40
TEST:
  DATASETS: [keypoints_coco_2017_val]
  IMS_PER_GPU: 64
  SCALE: [192, 256]
  INSTANCE_BBOX_FILE: ""  # a detector's results list; empty means the annotated boxes
KEYPOINT:
  SIGMA: 2
  PROB_SIZE: [48, 64]
