"""Every public name has a docstring that is complete and true, and a readable signature."""

import doctest
import inspect
import re
from typing import Any

import numpy as np
import pytest

import vqdesign
from man import reference

PUBLIC = {name: getattr(vqdesign, name) for name in vqdesign.__all__}
CALLED = [name for name, value in PUBLIC.items() if inspect.isfunction(value) or name == "KMeans"]
RETURNED = sorted(set(PUBLIC) - {*CALLED, "InputError"})


def named_in(name, heading):
    section = reference.sections(inspect.getdoc(PUBLIC[name]))[heading]
    heads = (head.partition(" : ")[0] for head, _ in reference.entries(section))
    return [each for head in heads for each in head.split(", ")]


@pytest.mark.parametrize("name", ["vqdesign", *PUBLIC])
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = inspect.getdoc(PUBLIC.get(name, vqdesign)), {"np": np, "vqdesign": vqdesign}
    examples, said = doctest.DocTestParser().get_doctest(text, names, name, None, 0), []
    assert any(example.want for example in examples.examples)
    assert not doctest.DocTestRunner(verbose=False).run(examples, out=said.append).failed, said[0]


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_and_the_result_are_described(name):
    assert sorted(named_in(name, "Parameters")) == sorted(
        inspect.signature(PUBLIC[name]).parameters
    )
    assert named_in(name, "Attributes" if name == "KMeans" else "Returns")


@pytest.mark.parametrize("name", CALLED)
def test_a_signature_is_readable(name):
    signature = str(inspect.signature(PUBLIC[name]))
    signature = signature.replace("[str, Any]", "")  # what a JSON object holds
    assert not re.search(r"\*\w|\bAny\b|numpy\.|typing\.|vqdesign\.", signature)
    aliases = vars(inspect.getmodule(PUBLIC[name]))
    assert not [word for word in re.findall(r"\w+", signature) if aliases.get(word) is Any]
    assert len(signature) < 900


@pytest.mark.parametrize("name", RETURNED)
def test_the_attributes_that_a_class_lists_exist(name):
    kind = PUBLIC[name]
    assert set(named_in(name, "Attributes")) <= {*dir(kind), *kind.__dataclass_fields__}


def test_the_package_docstring_names_every_function():
    assert set(CALLED) <= set(re.findall(r"\w+", vqdesign.__doc__))


def test_the_reference_page_is_current():
    assert reference.PATH.read_text(encoding="utf-8") == reference.page(), "run `make man`"
