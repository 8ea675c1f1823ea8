"""YAML as people type it: what the standard would silently read as something else is refused."""

import re
from itertools import pairwise
from typing import Any

import yaml

from hepqml.errors import InputError

INTEGER, FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
DIGITS = r"\d+(?:_\d+)*"


class Loader(yaml.SafeLoader):
    """Reads numbers in base ten alone: 010 is ten, 1e-3 is a number, and 1:30 is text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if re.fullmatch(rf"[-+]?{DIGITS}", value):
            return INTEGER
        if re.fullmatch(rf"[-+]?({DIGITS}\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.inf", value):
            return FLOAT
        return self.DEFAULT_SCALAR_TAG if tag in (INTEGER, FLOAT) else tag

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if (tag := getattr(event, "tag", None)) and tag.startswith("!"):
            raise fault(event, "YAML would drop the ! at the start. Put the whole value in quotes")
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.MappingNode):
            names = [key.value for key, _ in node.value]
            for position, (key, _) in enumerate(node.value):
                if key.value in names[:position]:
                    raise fault(key, f"{key.value} is given twice. For several, write one list")
        elif isinstance(node, yaml.SequenceNode):
            require_plain_commas(node.value)
        return node


Loader.add_constructor(INTEGER, lambda _, node: int(node.value))


def require_plain_commas(items: list[Any]) -> None:
    """Refuse [500, 2,500], [1,000] and [0,5, 1], whose commas may stand inside numbers."""
    pairs = [(a, b) for a, b in pairwise(items) if {a.tag, b.tag} <= {INTEGER, FLOAT}]
    tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
    for a, b in tight:
        if b.tag == INTEGER == a.tag and (len(tight) < len(pairs) or re.match(r"0\d", b.value)):
            raise fault(
                a,
                f"{a.value},{b.value} may be one number or two. Write numbers without commas, and "
                "put a space after each comma of a list",
            )


def fault(place: Any, cause: str) -> InputError:
    line = place.start_mark.line
    return InputError(f"line {line + 1}: {cause}" if line else cause)


def read_yaml(text: str | bytes) -> Any:
    return yaml.load(text, Loader)
