"""The `pet-loader` command."""

import argparse
from collections.abc import Sequence

from pet_loader.cli import _convert, _demo

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="pet-loader", description="A GPU data loader for detection and pose training."
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _convert.add_command(commands)
    _demo.add_command(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (OSError, ValueError, RuntimeError) as error:
        parser.exit(1, f"pet-loader: {error}\n")
    except KeyboardInterrupt:
        return 130
    return 0
