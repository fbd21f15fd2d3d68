# YOLOX's boxes on COCO at 640 x 640, as BGR levels. The last 15 epochs have no mosaics or blends.
MODEL:
  HAS_BOX: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 300
DATA:
  PIXEL_MEAN: [0.0, 0.0, 0.0]
  PIXEL_STD: [1.0, 1.0, 1.0]
  FORMAT:
    IMAGE: bgr255
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [coco_2017_train]
  BATCH_SIZE: 64
  TRANSFORMS:
    [mosaic, yolox_affine, yolox_mixup, random_hsv, random_horizontal_flip, letterbox,
     drop_small_boxes, to_tensor, normalize]
  LAST_STAGE:
    EPOCH: 285
    WITHOUT: [mosaic, yolox_affine, yolox_mixup]
TEST:
  DATASETS: [coco_2017_val]
  TRANSFORMS: [letterbox, to_tensor, normalize]
