"""A notebook's parameters: what it declares, and whether given values fit, without a kernel."""

import ast
import difflib
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
import yaml
from pydantic import TypeAdapter, ValidationError

from hepqml._support.strict_yaml import read_yaml
from hepqml.errors import InputError


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    default: Any

    def accept(self, value: Any) -> Any:
        """The value as this parameter's type, in the plain form that papermill can inject."""
        adapter: TypeAdapter[Any] = TypeAdapter(self.type())
        for reading in readings(plain(value)):
            with suppress(ValidationError):
                return adapter.validate_python(reading, strict=True)
        hint = ". Write numbers without commas, and lists as [a, b]" if "," in str(value) else ""
        raise InputError(f"{self.name} must be {self.annotation}, not {value!r}{hint}")

    def type(self) -> Any:
        # The notebook is about to be run, so its annotations are as trusted as its cells.
        try:
            return eval(self.annotation, {"typing": typing, **vars(typing)})
        except NameError:  # a type that the notebook imports itself
            return Any


def read_notebook(path: Path) -> nbformat.NotebookNode:
    try:
        notebook: nbformat.NotebookNode = nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook") from None
    return notebook


def declared_parameters(path: Path, tag: str = "parameters") -> dict[str, Parameter]:
    """Return the assignments of the cells with this tag. Without a type, the value's is taken."""
    cells = (c for c in read_notebook(path).cells if tag in c.metadata.get("tags", ()))
    try:
        statements = ast.parse("\n".join(cell.source for cell in cells)).body
    except SyntaxError as error:
        raise InputError(
            f"the parameters cell of {path.name} is not plain Python: {error}"
        ) from None
    parameters = {}
    for statement in statements:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, value) if value:
                parameters[name] = Parameter(name, ast.unparse(annotation), literal(value))
            case ast.Assign([ast.Name(name)], value):
                default = literal(value)
                typed = isinstance(value, ast.Constant | ast.List) and default is not None
                parameters[name] = Parameter(
                    name, type(default).__name__ if typed else "Any", default
                )
    return parameters


def literal(node: ast.expr) -> Any:
    try:
        return plain(ast.literal_eval(node))
    except ValueError:
        return ast.unparse(node)


def plain(value: Any) -> Any:
    """papermill turns anything that JSON lacks into a string, so convert such values first."""
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case tuple() | list():
            return [plain(item) for item in value]
        case Mapping():
            return {key: plain(item) for key, item in value.items()}
        case None | bool() | int() | float():
            return value
    return str(value)


def strings(value: Any) -> Iterator[str]:
    """Yield every string in a value, however deeply it is nested."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def readings(value: Any) -> Iterator[Any]:
    """Yield what a value may mean, the likeliest first. A lone item is also a list of one."""
    meanings = [value]
    if isinstance(value, str):
        with suppress(yaml.YAMLError):
            meanings.insert(0, parse_value(value))
    elif isinstance(value, list):
        meanings.append([next(readings(item)) for item in value])
    yield from meanings
    yield from ([meaning] for meaning in meanings)


def parse_value(text: str) -> Any:
    """Read typed text as Python or as YAML. Text that is no number or structure stays as it is."""
    if text.lstrip().startswith("!"):  # a cut's negation, and no YAML tag
        return text
    with suppress(ValueError, SyntaxError):
        if isinstance(ast.literal_eval(text), tuple) and text.lstrip().startswith("("):
            text = f"[{text.strip()[1:-1]}]"
    parsed = read_yaml(text)
    with suppress(ValueError, SyntaxError):
        # Only Python knows None. A bare 2,500 is a tuple to Python, but may be one number.
        if not isinstance(python := ast.literal_eval(text), tuple):
            parsed = python
    return text if isinstance(parsed, str) else plain(parsed)


def read_parameter_file(path: Path) -> dict[str, Any]:
    try:
        values = read_yaml(path.expanduser().read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`")
    return values


def require_known(names: list[str], declared: Mapping[Path, Mapping[str, Parameter]]) -> None:
    """Each name must be a parameter of at least one of the notebooks."""
    known = list(dict.fromkeys(name for parameters in declared.values() for name in parameters))
    for name in names:
        if name not in known:
            if close := difflib.get_close_matches(str(name), known, n=1):
                hint = f"Did you mean {close[0]}?"
            elif known:
                hint = f"The parameters are {', '.join(known)}."
            else:
                hint = "No cell is tagged `parameters`."
            raise InputError(
                f"{name} is not a parameter of {', '.join(path.stem for path in declared)}. {hint}"
            )
