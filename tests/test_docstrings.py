import doctest
import inspect

import numpy as np
import pytest

import xnnq

from .support.surface import public_functions, public_objects

DOCSTRINGS = {
    name: member.__doc__
    for name, member in public_objects().items()
    if ">>>" in (member.__doc__ or "")
}


def test_every_public_function_has_an_example_that_calls_it():
    def is_shown(name, function):
        examples = doctest.DocTestParser().get_examples(function.__doc__ or "")
        return any(f".{name.rpartition('.')[2]}(" in example.source for example in examples)

    functions = public_functions()
    assert {"xnnq.add", "xnnq.fixedpoint.tanh", "xnnq.Runtime.run"} <= set(functions)
    assert [name for name, function in functions.items() if not is_shown(name, function)] == []


def test_every_public_class_has_a_docstring():
    classes = {name: kind for name, kind in public_objects().items() if inspect.isclass(kind)}
    assert [name for name, kind in classes.items() if not kind.__doc__] == []


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_the_example_is_true(name, tmp_path, monkeypatch):
    if name.endswith(".plot"):
        pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    names = {"xnnq": xnnq, "np": np}
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], names, name, None, 0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert results.attempted
    assert not results.failed, "".join(report)
