# RTMPose on COCO: SimCC labels, blurs and holes. The last 30 epochs are gentler.
_BASE_: pose_heatmap.yaml
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 420
TRAIN:
  BATCH_SIZE: 256
  INSTANCE_TRANSFORMS:
    [flip, half_body, random_box, affine, random_hsv, box_blur, median_blur, coarse_dropout]
  RANDOM_BOX:
    SCALE: [0.6, 1.4]
  LAST_STAGE:
    EPOCH: 390
    SETTINGS:
      RANDOM_BOX: {SHIFT: 0.0, SCALE: [0.75, 1.25], DEGREES: 60}
      COARSE_DROPOUT: {PROB: 0.5}
KEYPOINT:
  TARGET_TYPE: simcc
