"""A pretrained classifier, fed by the loader and by torchvision."""

import pytest
import torch
from loading import load_all
from paths import ROOT
from pet_reference import COCO, MARKS
from PIL import Image

from pet_loader import build_transforms, load_config
from pet_loader.datasets import ImageFolderDataset

pytestmark = MARKS


@pytest.fixture(scope="module")
def classified():
    """Returns the model, the dataset, and each image's top class through torchvision's pipeline."""
    timm, vision = pytest.importorskip("timm"), pytest.importorskip("torchvision.transforms")
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except OSError as error:
        pytest.xfail(f"the model cannot be downloaded: {error}")
    cfg = load_config(ROOT / "configs/imagenet.yaml")
    dataset = ImageFolderDataset(
        COCO.parent / "imagefolder/train", transforms=build_transforms(cfg, False)
    )
    normalize = vision.Normalize(cfg.DATA.PIXEL_MEAN, cfg.DATA.PIXEL_STD)
    theirs = vision.Compose(
        [vision.Resize(256), vision.CenterCrop(224), vision.ToTensor(), normalize]
    )
    expected = torch.stack([theirs(Image.open(path).convert("RGB")) for path, _ in dataset.samples])
    with torch.no_grad():
        return model, dataset, model(expected).argmax(1)


def test_a_pretrained_classifier_agrees_with_torchvisions_pipeline(backend, classified):
    model, dataset, expected = classified
    with torch.no_grad():
        found = model(load_all(dataset, backend)[0][0].tensors).argmax(1)
    agreeing = int((found == expected).sum())
    print("agreeing:", agreeing)
    assert len(dataset) == 30 and len(expected.unique()) > 5 and agreeing >= 29
