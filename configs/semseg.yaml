# Semantic segmentation on ADE20K: 512 x 512 crops that no one class fills.
MODEL:
  HAS_SEMSEG: true
SOLVER:
  SCHEDULER:
    TOTAL_ITERS: 160000
DATA:
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  DATASETS: [ade2017_sceneparsing_train]
  TRANSFORMS: [resize, random_crop, random_horizontal_flip, color_jitter, to_tensor, normalize]
  RESIZE:
    SCALES: [256, 1024]
    SCALES_SAMPLING: range
    MAX_SIZE: 2048
  RANDOM_CROP:
    CROP_SCALES: [[512, 512]]
    CAT_MAX_THS: 0.75
  COLOR_JITTER: {BRIGHTNESS: 0.125, CONTRAST: 0.5, SATURATION: 0.5, HUE: 0.1}
TEST:
  DATASETS: [ade2017_sceneparsing_val]
  RESIZE:
    SCALE: 512
    MAX_SIZE: 2048
