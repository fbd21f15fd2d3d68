# DETR's boxes on COCO. Half of the samples are shrunk and cropped before their last resize.
MODEL:
  HAS_BOX: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 300
DATA:
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [coco_2017_train]
  BATCH_SIZE: 16
  SIZE_DIVISIBILITY: 0
  TRANSFORMS: [random_horizontal_flip, resize_and_crop, resize, to_tensor, normalize]
  RESIZE:
    SCALES: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
TEST:
  DATASETS: [coco_2017_val]
  SIZE_DIVISIBILITY: 0
