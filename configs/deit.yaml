# DeiT on ImageNet: RandAugment, erasing, repeated augmentation, and mixup or cutmix.
_BASE_: imagenet.yaml
SOLVER:
  SCHEDULER:
    TOTAL_EPOCHS: 300
MISC:
  CUDNN: true  # drops a short last batch
DATA:
  SAMPLER:
    TYPE: RepeatAugSampler
TRAIN:
  TRANSFORMS:
    [random_resized_crop, random_horizontal_flip, auto_aug, to_tensor, normalize, random_erasing]
  RANDOM_RESIZED_CROP:
    INTERPOLATION: bicubic
  AUTO_AUG:
    CONFIG: rand-m9-mstd0.5-inc1
  RANDOM_ERASING:
    PROB: 0.25
  MIX_BATCH:
    CLASSES: 1000  # each target gains a soft_label of this length
TEST:
  RESIZE:
    INTERPOLATION: bicubic
