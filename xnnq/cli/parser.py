"""The commands and their flags."""

import argparse
from collections.abc import Callable, Iterable
from typing import NoReturn

from .._support.text import printable
from .._version import __version__
from ..demo import run_demo
from ..quantization.options import ACTIVATION_OPTIONS, IO_DTYPES
from ..quantization.options import WEIGHT_DTYPES as MODEL_WEIGHT_DTYPES
from ..runtime.vectors import FORMATS
from ..settings import show_config
from ..targets import RUNTIMES
from ..tensor.dtypes import WEIGHT_DTYPES
from ..tensor.methods import METHODS
from . import checking, commands, converting, explaining, quantizing, recovering

_DATA = "sample cases: .npy, .npz or .csv files, PNG or JPEG images, or folders of them"
_MODEL = "a .tflite or .onnx file"
_CARRY_STATE = "the cases are the frames of one stream, in order"
_SIGNATURE = "which of the model's signatures; by default the first"
_REPORT = "also write a web page with the verdict, the warnings and charts of the error"
_JSON = "print the report's rows as JSON, with null for an infinite number"
# Abbreviations that were released, and that later flags would make ambiguous.
_ABBREVIATIONS = {
    "compare": {"--r": "--reference-target", "--re": "--reference-target"},
    "quantize": {"--s": "--skip", "--m": "--method", "--me": "--method", "--h": "-h", "--he": "-h"},
    "run": {"--s": "--stream", "--st": "--stream"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}; see {self.prog} --help\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="xnnq", description="Quantize neural networks, and run them as a chosen runtime would."
    )
    parser.add_argument("--version", action="version", version=f"xnnq {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="command")

    def command(
        name: str, action: Callable[..., Iterable[object] | None], summary: str
    ) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    demo = command(
        "demo", run_demo, "quantize a small network, and show its accuracy, size and speed"
    )
    demo.add_argument(
        "--save",
        dest="folder",
        metavar="FOLDER",
        help="instead, write its float model and data there, to try the other commands on",
    )
    command("info", show_config, "show the version, the CPU variant and the threads")
    inspect = command(
        "inspect", commands.inspect, "list a model, a .safetensors or .gguf file, or shards"
    )
    inspect.add_argument("path", help="the file to list")
    inspect.add_argument("--signature", help=_SIGNATURE)
    _add_target(inspect, "whose rounding rules to show")

    check = command("check", checking.check, "find out whether a runtime can run a model, and how")
    check.add_argument("model", help=_MODEL)
    check.add_argument("--signature", help=_SIGNATURE)
    _add_target(check, "the runtime")

    run = command("run", commands.run, "run a .tflite or .onnx model")
    _add_model_and_inputs(run)
    run.add_argument("-o", "--output", help="a .npz or .csv file, or a .npy file for one output")
    run.add_argument("--stream", action="store_true", help="carry state from each case to the next")
    run.add_argument("--profile", action="store_true", help="also time each layer")
    run.add_argument("--threads", type=int, help="by default all that the process may use")

    trace = command("trace", commands.trace, "run a model, and write test vectors")
    _add_model_and_inputs(trace)
    trace.add_argument("-o", "--output", help="a .npz file, a .h file, or a folder for hex files")
    trace.add_argument(
        "--format",
        choices=[*FORMATS, "compact"],
        help="by default from the output's name; compact is a C header of all the cases, with a "
        "checksum for each layer",
    )
    trace.add_argument(
        "--stream", action="store_true", default=None, help=f"for compact: {_CARRY_STATE}"
    )
    trace.add_argument("--case", type=int, help="which case of a stack or of a batch, from 0")

    explain = command(
        "explain", explaining.explain, "find the runtime, or the fault, behind what a device gave"
    )
    _add_model_and_inputs(explain, has_target=False)
    explain.add_argument(
        "--observed",
        nargs="+",
        action="extend",
        required=True,
        metavar="KEY=FILE",
        help="a dump as .npy, .npz, .bin, or decimal or hex text, under a tensor's name or index, "
        "a signature's name, or output_0 and so on; test vectors need no key",
    )
    explain.add_argument("--stream", action="store_true", help=_CARRY_STATE)

    compare = command("compare", quantizing.compare, "show the error after each layer of a model")
    compare.add_argument("reference", help="the model to measure against, usually the float one")
    compare.add_argument("candidate", nargs="?", help="by default the reference, for --target")
    compare.add_argument("--signature", help=_SIGNATURE)
    compare.add_argument("--data", nargs="+", action="extend", required=True, help=_DATA)
    _add_scaling(compare)
    _add_target(compare, "the candidate's arithmetic")
    compare.add_argument("--reference-target", help="the same for the reference")
    compare.add_argument("--carry-state", action="store_true", help=_CARRY_STATE)
    compare.add_argument("--json", action="store_true", help=_JSON)
    compare.add_argument("--report", metavar="FILE.html", help=_REPORT)

    convert = command(
        "convert", converting.convert, "convert between .onnx and .tflite, without quantizing"
    )
    convert.add_argument("source", help=_MODEL)
    convert.add_argument("destination", help="its suffix decides the format")
    convert.add_argument("--signature", help=_SIGNATURE)
    _add_destination(convert)

    quantize = command(
        "quantize",
        quantizing.quantize,
        "quantize a .tflite or .onnx model, or the weights of a checkpoint",
    )
    quantize.add_argument("source", help="the float model, or the checkpoint")
    quantize.add_argument("destination", help="where to write the result")
    quantize.add_argument("--method", choices=METHODS, default="minmax", help="by default minmax")
    quantize.add_argument("--json", action="store_true", help=_JSON)
    quantize.add_argument(
        "--skip",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="what to keep in float: a model's layers, or a checkpoint's tensors or globs of them",
    )
    model = quantize.add_argument_group("for a .tflite or .onnx model")
    model.add_argument("--data", nargs="+", action="extend", help=_DATA)
    _add_scaling(model)
    model.add_argument(
        "--activations",
        choices=_spelled(ACTIVATION_OPTIONS),
        help="by default qint8; qdint8 finds scales as the model runs, and suits transformers",
    )
    model.add_argument(
        "--weights",
        choices=list(map(str, MODEL_WEIGHT_DTYPES)),
        help="by default qcint8, or quint8 beside such activations",
    )
    model.add_argument(
        "--layers",
        metavar="FILE.json",
        help='other dtypes by a name or a glob, as in {"head/*": {"activations": "qint16"}}',
    )
    model.add_argument(
        "--io",
        choices=_spelled(IO_DTYPES),
        help="the type of the inputs and outputs; by default that of the activations",
    )
    model.add_argument("--carry-state", action="store_true", default=None, help=_CARRY_STATE)
    model.add_argument(
        "--no-tidy", action="store_true", default=None, help="fold no batch norm or activation"
    )
    model.add_argument("--signature", help=_SIGNATURE)
    model.add_argument("--report", metavar="FILE.html", help=_REPORT)
    recovering.add_flags(model)
    _add_destination(model)
    checkpoint = quantize.add_argument_group(
        "for a checkpoint",
        "A .gguf file gives one for llama.cpp, and a transformers folder gives a folder. "
        "A .safetensors output, from such a file or from shards, is for xnnq alone.",
    )
    checkpoint.add_argument(
        "--dtype",
        choices=list(map(str, WEIGHT_DTYPES)),
        help="by default qcint8; in a .gguf file that is Q8_0, and qbint4 is Q4_0",
    )
    checkpoint.add_argument("--block-size", type=int, help="for qbint4; by default 32")
    checkpoint.add_argument(
        "--hessians",
        metavar="FILE",
        help="for better codes: each layer's mean of x x^T in a .safetensors file, or llama.cpp's "
        "importance matrix",
    )
    for name, abbreviations in _ABBREVIATIONS.items():
        known = subparsers.choices[name]._option_string_actions
        known |= {short: known[flag] for short, flag in abbreviations.items()}
    return parser


def _add_model_and_inputs(parser: argparse.ArgumentParser, has_target: bool = True) -> None:
    parser.add_argument("model", help=_MODEL)
    parser.add_argument("--signature", help=_SIGNATURE)
    parser.add_argument("inputs", nargs="+", help=_DATA)
    _add_scaling(parser)
    if has_target:
        _add_target(parser, "whose arithmetic to use")


def _spelled(dtypes: Iterable[str]) -> list[str]:
    return ["float32" if dtype == "fp32" else str(dtype) for dtype in dtypes]


def _add_scaling(parser: argparse._ActionsContainer) -> None:
    for flag, summary in ("--mean", "to subtract from samples"), ("--std", "to divide them by"):
        parser.add_argument(
            flag, nargs="+", type=float, help=f"{summary}: one value, or one for each channel"
        )


def _add_destination(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--channels-last",
        action="store_true",
        default=None,
        help="make image inputs and outputs NHWC, so that a CNN needs no transpose",
    )
    otherwise = ", or the usual one of the destination's format"
    _add_target(parser, "the runtime that must run the result, which the file records", otherwise)


def _add_target(parser: argparse._ActionsContainer, summary: str, otherwise: str = "") -> None:
    parser.add_argument(
        "--target",
        help=f"{summary}: {', '.join(RUNTIMES)}, then any overrides, as in "
        "tflite_micro,conv=single; "
        f"by default the model's{otherwise}",
    )
