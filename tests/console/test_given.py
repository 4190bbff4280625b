"""The functions that make operators note their options, and are otherwise as they were written."""

import inspect
import pickle
import pydoc

import pytest

import sp


@pytest.mark.parametrize("module", [sp, sp.read, sp.write, sp.window, sp.join, sp.table])
def test_they_keep_their_help_and_can_be_pickled(module):
    members = (getattr(module, name) for name in dir(module))
    wrapped = [each for each in members if hasattr(each, "__wrapped__")]
    assert wrapped
    for function in wrapped:
        assert inspect.signature(function) == inspect.signature(function.__wrapped__)
        assert pydoc.getdoc(function) == pydoc.getdoc(function.__wrapped__)
        assert pickle.loads(pickle.dumps(function)) is function
