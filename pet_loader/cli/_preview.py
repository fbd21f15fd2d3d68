"""`pet-loader preview`: draws the first samples of a loader, with their targets."""

import argparse
from itertools import islice
from pathlib import Path

from pet_loader._io.replace import replacing
from pet_loader.cli._arguments import Commands, add_parser, whole_number
from pet_loader.cli._configs import find_config
from pet_loader.cli._systems import open_config
from pet_loader.cli._terminal import counted
from pet_loader.cli._tile import contact_sheet
from pet_loader.engine._options import BACKENDS
from pet_loader.errors import printable

_EXAMPLES = """\
  pet-loader preview mask_rcnn -o sheet.png DATA.ROOT data
  pet-loader preview my.yaml --test --count 8 --backend dali-gpu
  pet-loader preview cyclegan train_dataloader.dataset.data_root data/apple2orange
"""
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def add_command(commands: Commands) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "draw the first batches of a config, with their targets, as one picture"
    parser = add_parser(commands, "preview", summary, _EXAMPLES, config=True)
    add = parser.add_argument
    add("-o", "--output", type=Path, default="preview.png", help="the file (default: preview.png)")
    add("--backend", choices=BACKENDS, help="the back end (default: the config's, else auto)")
    add("--test", action="store_true", help="show the test loader, not the training one")
    add("--count", type=whole_number(1, 512), default=16, help="samples to show (default: 16)")
    add("--height", type=whole_number(32, 2048), default=256, help="of each (default: 256)")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    output = arguments.output.expanduser()
    if output.suffix.lower() not in _FORMATS:
        raise ValueError(f"The output '{output}' must end in one of {', '.join(_FORMATS)}.")
    if not output.parent.is_dir():
        raise NotADirectoryError(f"The output's folder '{output.parent}' does not exist.")
    path = find_config(arguments.config)
    system = open_config(path, arguments.overrides)
    with system.loader(training=not arguments.test, backend=arguments.backend) as loader:
        drawn = (tile for batch in loader for tile in system.tiles(loader, batch, arguments.height))
        tiles = list(islice(drawn, arguments.count))
    if not tiles:
        raise ValueError(f"The loader of '{path}' has no batch to show.")
    title = f"{path.name}: {'test' if arguments.test else 'training'} samples from {loader.backend}"
    with replacing(output) as file:
        contact_sheet(tiles, title, arguments.height).save(file, _FORMATS[output.suffix.lower()])
    print(f"Wrote {counted(len(tiles), 'sample')} from {loader.backend} to {printable(output)}.")
