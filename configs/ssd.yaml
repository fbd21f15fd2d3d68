# SSD on COCO at 300 x 300. Boxes come out in 0..1.
_BASE_: faster_rcnn.yaml
DATA:
  PIXEL_MEAN: [104.0, 117.0, 123.0]
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  BATCH_SIZE: 32
  SIZE_DIVISIBILITY: 0
  TRANSFORMS:
    [ssd_init, ssd_crop_and_expand, ssd_distort, ssd_mirror, ssd_resize, ssd_normalize, ssd_to_tensor]
  SSD_RESIZE:
    SIZE: [300, 300]  # for testing too
TEST:
  IMS_PER_GPU: 32
  SIZE_DIVISIBILITY: 0
  TRANSFORMS: [ssd_init, ssd_resize, ssd_normalize, ssd_to_tensor]
