# What the classification configs share: one label per image, and batches of one size.
MODEL:
  HAS_CLS: true
DATA:
  DATASET_TYPE: image_folder_dataset
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  BATCH_SIZE: 256
TEST:
  IMS_PER_GPU: 256
