# Classification on CIFAR-10. For CIFAR-100, name cifar100 instead.
_BASE_: bases/classification.yaml
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 200
DATA:
  DATASET_TYPE: cifar_dataset
  PIXEL_MEAN: [0.4914, 0.4822, 0.4465]
  PIXEL_STD: [0.247, 0.2435, 0.2616]
TRAIN:
  DATASETS: [cifar10]
  BATCH_SIZE: 128
  TRANSFORMS: [random_crop, random_horizontal_flip, to_tensor, normalize]
  RANDOM_CROP:
    CROP_SCALES: [[32, 32]]
    BORDER: 12  # shifts the image by up to 4 pixels each way
TEST:
  DATASETS: [cifar10]
  TRANSFORMS: [to_tensor, normalize]
