# What the top-down configs share: one warped crop per person.
DATA:
  DATASET_TYPE: coco_instance_dataset
  SAMPLER:
    ASPECT_RATIO_GROUPING: []
TRAIN:
  BATCH_SIZE: 64
  SCALES: [[192, 256]]
  SCALE_FACTOR: 0.3
  ROT_FACTOR: 40
TEST:
  IMS_PER_GPU: 64
  SCALE: [192, 256]
  INSTANCE_BBOX_FILE: ""  # a detector's results list; empty means the annotated boxes
