# Boxes and polygon masks on LVIS, repeating the images that have rare categories.
_BASE_: mask_rcnn.yaml
DATA:
  SAMPLER:
    TYPE: RepeatFactorTrainingSampler
    RFTSAMPLER:
      REPEAT_THRESHOLD: 0.001
TRAIN:
  DATASETS: [lvis_v1_train]
  RESIZE:
    SCALES: [640, 672, 704, 736, 768, 800]
TEST:
  DATASETS: [lvis_v1_val]
