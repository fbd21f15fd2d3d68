# Boxes on COCO at 800 x 1333. Keys that are left out have the defaults of docs/reference/configuration.md.
MODEL:
  HAS_BOX: true
SOLVER:
  SCHEDULER:
    TOTAL_ITERS: 90000
DATA:
  PIXEL_MEAN: [102.9801, 115.9465, 122.7717]
  PIXEL_STD: [1.0, 1.0, 1.0]
  FORMAT:
    IMAGE: bgr255
TRAIN:
  DATASETS: [coco_2017_train]
  BATCH_SIZE: 16
  TRANSFORMS: [resize, random_horizontal_flip, to_tensor, normalize]
  RESIZE:
    SCALES: [800]
    MAX_SIZE: 1333
TEST:
  DATASETS: [coco_2017_val]
