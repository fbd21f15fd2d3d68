"""The `pet-loader` command."""

from collections.abc import Sequence

from pet_loader.cli import _check, _convert, _demo, _doctor, _preview
from pet_loader.cli._arguments import Parser, add_traceback
from pet_loader.cli._terminal import described, plain_messages
from pet_loader.errors import printable

__all__ = ["main"]

_EXAMPLES = """\
examples:
  pet-loader doctor
  pet-loader demo --data-root data
  pet-loader check mask_rcnn DATA.ROOT data
  pet-loader preview mask_rcnn -o sheet.png DATA.ROOT data
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    parser = Parser(
        prog="pet-loader", description="A GPU data loader for vision training.", epilog=_EXAMPLES
    )
    add_traceback(parser, default=False)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for command in _doctor, _demo, _check, _preview, _convert:
        command.add_command(commands)
    arguments = parser.parse_with_overrides(argv)
    try:
        with plain_messages():
            return arguments.run(arguments) or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if arguments.traceback:
            raise
        parser.exit(1, f"pet-loader: {printable(described(error))}\n")
