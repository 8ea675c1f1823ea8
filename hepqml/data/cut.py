"""Cuts such as `HT > 100 and abs(LepEta) < 1.4`. They are interpreted here, never executed."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from hepqml.data.values import as_numbers, as_text
from hepqml.errors import InputError

MAX_LENGTH = 2000
NAMED = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "sinh", "cosh", "hypot", "isnan")
FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in NAMED}
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Mod: np.mod, ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip
# The logic of pandas and of ROOT, which binds less tightly than a comparison, and odd names.
TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|~|!(?!=)""")
WORDS = {"&": " and ", "|": " or ", "~": " not ", "!": " not "}

Term = Callable[[Mapping[str, Any]], Any]


class Cut:
    def __init__(self, text: str):
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(f"a cut must be text of at most {MAX_LENGTH:,} characters")
        self.text = text
        self.names: list[str] = []
        self.python = python = TOKENS.sub(
            lambda m: f"_[{m[0][1:-1]!r}]" if m[0][0] == "`" else WORDS.get(m[0][0], m[0]), text
        )
        try:
            self.passes = self.condition(ast.parse(f"({python}\n)", mode="eval").body)
        except (SyntaxError, RecursionError, OverflowError) as error:
            cause = f"is not an expression ({getattr(error, 'msg', error)})"
            raise self.error(f"{cause}; a name like `class` or `m (GeV)` needs backticks") from None

    def __call__(self, columns: Mapping[str, Any], size: int) -> np.ndarray:
        """Which events pass, given a column for each of `names`."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.passes(columns), size)

    def error(self, cause: str) -> InputError:
        return InputError(f"the cut {self.text[:200]!r} {cause}")

    def condition(self, node: ast.expr) -> Term:
        term = self.number(node)

        def truth(columns: Mapping[str, Any]) -> Any:
            values = term(columns)
            if not ((values == 0) | (values == 1) | np.isnan(values)).all():
                raise self.error(f"uses {ast.unparse(node)} as a condition, but it is a number")
            return values == 1

        return truth

    def number(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value):
                constant = np.float64(value)  # so that no power can take for ever
                return lambda _: constant
            case ast.BoolOp(op, values):
                return apply(OPERATORS[type(op)], *map(self.condition, values))
            case ast.UnaryOp(ast.Not(), operand):
                return apply(np.logical_not, self.condition(operand))
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], self.number(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], self.number(left), self.number(right))
            case ast.Compare(left, ops, others):
                return apply(np.logical_and, *map(self.compare, [left, *others], ops, others))
            case ast.Call(ast.Name(function), arguments, []) if function in FUNCTIONS:
                if len(arguments) != FUNCTIONS[function].nin:
                    raise self.error(f"gives {function} {len(arguments)} arguments")
                return apply(FUNCTIONS[function], *map(self.number, arguments))
        name = self.column(node)
        return lambda columns: as_numbers(columns[name], name).astype(float)

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        match left, op, right:
            case _, ast.NotIn(), _:
                return apply(np.logical_not, self.compare(left, ast.In(), right))
            case _, ast.In(), ast.List(options) | ast.Tuple(options) if options:
                return apply(np.logical_or, *(self.compare(left, ast.Eq(), o) for o in options))
            case (other, ast.Eq() | ast.NotEq(), ast.Constant(str(word))) | (
                ast.Constant(str(word)),
                ast.Eq() | ast.NotEq(),
                other,
            ):
                name, equal = self.column(other), isinstance(op, ast.Eq)
                return lambda columns: (as_text(columns[name]) == word).to_numpy() == equal
            case _ if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], self.number(left), self.number(right))
        raise self.error("may compare only with <, <=, ==, !=, >=, > and in [...]")

    def column(self, node: ast.expr) -> str:
        match node:
            case ast.Subscript(ast.Name("_"), ast.Constant(str(quoted))):
                name = quoted
            case _:
                name = ast.unparse(node)
                if not re.fullmatch(r"[\w.]+(\[\d+\])?", name) or "__" in name:
                    raise self.error(
                        f"holds {name[:60]}. It may have only columns, numbers, arithmetic, "
                        f"comparisons, and, or, not, and {', '.join(FUNCTIONS)}"
                    )
        self.names.append(name)
        return name


def apply(function: np.ufunc, *terms: Term) -> Term:
    def result(columns: Mapping[str, Any]) -> Any:
        values = [np.asarray(term(columns), dtype=float) for term in terms]
        return function(*values) if function.nin == 1 else reduce(function, values)

    return result
