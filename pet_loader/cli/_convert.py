"""`pet-loader convert`: writes COCO JSON for VOC and Cityscapes, and SemanticKITTI's infos."""

import argparse
import warnings
from pathlib import Path

from pet_loader._base import dropped
from pet_loader.cli._arguments import Commands, add_parser
from pet_loader.cli._terminal import counted
from pet_loader.datasets._convert.cityscapes import find_cityscapes
from pet_loader.datasets._convert.source import Source
from pet_loader.datasets._convert.voc import find_voc
from pet_loader.datasets._convert.write import write_coco
from pet_loader.errors import DataWarning, printable
from pet_loader.pointcloud import convert_semantickitti

_VOC_EXAMPLES = """\
  pet-loader convert voc data/VOCdevkit/VOC2007 trainval data/voc_trainval.json
  pet-loader convert voc data/VOCdevkit/VOC2007 test data/voc_test.json --drop-difficult
  pet-loader convert voc data/helmets all data/helmets.json --classes data/helmets/names.txt
"""
_CITYSCAPES_EXAMPLES = """\
  pet-loader convert cityscapes data/cityscapes train data/cityscapes_train.json
"""
_SEMANTICKITTI_EXAMPLES = """\
  pet-loader convert semantickitti data/semantickitti
"""


def add_command(commands: Commands) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "write the annotation files for Pascal VOC, Cityscapes or SemanticKITTI"
    examples = _VOC_EXAMPLES + _CITYSCAPES_EXAMPLES + _SEMANTICKITTI_EXAMPLES
    parser = add_parser(commands, "convert", summary, examples, overrides=False)
    formats = parser.add_subparsers(title="formats", required=True, metavar="FORMAT", dest="format")

    voc = add_parser(formats, "voc", "convert Pascal VOC boxes", _VOC_EXAMPLES, overrides=False)
    _add_arguments(
        voc,
        "Annotations, the XML files, or a folder for each split",
        "a list in ImageSets/Main such as trainval, a folder, or all",
    )
    voc.add_argument(
        "--classes", metavar="FILE", help="the class names in order, one to a line; or voc"
    )
    voc.add_argument(
        "--drop-difficult", action="store_true", help="leave out objects that are marked difficult"
    )
    voc.set_defaults(run=_run_voc)

    summary = "convert Cityscapes instance masks"
    cityscapes = add_parser(formats, "cityscapes", summary, _CITYSCAPES_EXAMPLES, overrides=False)
    _add_arguments(cityscapes, "gtFine and leftImg8bit", "a folder in gtFine, such as train")
    cityscapes.set_defaults(run=_run_cityscapes)

    summary = "write SemanticKITTI's infos files"
    kitti = add_parser(formats, "semantickitti", summary, _SEMANTICKITTI_EXAMPLES, overrides=False)
    kitti.add_argument("root", type=Path, metavar="ROOT", help="the folder that holds sequences")
    kitti.add_argument(
        "out_dir", type=Path, nargs="?", metavar="OUT_DIR", help="where to write; by default ROOT"
    )
    kitti.set_defaults(run=_run_semantickitti)


def _add_arguments(parser: argparse.ArgumentParser, folders: str, split: str) -> None:
    parser.add_argument("root", type=Path, metavar="ROOT", help=f"the folder that holds {folders}")
    parser.add_argument("split", metavar="SPLIT", help=split)
    parser.add_argument("out_file", type=Path, metavar="OUT_FILE", help="the JSON file to write")


def _run_voc(arguments: argparse.Namespace) -> None:
    keep_difficult = not arguments.drop_difficult
    source = find_voc(
        arguments.root, arguments.split, keep_difficult=keep_difficult, classes=arguments.classes
    )
    _convert(source, arguments)


def _run_cityscapes(arguments: argparse.Namespace) -> None:
    _convert(find_cityscapes(arguments.root, arguments.split), arguments)


def _run_semantickitti(arguments: argparse.Namespace) -> None:
    for path, count in convert_semantickitti(arguments.root, arguments.out_dir).items():
        print(f"Wrote {counted(count, 'scan')} to {printable(path)}")


def _convert(source: Source, arguments: argparse.Namespace) -> None:
    written = write_coco(source, arguments.out_file, progress=True)
    if not source.image_directory.is_dir():
        message = f"'{source.image_directory}' not found. Loading needs the images there."
        warning = DataWarning(message, kind="not-found", path=str(source.image_directory))
        warnings.warn(warning, stacklevel=2)
    name = f"{arguments.format}_{arguments.split}"
    print(f"Wrote {counted(written.images, 'image')} and {counted(written.objects, 'object')}.")
    print(f"Categories, from 1: {printable(', '.join(source.categories))}")
    if written.difficult:
        print(
            f"Marked difficult: {counted(written.difficult, 'object')}, loaded and scored like the "
            "others. --drop-difficult leaves them out."
        )
    if left_out := dropped.summary(written.dropped):
        print(left_out)
    print("To register them:")
    print(
        f"pet_loader.register_dataset({name!r}, image_directory={str(source.image_directory)!r}, "
        f"annotation_file={str(arguments.out_file)!r}, "
        f"annotation_types={list(source.annotation_types)})"
    )
