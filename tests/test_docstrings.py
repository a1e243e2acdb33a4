"""Everything public has a full docstring in numpydoc's form, and choices are typed as Literal."""

import dataclasses
import inspect
import re
import sys
import typing
from functools import cached_property

import pytest
from support.surface import BUILT_BY_USERS, is_ours, members, python_names

import deteval


def public_objects():
    """Each public function, class and method, by its name."""
    classes, found = set(), {}
    for line in python_names(deteval, classes):
        value = deteval
        for part in line.partition("(")[0].split(".")[1:]:
            value = getattr(value, part)
        if inspect.isfunction(value) or is_ours(value):
            found[line.partition("(")[0]] = value
    for kind in filter(is_ours, classes):
        if kind not in found.values():
            found[kind.__name__] = kind
        for member in members(kind):
            value = getattr(kind, member.partition("(")[0], None)
            if inspect.isroutine(value) and not isinstance(value, cached_property):
                found[f"{kind.__name__}.{value.__name__}"] = value
    return found


PUBLIC = public_objects()
CLASSES = sorted(name for name, value in PUBLIC.items() if inspect.isclass(value))
CALLED = sorted(
    name for name in PUBLIC if name not in CLASSES or PUBLIC[name].__name__ in BUILT_BY_USERS
)


def sections(value):
    """The summary under "", and for each section its entries as (heading, description)."""
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "", flags=re.M)
    entries = (re.findall(r"^(\S.*)((?:\n+ +.*)*)", body, re.M) for body in rest[1::2])
    return {"": summary.strip(), **dict(zip(rest[::2], entries, strict=True))}


def described(entries):
    """The type of each name that has both a type and a description."""
    return {
        name: heading.partition(" : ")[2]
        for heading, description in entries
        for name in heading.partition(" : ")[0].split(", ")
        if description.strip() and (" : " in heading or name.startswith("*"))
    }


def parameters(value):
    """Each parameter's annotation. Keywords that are passed on may be described together."""
    found = {}
    for name, parameter in inspect.signature(value).parameters.items():
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
        if name != "self":
            found[stars.get(parameter.kind, "") + name] = parameter.annotation
    return found


def literal_values(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return {value for inner in typing.get_args(annotation) for value in literal_values(inner)}


def evaluated(annotation, owner):
    names = vars(sys.modules[owner.__module__])
    return eval(annotation, names) if isinstance(annotation, str) else annotation


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_the_first_line_is_a_sentence(name):
    assert re.fullmatch(r"[A-Z`].{10,}\.", sections(PUBLIC[name])[""].partition("\n")[0])


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_is_described(name):
    value = PUBLIC[name]
    given = described(sections(value).get("Parameters", []))
    wanted = set(parameters(value))
    for keywords in [each for each in wanted if each.startswith("**") and each not in given]:
        (options,) = typing.get_args(evaluated(parameters(value)[keywords], value))
        wanted = wanted - {keywords} | set(options.__annotations__)
    assert set(given) == wanted


@pytest.mark.parametrize("name", [name for name in CALLED if name not in CLASSES])
def test_what_is_returned_is_described(name):
    value = PUBLIC[name]
    returned = sections(value).get("Returns", [])
    assert bool(returned) == (inspect.signature(value).return_annotation not in ("None", None))
    assert all(description.strip() for _, description in returned)


@pytest.mark.parametrize("name", CALLED)
def test_choices_are_literals(name):
    value = PUBLIC[name]
    given = described(sections(value).get("Parameters", []))
    for parameter, annotation in parameters(value).items():
        choices = re.match(r"\{(.*?)\}", given.get(parameter, ""))
        if choices or annotation in ("str", "str | None"):
            listed = set(re.findall(r'"(.*?)"', choices[1])) if choices else set()
            assert literal_values(evaluated(annotation, value)) == listed, parameter


@pytest.mark.parametrize("name", [name for name in CLASSES if ".compat." not in name])
def test_every_attribute_is_described(name):
    kind, parts = PUBLIC[name], sections(PUBLIC[name])
    given = described(parts.get("Attributes", []) + parts.get("Parameters", []))
    fields = (
        {each.name for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else ()
    )
    for member in (each for each in members(kind) if "(" not in each and each not in given):
        if getattr(kind, member, None) == () and member not in fields:
            continue  # a result that never has notes or warnings
        value = None if member in fields else getattr(kind, member)
        assert isinstance(value, property | cached_property), member
        assert value.__doc__, member
