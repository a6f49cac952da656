"""Quantizes the corpus's float models beside ai-edge-quantizer, from a file to a file.

That package pins an older LiteRT, so give it an environment of its own:
pip install . ai-edge-quantizer && python -m benchmarks.quantizing
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_quantizer import quantizer, recipe

import xnnq
from tests.support.corpus import CORPUS

NAMES = ("resnet8", "vww_mobilenet", "anomaly_autoencoder", "mnist_lstm")
ROUNDS = 5
Quantize = Callable[[Path, np.ndarray, Path], None]


def with_xnnq(source: Path, cases: np.ndarray, result: Path) -> None:
    graph = xnnq.load(source)
    xnnq.save(xnnq.quantize_graph(graph, xnnq.calibrate(graph, cases, progress=False)), result)


def with_peer(source: Path, cases: np.ndarray, result: Path) -> None:
    job = quantizer.Quantizer(str(source), recipe.static_wi8_ai8())
    calibration = job.calibrate({"main": [{"x": case} for case in cases]}, num_threads=1)
    result.write_bytes(job.quantize(calibration).quantized_model)


def with_signature(content: bytes) -> bytes:
    """The peer needs one, and older files have none."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    ends = [schema.TensorMapT("x", graph.inputs[0])], [schema.TensorMapT("y", graph.outputs[0])]
    model.signatureDefs = [schema.SignatureDefT(*ends, "main")]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return builder.Output()


def real_outputs(path: Path, cases: np.ndarray) -> np.ndarray:
    """LiteRT's reference kernels judge every file."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    if scale:
        cases = np.clip(np.rint(cases / scale) + zero_point, -128, 127).astype(np.int8)
    outputs = []
    for case in cases:
        interpreter.reset_all_variables()
        interpreter.set_tensor(source["index"], case)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result["index"]).astype(np.float64))
    scale, zero_point = result["quantization"]
    return (np.array(outputs) - zero_point) * (scale or 1)


def accuracy(path: Path, cases: np.ndarray, expected: np.ndarray) -> str:
    try:
        actual = real_outputs(path, cases)
    except RuntimeError as error:
        return f"LiteRT refuses the file ({error})"
    sqnr = 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
    agreement = np.mean(actual.argmax(-1) == expected.argmax(-1))
    return f"{sqnr:5.1f} dB, top-1 agreement {agreement:6.1%}, {path.stat().st_size:7} bytes"


def compare_on(name: str, tools: dict[str, Quantize], scratch: Path) -> None:
    folder = CORPUS / "models" / name
    recorded = np.load(folder / "cases.npz")
    cases, expected = recorded["float_input_0"], recorded["float_output_0"]
    print(f"{name}: calibrated on {len(cases[::5])} of {len(cases)} cases")
    print(f"  {'published':18}{accuracy(folder / 'model.tflite', cases, expected)}")
    source = scratch / "float.tflite"
    source.write_bytes(with_signature((folder / "float.tflite").read_bytes()))
    runs = {
        label: partial(tool, source, cases[::5], scratch / label) for label, tool in tools.items()
    }
    turns = [[timeit(run, number=1) for run in runs.values()] for _ in range(ROUNDS)]
    for label, times in zip(runs, zip(*turns, strict=True), strict=True):
        print(f"  {label:18}{accuracy(scratch / label, cases, expected)}, {median(times):.3f} s")


def main() -> None:
    xnnq.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        for name in NAMES:
            compare_on(name, {"xnnq": with_xnnq, "ai-edge-quantizer": with_peer}, Path(scratch))


if __name__ == "__main__":
    main()
