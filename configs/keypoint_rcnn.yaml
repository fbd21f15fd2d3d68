# Person boxes and keypoints on COCO, with several scales.
_BASE_: faster_rcnn.yaml
MODEL:
  HAS_KEYPOINTS: true
TRAIN:
  DATASETS: [keypoints_coco_2017_train]
  RESIZE:
    SCALES: [640, 672, 704, 736, 768, 800]
TEST:
  DATASETS: [keypoints_coco_2017_val]
