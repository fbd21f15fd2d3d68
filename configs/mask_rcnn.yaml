# Boxes and polygon masks on COCO.
_BASE_: faster_rcnn.yaml
MODEL:
  HAS_MASK: true
