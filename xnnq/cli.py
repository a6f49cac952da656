"""The command line."""

import argparse
import sys
from collections.abc import Sequence

from ._version import __version__
from .demo import run_demo
from .errors import XnnqError
from .settings import show_config


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="xnnq", description="Quantize neural networks, and run them as a chosen runtime would."
    )
    parser.add_argument("--version", action="version", version=f"xnnq {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, action, summary in (
        ("demo", run_demo, "quantize a small network, and show its accuracy, size and speed"),
        ("info", show_config, "show the version, the CPU variant and the threads"),
    ):
        commands.add_parser(name, help=summary, description=summary).set_defaults(action=action)
    try:
        parser.parse_args(arguments).action()
    except XnnqError as error:
        print(f"xnnq: {error}", file=sys.stderr)
        return 1
    return 0
