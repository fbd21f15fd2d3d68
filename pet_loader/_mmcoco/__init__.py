"""What the dialects of mmdetection and mmpose share: steps on a scene, over a COCO index."""
