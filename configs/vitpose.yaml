# ViTPose on COCO: half-body crops and shifts, with UDP's crops and heatmaps.
_BASE_: pose_heatmap.yaml
TRAIN:
  INSTANCE_TRANSFORMS: [flip, half_body, random_box, affine]
KEYPOINT:
  UDP: true
