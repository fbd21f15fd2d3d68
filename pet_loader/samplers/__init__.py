"""Pet's samplers. Their orders are Pet's, index for index."""

from pet_loader.samplers._distributed import DistributedSampler
from pet_loader.samplers._grouped import GroupedBatchSampler
from pet_loader.samplers._iteration import IterationBasedBatchSampler
from pet_loader.samplers._range import RangeSampler
from pet_loader.samplers._repeat_factor import RepeatFactorTrainingSampler

__all__ = [
    "DistributedSampler",
    "GroupedBatchSampler",
    "IterationBasedBatchSampler",
    "RangeSampler",
    "RepeatFactorTrainingSampler",
]
