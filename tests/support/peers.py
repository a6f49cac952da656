"""The live runtimes, each as a function from a model's inputs to its first output."""

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

RESOLVERS = {
    "tflite": OpResolverType.BUILTIN_REF,
    "tflite_optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}


def interpreter_for(target, model, threads=1):
    interpreter = Interpreter(
        model_content=model, num_threads=threads, experimental_op_resolver_type=RESOLVERS[target]
    )
    interpreter.allocate_tensors()
    return interpreter


def litert(target, model, threads=1):
    interpreter = interpreter_for(target, model, threads)
    input_indices = [details["index"] for details in interpreter.get_input_details()]
    output_index = interpreter.get_output_details()[0]["index"]

    def run(*inputs):
        for index, tensor in zip(input_indices, inputs, strict=True):
            interpreter.set_tensor(index, tensor)
        interpreter.invoke()
        return interpreter.get_tensor(output_index)

    return run


def tflite_micro(model):
    from tflite_micro.python.tflite_micro import runtime  # has wheels for fewer platforms

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 24)

    def run(*inputs):
        for index, tensor in enumerate(inputs):
            interpreter.set_input(tensor, index)
        interpreter.invoke()
        return interpreter.get_output(0).copy()

    return run


def all_outputs(target, model, inputs):
    if target == "tflite_micro":
        from tflite_micro.python.tflite_micro import runtime

        count = len(schema.ModelT.InitFromPackedBuf(model).subgraphs[0].outputs)
        micro = runtime.Interpreter.from_bytes(model, arena_size=1 << 25)
        for index, tensor in enumerate(inputs):
            micro.set_input(tensor, index)
        micro.invoke()
        return [micro.get_output(index).copy() for index in range(count)]
    interpreter = interpreter_for(target, model)
    for details, tensor in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], tensor)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def peer(target, model):
    return tflite_micro(model) if target == "tflite_micro" else litert(target, model)
