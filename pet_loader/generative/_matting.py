"""The list of a matting dataset's files."""

from typing import Any, ClassVar

from pet_loader.openmmlab import BaseDataset
from pet_loader.openmmlab._toolbox import Results, file_content, joined


class AdobeComp1kDataset(BaseDataset):
    """Entries of paths under `data_root`, such as `merged_path`, `trimap_path` and `alpha_path`.

    The annotation file holds a list of them, or what `BaseDataset` reads.
    """

    METAINFO: ClassVar[dict[str, Any]] = {"dataset_type": "matting_dataset", "task_name": "matting"}

    def parse_data_info(self, raw_data_info: Results) -> Results | list[Results]:
        """Returns an entry with `data_root` in front of each value."""
        return {key: joined(self.data_root, raw_data_info, key) for key in raw_data_info}

    def _annotations(self) -> tuple[dict[str, Any], list[Any]]:
        content = file_content(self.ann_file)
        return ({}, content) if isinstance(content, list) else super()._annotations()
