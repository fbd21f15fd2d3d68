"""MMDetection3D's point-cloud segmentation data. `pet_loader.openmmlab` loads it."""

from pet_loader._base import user_code as _user_code
from pet_loader.pointcloud._convert import convert_semantickitti
from pet_loader.pointcloud._dataset import Seg3DDataset
from pet_loader.pointcloud._labels import LoadAnnotations3D, PointSegClassMapping
from pet_loader.pointcloud._load import LoadPointsFromFile
from pet_loader.pointcloud._mix import LaserMix, PolarMix
from pet_loader.pointcloud._motion import GlobalRotScaleTrans, RandomFlip3D
from pet_loader.pointcloud._pack import Pack3DDetInputs
from pet_loader.pointcloud._points import LiDARPoints
from pet_loader.pointcloud._select import PointSample, PointShuffle, PointsRangeFilter
from pet_loader.pointcloud._semantickitti import SemanticKittiDataset
from pet_loader.pointcloud._structures import Det3DDataSample, PointData
from pet_loader.pointcloud._synthetic import generate_semantickitti

__all__ = [
    "Det3DDataSample",
    "GlobalRotScaleTrans",
    "LaserMix",
    "LiDARPoints",
    "LoadAnnotations3D",
    "LoadPointsFromFile",
    "Pack3DDetInputs",
    "PointData",
    "PointSample",
    "PointSegClassMapping",
    "PointShuffle",
    "PointsRangeFilter",
    "PolarMix",
    "RandomFlip3D",
    "Seg3DDataset",
    "SemanticKittiDataset",
    "convert_semantickitti",
    "generate_semantickitti",
]

_user_code.mark_public_classes(globals())
