# Classification on ImageNet at 224 x 224, with torchvision's transforms.
_BASE_: bases/classification.yaml
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 90
DATA:
  TO_REMOVE: 1  # resized sizes are then truncated, as torchvision's are
TRAIN:
  DATASETS: [imagenet1k_2017_train]
  TRANSFORMS: [random_resized_crop, random_horizontal_flip, to_tensor, normalize]
  RANDOM_RESIZED_CROP:
    SIZE: [224, 224]
TEST:
  DATASETS: [imagenet1k_2017_val]
  TRANSFORMS: [resize, center_crop, to_tensor, normalize]
  RESIZE:
    SCALE: 256
    MAX_SIZE: 0
  CENTER_CROP:
    CROP_SCALES: [224, 224]
