"""Scores a pretrained DETR on COCO through each back end, and through plain Pillow.

    pip install transformers timm
    python scripts/evaluate_detr.py --data-root data

It fails if a back end's box AP is more than 0.5 from Pillow's.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from coco_scores import coco_scores
from PIL import Image
from tqdm import tqdm
from transformers import DetrForObjectDetection

from pet_loader import build_dataset, make_test_data_loader, to_coco_results

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SHORT_SIDE, LONG_SIDE = 800, 1333
MOST_AP_APART = 0.5

Results = Iterator[list[dict[str, Any]]]


def config(data_root: Path, name: str, backend: str) -> dict[str, Any]:
    """Returns DETR's test settings: one image at a time, without padding."""
    return {
        "MODEL": {"HAS_BOX": True},
        "DATA": {"ROOT": data_root, "BACKEND": backend, "PIXEL_MEAN": MEAN, "PIXEL_STD": STD},
        "TEST": {
            "DATASETS": [name],
            "SIZE_DIVISIBILITY": 0,
            "RESIZE": {"SCALE": SHORT_SIDE, "MAX_SIZE": LONG_SIDE},
        },
    }


@torch.inference_mode()
def detect(model: Any, pixels: torch.Tensor, category_ids: list[int]) -> tuple[torch.Tensor, ...]:
    """Returns one image's xyxy boxes in 0..1, scores, and positions in `category_ids`."""
    output = model(pixel_values=pixels.to(model.device))
    scores, labels = output.logits[0].softmax(-1)[:, category_ids].max(-1)
    centres, sides = output.pred_boxes[0].chunk(2, dim=1)
    return torch.cat([centres - sides / 2, centres + sides / 2], 1).cpu(), scores, labels


def through_pillow(model: Any, dataset: Any) -> Results:
    """Yields each image's results, with no code of the loader's between file and result."""
    category_ids = sorted(dataset.coco.cats)
    for image_id, record in sorted(dataset.coco.imgs.items()):
        with Image.open(Path(dataset.root, record["file_name"])) as file:
            image = file.convert("RGB")
        short, long = sorted(image.size)
        side = min(SHORT_SIDE, round(LONG_SIDE * short / long))
        width, height = (int(length * side / short + 0.5) for length in image.size)
        resized = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        pixels = torch.from_numpy((resized / 255 - MEAN) / STD).float().permute(2, 0, 1)
        boxes, scores, labels = detect(model, pixels[None].contiguous(), category_ids)
        boxes = boxes * torch.tensor(image.size * 2)
        boxes[:, 2:] -= boxes[:, :2]
        yield [
            {"image_id": image_id, "category_id": category_ids[label], "bbox": box, "score": score}
            for box, score, label in zip(boxes.tolist(), scores.tolist(), labels, strict=True)
        ]


def through_loader(model: Any, loader: Any) -> Results:
    """Yields each image's results."""
    category_ids = list(loader.dataset.contiguous_id_to_category_id.values())
    for batch in loader:
        ((height, width),) = batch[0].image_sizes
        boxes, scores, labels = detect(model, batch[0].tensors, category_ids)
        boxes = boxes * torch.tensor([width, height] * 2)
        prediction = {"boxes": boxes, "scores": scores, "labels": labels}
        yield from to_coco_results(loader.dataset, batch, [prediction])


def score(name: str, dataset: Any, results: Results) -> float:
    """Prints AP, AP50 and AP75, and returns the first."""
    shown = tqdm(results, name, len(dataset), leave=False, disable=None)
    ap, ap50, ap75 = coco_scores(dataset, shown, "bbox")
    print(f"{name:9} AP {ap:.2f}  AP50 {ap50:.2f}  AP75 {ap75:.2f}", flush=True)
    return ap


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data-root", type=Path, default="data", help="the folder that holds coco")
    parser.add_argument("--dataset", default="coco_2017_val", help="a name in the catalog")
    parser.add_argument("--model", default="facebook/detr-resnet-50", help="a hub name or a folder")
    arguments = parser.parse_args()

    dataset = build_dataset(config(arguments.data_root, arguments.dataset, "auto"), is_train=False)
    model: Any = DetrForObjectDetection.from_pretrained(arguments.model)
    model.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    print(f"{arguments.model} on {len(dataset)} images, run on {model.device}")
    reference, apart = score("Pillow", dataset, through_pillow(model, dataset)), []
    for backend in "opencv", "native", "dali-cpu", "dali-gpu":
        cfg = config(arguments.data_root, arguments.dataset, backend)
        try:
            loader = make_test_data_loader(cfg, dataset)
        except RuntimeError as error:
            print(f"{backend:9} not run. {error}")
            continue
        with loader:
            apart.append(abs(score(backend, dataset, through_loader(model, loader)) - reference))
    if max(apart) > MOST_AP_APART:
        sys.exit(f"A back end is {max(apart):.2f} AP from Pillow; the limit is {MOST_AP_APART}.")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(str(error))
