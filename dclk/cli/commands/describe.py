"""`dclkc describe`."""

from dclk.cli.output import AddParser


def register(add_parser: AddParser) -> None:
    """Adds the command's parser."""
