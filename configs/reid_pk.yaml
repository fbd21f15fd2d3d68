# Re-identification for a triplet loss: each batch has 4 images of each of 16 people.
_BASE_: reid.yaml
DATA:
  SAMPLER:
    TYPE: IdentitySampler
    INSTANCES: 4
