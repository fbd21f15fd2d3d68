# Person re-identification on Market-1501, 256 high and 128 wide, with random erasing.
_BASE_: bases/classification.yaml
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 120
TRAIN:
  DATASETS: [market1501_train]
  BATCH_SIZE: 64
  TRANSFORMS: [resize, random_horizontal_flip, random_crop, to_tensor, normalize, random_erasing]
  RESIZE:
    SCALES: [256, 128]
    SCALES_SAMPLING: force_size
  RANDOM_CROP:
    CROP_SCALES: [[256, 128]]
    BORDER: 118  # shifts the image by up to 10 pixels up or down, and 5 sideways
TEST:
  DATASETS: [market1501_query, market1501_gallery]
  RESIZE:
    SCALE: [256, 128]
