"""CIFAR-10, as the GANs train on it."""

import os
from collections.abc import Mapping
from typing import Any

from pet_loader.datasets import CifarDataset
from pet_loader.generative._conditional import BasicConditionalDataset
from pet_loader.openmmlab._toolbox import Results


class CIFAR10(BasicConditionalDataset):
    """Gives an RGB image as `gt`, and `gt_label`.

    Args:
        data_prefix: The folder under `data_root` that holds cifar-10-batches-py.
        download: Has no effect. Missing files are an error that says where to unpack them.
    """

    def __init__(
        self,
        data_prefix: str | os.PathLike[str],
        test_mode: bool,
        metainfo: Mapping[str, Any] | None = None,
        data_root: str | os.PathLike[str] = "",
        download: bool = True,
        **arguments: Any,
    ):
        super().__init__("", metainfo, data_root, data_prefix, test_mode=test_mode, **arguments)

    def load_data_list(self) -> list[Results]:
        """Reads all images into memory."""
        fields = {"cls": {"num_classes": 10}}
        cifar = CifarDataset(self.img_prefix, None, (), fields, is_train=not self.test_mode)
        self._metainfo.setdefault("classes", cifar.classes)
        return [
            {"gt": image, "gt_label": label, "gt_channel_order": "RGB"}
            for image, label in zip(cifar.data, cifar._labels.tolist(), strict=True)
        ]
