# Boxes and masks on COCO at 1024 x 1024, with large-scale jitter and simple copy-paste.
MODEL:
  HAS_BOX: true
  HAS_MASK: true
SOLVER:
  SCHEDULER:
    TOTAL_ITERS: 270000
DATA:
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [coco_2017_train]
  BATCH_SIZE: 16
  TRANSFORMS: [random_horizontal_flip, efficient_det_resize_crop, copy_paste, to_tensor, normalize]
TEST:
  DATASETS: [coco_2017_val]
  TRANSFORMS: [efficient_det_resize_crop, to_tensor, normalize]
