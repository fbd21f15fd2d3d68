"""Template and search crops with dense labels for Siamese trackers, as SiamFC++ trains on."""

from pet_loader._base import user_code as _user_code
from pet_loader.tracking._boxes import (
    cxywh2xywh,
    cxywh2xyxy,
    xywh2cxywh,
    xywh2xyxy,
    xyxy2cxywh,
    xyxy2xywh,
)
from pet_loader.tracking._build import (
    AdaptorDataset,
    build_datapipeline,
    build_sampler,
    build_target,
    build_transformer,
)
from pet_loader.tracking._coco import COCODataset
from pet_loader.tracking._component import (
    TRACK_DATAPIPELINES,
    TRACK_DATASETS,
    TRACK_FILTERS,
    TRACK_SAMPLERS,
    TRACK_TARGETS,
    TRACK_TRANSFORMERS,
    Component,
)
from pet_loader.tracking._config import load_config
from pet_loader.tracking._crop import RandomCropTransformer, crop_track_pair, get_subwindow_tracking
from pet_loader.tracking._densebox import DenseboxTarget, make_densebox_target
from pet_loader.tracking._filter import TrackPairFilter, filter_unreasonable_training_boxes
from pet_loader.tracking._imagenet import DETDataset, VIDDataset
from pet_loader.tracking._loader import build_dataloader, feed_trainer
from pet_loader.tracking._pipeline import RegularDatapipeline
from pet_loader.tracking._sampler import TrackPairSampler, load_image
from pet_loader.tracking._synthetic import generate_sequences
from pet_loader.tracking._videos import GOT10kDataset, LaSOTDataset, TrackingNetDataset

__all__ = [
    "TRACK_DATAPIPELINES",
    "TRACK_DATASETS",
    "TRACK_FILTERS",
    "TRACK_SAMPLERS",
    "TRACK_TARGETS",
    "TRACK_TRANSFORMERS",
    "AdaptorDataset",
    "COCODataset",
    "Component",
    "DETDataset",
    "DenseboxTarget",
    "GOT10kDataset",
    "LaSOTDataset",
    "RandomCropTransformer",
    "RegularDatapipeline",
    "TrackPairFilter",
    "TrackPairSampler",
    "TrackingNetDataset",
    "VIDDataset",
    "build_dataloader",
    "build_datapipeline",
    "build_sampler",
    "build_target",
    "build_transformer",
    "crop_track_pair",
    "cxywh2xywh",
    "cxywh2xyxy",
    "feed_trainer",
    "filter_unreasonable_training_boxes",
    "generate_sequences",
    "get_subwindow_tracking",
    "load_config",
    "load_image",
    "make_densebox_target",
    "xywh2cxywh",
    "xywh2xyxy",
    "xyxy2cxywh",
    "xyxy2xywh",
]

_user_code.mark_public_classes(globals())
