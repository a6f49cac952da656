"""The command line."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence

from ._version import __version__
from .analysis.checkpoints import WEIGHT_DTYPES, describe_checkpoint, quantize_checkpoint
from .demo import run_demo
from .errors import XnnqError
from .settings import show_config
from .tensor.methods import METHODS


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        for part in options.pop("action")(**options) or ():
            print(part)
    except (XnnqError, OSError) as error:
        print(f"xnnq: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xnnq", description="Quantize neural networks, and run them as a chosen runtime would."
    )
    parser.add_argument("--version", action="version", version=f"xnnq {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(
        name: str, action: Callable[..., Iterable[object] | None], summary: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    command("demo", run_demo, "quantize a small network, and show its accuracy, size and speed")
    command("info", show_config, "show the version, the CPU variant and the threads")
    command("inspect", describe_checkpoint, "list a .safetensors file").add_argument("path")
    quantize = command("quantize", quantize_checkpoint, "quantize a .safetensors file's matrices")
    quantize.add_argument("source")
    quantize.add_argument("destination")
    quantize.add_argument(
        "--dtype", choices=list(map(str, WEIGHT_DTYPES)), default="qcint8", help="by default qcint8"
    )
    quantize.add_argument("--method", choices=METHODS, default="minmax", help="by default minmax")
    quantize.add_argument("--block-size", type=int, help="for qbint4; by default 32")
    return parser
