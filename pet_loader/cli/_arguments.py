"""The arguments that several commands take."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from pet_loader.cli._configs import shipped_names
from pet_loader.errors import printable

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


class Parser(argparse.ArgumentParser):
    """A parser that keeps the lines of its examples, and takes overrides anywhere."""

    def __init__(self, **options: Any):
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, **options})

    def parse_with_overrides(self, argv: Sequence[str] | None) -> argparse.Namespace:
        """Returns the arguments. argparse alone takes no positional word after an option."""
        arguments, rest = self.parse_known_args(argv)
        takes_rest = hasattr(arguments, "overrides")
        if unknown := [word for word in rest if word.startswith("--") or not takes_rest]:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        if takes_rest:
            arguments.overrides = [*arguments.overrides, *rest]
        return arguments

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def add_traceback(parser: argparse.ArgumentParser, default: Any = argparse.SUPPRESS) -> None:
    """Adds `--traceback`. Without a default, a command keeps what was given before its name."""
    parser.add_argument(
        "--traceback", action="store_true", default=default, help="show where an error was raised"
    )


def add_parser(
    commands: Commands,
    name: str,
    summary: str,
    examples: str,
    *,
    config: bool = False,
    overrides: bool = True,
) -> argparse.ArgumentParser:
    """Adds a command that takes `overrides`, and with `config` a config before them."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(
        name, help=summary, description=description, epilog=f"examples:\n{examples}"
    )
    add_traceback(parser)
    if config:
        names = ", ".join(shipped_names())
        parser.add_argument("config", metavar="CONFIG", help=f"a YAML file, or one of: {names}")
    if overrides:
        parser.add_argument(
            "overrides", nargs="*", default=[], metavar="KEY VALUE", help="config keys to set"
        )
    return parser


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """Returns an argument type."""

    def convert(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"takes a number from {least} to {most}, got {text!r}")
        return int(text)

    return convert
