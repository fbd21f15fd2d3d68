"""The samplers. Those that Pet has give its orders, index for index."""

from pet_loader.samplers._distributed import DistributedSampler
from pet_loader.samplers._grouped import GroupedBatchSampler
from pet_loader.samplers._identity import IdentitySampler
from pet_loader.samplers._iteration import IterationBasedBatchSampler
from pet_loader.samplers._range import RangeSampler
from pet_loader.samplers._repeat_factor import RepeatFactorTrainingSampler
from pet_loader.samplers._repeated import RepeatAugSampler

__all__ = [
    "DistributedSampler",
    "GroupedBatchSampler",
    "IdentitySampler",
    "IterationBasedBatchSampler",
    "RangeSampler",
    "RepeatAugSampler",
    "RepeatFactorTrainingSampler",
]
