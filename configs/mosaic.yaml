# Boxes on COCO, with four images in each 640 x 640 training sample.
_BASE_: faster_rcnn.yaml
DATA:
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  MOSAIC_PROB: 1.0
  RESIZE:
    SCALES: [640, 640]
    SCALES_SAMPLING: force_size
TEST:
  RESIZE:
    SCALE: 640
    MAX_SIZE: 640
