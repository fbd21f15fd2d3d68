# RT-DETR's and D-FINE's boxes on COCO. Each batch has one random size, until the last 8 epochs.
MODEL:
  HAS_BOX: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 80
DATA:
  PIXEL_MEAN: [0.0, 0.0, 0.0]
  PIXEL_STD: [1.0, 1.0, 1.0]
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [coco_2017_train]
  BATCH_SIZE: 32
  TRANSFORMS:
    [photometric_distort, zoom_out, iou_crop, drop_small_boxes, random_horizontal_flip,
     resize_batch, drop_small_boxes, to_tensor, normalize]
  RESIZE_BATCH:
    SIDES: [480, 512, 544, 576, 608, 640, 640, 640, 640, 672, 704, 736, 768, 800]
  LAST_STAGE:
    EPOCH: 72
    WITHOUT: [photometric_distort, zoom_out, iou_crop]
    SETTINGS:
      RESIZE_BATCH:
        SIDES: [640]
TEST:
  DATASETS: [coco_2017_val]
  RESIZE:
    SCALE: [640, 640]
