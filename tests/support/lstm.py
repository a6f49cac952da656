"""An LSTM and its inputs as a flat dict of arrays.

For each gate G of i, f, c, o: w_G, r_G, p_G (peephole) and ln_G, each with a ..._scale, and b_G.
x is [steps, batch, input]; h0 and c0 are the initial state. What is absent has no key.
"""

import numpy as np

import xnnq

GATES = {"i": "input", "f": "forget", "c": "cell", "o": "output"}


def random_layer(
    seed,
    sizes=(3, 2, 5, 11, 7),
    *,
    cifg=False,
    peephole=False,
    projection=False,
    norm=False,
    clips=False,
):
    rng = np.random.default_rng(seed)
    steps, batch, inputs, units, outputs = sizes
    outputs = outputs if projection else units
    layer = {}

    def add(name, dtype, shape, reach):
        largest = np.iinfo(dtype).max
        layer[name] = rng.integers(-largest, largest, shape, dtype, endpoint=True)
        layer[f"{name}_scale"] = np.float32(reach * rng.uniform(0.5, 1) / largest)

    add("x", np.int8, (steps, batch, inputs), 2)
    add("h0", np.int8, (batch, outputs), 1)
    add("c0", np.int16, (batch, units), 1)
    layer["c0_scale"] = np.float32(2.0 ** rng.integers(-15, -8))
    for g in "fco" if cifg else "ifco":
        add(f"w_{g}", np.int8, (units, inputs), 3 / inputs**0.5)
        add(f"r_{g}", np.int8, (units, outputs), 3 / outputs**0.5)
        layer[f"b_{g}"] = rng.integers(-9000, 9000, units, np.int32) * (1000 if norm else 1)
        if peephole and g != "c":
            add(f"p_{g}", np.int16, units, 0.3)
        if norm:
            add(f"ln_{g}", np.int16, units, 2 if seed % 2 else 20)
    if projection:
        add("w_proj", np.int8, (outputs, units), 2 / units**0.5)
        layer["b_proj"] = rng.integers(-3000, 3000, outputs, np.int32)
    layer["gate_scale"] = np.float32(rng.uniform(3e-4, 2e-3, 4) if norm else [2**-12] * 4)
    layer["hidden_scale"] = np.float32(0.007) if projection else layer["h0_scale"]
    layer["x_zero_point"], layer["h0_zero_point"], own = rng.integers(-30, 30, 3)
    layer["hidden_zero_point"] = own if projection else layer["h0_zero_point"]
    layer["cell_clip"], layer["proj_clip"] = np.float32([0.6, 0.3] if clips else [0, 0])
    return layer


def tensor_of(layer, name):
    if name not in layer:
        return None
    return xnnq.QTensor(layer[name], layer[f"{name}_scale"], layer.get(f"{name}_zero_point"))


def gate_of(layer, g):
    return xnnq.LSTMGate(
        tensor_of(layer, f"w_{g}"),
        tensor_of(layer, f"r_{g}"),
        layer[f"b_{g}"],
        scale=layer["gate_scale"]["ifco".index(g)],
        peephole=tensor_of(layer, f"p_{g}"),
        layer_norm=tensor_of(layer, f"ln_{g}"),
    )


def weights_of(layer):
    return xnnq.LSTMWeights(
        **{name: gate_of(layer, g) for g, name in GATES.items() if f"w_{g}" in layer},
        hidden_scale=layer["hidden_scale"],
        hidden_zero_point=layer["hidden_zero_point"],
        projection=tensor_of(layer, "w_proj"),
        projection_bias=layer.get("b_proj"),
        cell_clip=layer["cell_clip"],
        projection_clip=layer["proj_clip"],
    )


def run_layer(layer, target=None):
    tensors = (tensor_of(layer, name) for name in ("x", "h0", "c0"))
    return xnnq.lstm(*tensors, weights_of(layer), time_major=True, target=target)
