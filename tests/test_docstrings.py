"""Every public name has a numpydoc docstring, and its examples run as they are written."""

import dataclasses
import doctest
import inspect
import re
import typing

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import flipbound
from flipbound.published import resilient

# A summary may share the line of the quotes, and needs neither a longer text nor a See Also.
HOUSE_STYLE = {"GL01", "ES01", "SA01"}
NO_EXAMPLE, NO_PARAMETERS, NO_RETURNS, NOT_IMPERATIVE = "EX01", "PR01", "RT01", "SS05"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("flipbound")


def members(cls):
    """Its public methods and properties, each with the class that documents it."""
    for owner in filter(is_ours, cls.__mro__):
        for name, member in vars(owner).items():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            documented_above = not function.__doc__ and any(hasattr(base, name) for base in owner.__bases__)
            if inspect.isfunction(function) and is_ours(function) and name[0] != "_" and not documented_above:
                yield f"{owner.__module__}.{owner.__qualname__}.{name}", function, isinstance(member, property)


def returned_records(function):
    """The dataclasses of ours in its return type. Postponed annotations are looked up in its module."""
    annotation = function.__annotations__.get("return")
    if isinstance(annotation, str):
        types = [function.__globals__.get(name) for name in re.findall(r"\w+", annotation)]
    else:
        types = [annotation, *typing.get_args(annotation)]
    return [cls for cls in types if dataclasses.is_dataclass(cls) and is_ours(cls)]


def public_names():
    """By full name: what the modules export, the records that any of it returns, and the members of those classes."""
    waiting = [getattr(module, name) for module in (flipbound, resilient) for name in module.__all__]
    found = {}
    while waiting:
        thing = waiting.pop()
        name = f"{thing.__module__}.{thing.__qualname__}"
        if name in found:
            continue
        if inspect.isclass(thing):
            found[name] = thing, "class"
            for member_name, function, is_property in members(thing):
                found[member_name] = function, "property" if is_property else "method"
                waiting += returned_records(function)
        else:
            found[name] = thing, "function"
            waiting += returned_records(thing)
    return dict(sorted(found.items()))


PUBLIC = public_names()
WITH_EXAMPLES = [name for name, (thing, _) in PUBLIC.items() if ">>>" in (thing.__doc__ or "")]


def is_made_by_users(cls):
    """Results are only ever received, so they document their attributes and not their constructors."""
    return bool(NumpyDocString(inspect.getdoc(cls))["Parameters"]) or hasattr(cls, "get_params")


def test_the_walk_reaches_what_functions_and_methods_return():
    reached = {thing.__qualname__ for thing, _ in PUBLIC.values()}
    assert {"Model.save", "Stress", "Sanitized.labels", "Transfer", "Verification", "Ranking", "Guarantee.V"} <= reached


@pytest.mark.parametrize("name", PUBLIC)
def test_numpydoc_accepts_it(name):
    thing, kind = PUBLIC[name]
    excused = {
        "function": set(),
        "class": {NOT_IMPERATIVE},
        "method": {NO_EXAMPLE},  # its class has one
        "property": {NO_EXAMPLE, NO_RETURNS, NOT_IMPERATIVE},
    }[kind]
    if kind == "class" and not is_made_by_users(thing):
        excused.add(NO_PARAMETERS)
    assert [error for error in validate(name)["errors"] if error[0] not in HOUSE_STYLE | excused] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_defaults_and_attributes_are_given(name):
    thing, kind = PUBLIC[name]
    sections = NumpyDocString(inspect.getdoc(thing))
    if kind == "class" and not is_made_by_users(thing):
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        listed = {name for entry in sections["Attributes"] for name in entry.name.split(", ")}
        assert {field.name for field in fields if field.name[0] != "_"} <= listed
        return
    types = {name: entry.type for entry in sections["Parameters"] for name in entry.name.split(", ")}
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.default is None:
            assert re.search("optional|default=None", types[parameter.name]), parameter.name
        elif isinstance(parameter.default, str | int | float):
            assert f"default={parameter.default!r}".replace("'", '"') in types[parameter.name]
        elif parameter.default is not parameter.empty:
            assert "default=" in types[parameter.name], parameter.name


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLIPBOUND_CACHE", str(tmp_path))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name][0]), {}, name, None, 0)
    output = []
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example, out=output.append)
    assert not output, "".join(output)
