# Top-down human parsing on CIHP: one 384 x 512 crop per person, with its parts and its mask.
_BASE_: bases/instance.yaml
MODEL:
  HAS_PARSING: true
  HAS_MASK: true
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 140
TRAIN:
  DATASETS: [CIHP_train]
  BATCH_SIZE: 32
  SCALES: [[384, 512]]
TEST:
  DATASETS: [CIHP_val]
  IMS_PER_GPU: 32
  SCALE: [384, 512]
