"""Expressions on columns, such as `HT > 100 and abs(LepEta) < 1.4`.

Cuts, labels, weights and defined columns all use them. They are interpreted, never run as code.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.formats.arrays import memory_table
from hepqml.data.table import Column, Table, spelling
from hepqml.data.values import EXACT, NUMBER, as_lists, as_numbers, as_text, from_awkward, is_wide
from hepqml.errors import InputError

MAX_LENGTH = 2000
NAMED = "abs sqrt exp log log10 sin cos tan sinh cosh tanh arcsinh arctan2 hypot isnan"
FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in NAMED.split()}
FUNCTIONS |= {"fabs": np.abs, "pow": np.power, "min": np.minimum, "max": np.maximum}
# These keep whole numbers exact, however large.
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
UFUNCS: dict[type, np.ufunc] = {
    ast.Div: np.divide, ast.Pow: np.power, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|!(?!=)|(TMath|std)::|(?<![\w.])\w+""")
# As in ROOT, `&&` binds less tightly than a comparison, and `!` more tightly than a product.
SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": "~"}
SPELLINGS |= {"true": "True", "false": "False", "TMath::": "", "std::": ""}
KEYWORDS = set(keyword.kwlist) - {"and", "or", "not", "in", "True", "False"}

Columns = Mapping[str, Callable[..., Any]]  # each returns its values, as `Column.of` does
Term = Callable[[Columns], Any]


def as_python(token: re.Match[str]) -> str:
    if token[0] in KEYWORDS or token[0].startswith("`"):
        return f"_[{token[0].strip('`')!r}]"
    return SPELLINGS.get(token[0], token[0])


class Expression:
    """A parsed expression. `role` names it in errors, and `names` lists the columns it uses."""

    def __init__(self, text: Any, role: str = "expression"):
        if not isinstance(text, str | int | float) or len(str(text)) > MAX_LENGTH:
            raise InputError(f"the {role} must be text of at most {MAX_LENGTH:,} characters")
        self.text, self.role = str(text), role
        self.names: list[str] = []
        try:
            tree = ast.parse(f"({TOKENS.sub(as_python, self.text)}\n)", mode="eval").body
            self.term = self.condition(tree) if role == "cut" else self.value(tree)
        except (SyntaxError, RecursionError, OverflowError) as error:
            cause = f"is not an expression ({getattr(error, 'msg', error)})"
            raise self.error(f"{cause}. Put a name like `m (GeV)` between backticks") from None

    def __call__(self, columns: Columns, size: int) -> Any:
        """Return one value for each of `size` events."""
        try:
            with np.errstate(all="ignore"):
                values = self.term(columns)
        except ArithmeticError as error:
            raise self.error(f"cannot be computed ({error})") from None
        return np.full(size, values) if getattr(values, "ndim", 0) == 0 else values

    def error(self, cause: str) -> InputError:
        return InputError(f"the {self.role} {self.text[:200]!r} {cause}")

    def value(self, node: ast.expr) -> Term:
        """A lone column or word keeps its type, so that it can be text. All else is a number."""
        match node:
            case ast.Constant(str(word)):
                return lambda _: word
            case ast.Name() | ast.Attribute() | ast.Subscript():
                name = self.column(node)
                return lambda columns: columns[name]()
        return self.number(node)

    def condition(self, node: ast.expr, counts: bool = False) -> Term:
        """With `counts`, any whole number but 0 is true, as in ROOT's `!nJets`."""
        term = self.number(node)

        def truth(columns: Columns) -> Any:
            values = np.nan_to_num(np.asarray(term(columns), dtype=float))
            if (values % 1 if counts else values * (values - 1)).any():
                raise self.error(f"uses {ast.unparse(node)} as a condition, but it is a number")
            return values != 0

        return truth

    def number(self, node: ast.expr, stored: bool = False) -> Term:
        match node:
            case ast.Constant(int() | float() as constant):
                return lambda _: constant
            case ast.BoolOp(op, values):
                return ufunc(UFUNCS[type(op)], *map(self.condition, values))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return ufunc(np.logical_not, self.condition(operand, counts=True))
            case ast.UnaryOp(op, operand):
                return arithmetic(ARITHMETIC[type(op)], self.number(operand))
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return arithmetic(ARITHMETIC[type(op)], self.number(left), self.number(right))
            case ast.BinOp(left, op, right) if type(op) in UFUNCS:
                return ufunc(UFUNCS[type(op)], self.number(left), self.number(right))
            case ast.Compare(left, ops, others):
                return ufunc(np.logical_and, *map(self.compare, [left, *others], ops, others))
            case ast.Call(ast.Name("where"), [test, *options], []) if len(options) == 2:
                return arithmetic(np.where, self.condition(test), *map(self.number, options))
            case ast.Call(ast.Name("len" | "sum" as function), [lists], []):
                name = self.column(lists)
                return lambda columns: reduced(function, columns[name](), name)
            case ast.Call(ast.Name(function), arguments, []) if function.lower() in FUNCTIONS:
                if len(arguments) != FUNCTIONS[function.lower()].nin:
                    raise self.error(f"gives {function} {len(arguments)} arguments")
                return ufunc(FUNCTIONS[function.lower()], *map(self.number, arguments))
        name = self.column(node)
        return lambda columns: exact(as_numbers(columns[name](stored), name, wide=True))

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        match left, op, right:
            case _, ast.NotIn(), _:
                return ufunc(np.logical_not, self.compare(left, ast.In(), right))
            case _, ast.In(), ast.List(options) | ast.Tuple(options) if options:
                return ufunc(np.logical_or, *(self.compare(left, ast.Eq(), o) for o in options))
            case (other, ast.Eq() | ast.NotEq(), ast.Constant(str(word))) | (
                ast.Constant(str(word)),
                ast.Eq() | ast.NotEq(),
                other,
            ):
                name, equal = self.column(other), isinstance(op, ast.Eq)
                return lambda columns: (as_text(columns[name]()) == word).to_numpy() == equal
            case _ if type(op) in COMPARISONS:
                test = COMPARISONS[type(op)]
                # `pt != -999` asks for the placeholder itself, which is NaN everywhere else.
                constant = any(re.fullmatch(NUMBER, ast.unparse(side)) for side in (left, right))
                stored = constant and isinstance(op, ast.Eq | ast.NotEq)
                return arithmetic(
                    lambda a, b: test(as_written(a, b), as_written(b, a)),
                    *(self.number(side, stored) for side in (left, right)),
                )
        raise self.error("may compare only with <, <=, ==, !=, >=, > and in [...]")

    def column(self, node: ast.expr) -> str:
        name, quoted = re.subn(r"""^_\[['"](.*?)['"]\]""", r"\1", ast.unparse(node))
        if not quoted and not re.fullmatch(r"(?!\d)\w+(\.\w+|\[\d+\])*", name):
            raise self.error(
                f"holds {name[:60]}. It may have only columns, numbers, + - * / // % **, "
                f"comparisons, and, or, not, where, len, sum, {', '.join(FUNCTIONS)}"
            )
        self.names.append(name)
        return name


def ufunc(function: np.ufunc, *terms: Term) -> Term:
    def result(columns: Columns) -> Any:
        values = [np.asarray(term(columns), dtype=float) for term in terms]
        return function(*values) if function.nin == 1 else reduce(function, values)

    return result


def arithmetic(function: Callable[..., Any], *terms: Term) -> Term:
    return lambda columns: function(*(exact(term(columns)) for term in terms))


def exact(values: Any) -> Any:
    """Return float64 numbers, or Python's integers where float64 would round an event number."""
    if isinstance(values, int | float):
        return values
    return values.astype(object if is_wide(values) else float, copy=False)


def as_written(values: Any, threshold: Any) -> Any:
    """Let a 0.7 that was once stored as float32, and so is 0.69999999, equal a threshold of 0.7."""
    if np.ndim(threshold) or not abs(threshold) < EXACT or threshold % 1 == 0:
        return values
    stored = np.float32(threshold)
    return np.where(
        (values == float(stored)) & (float(str(stored)) == threshold), threshold, values
    )


def reduced(function: str, values: Any, name: str) -> np.ndarray:
    import awkward as ak

    lists = as_lists(values, name)
    return as_numbers(from_awkward((ak.num if function == "len" else ak.nansum)(lists, 1)), name)


def formula(table: Table, text: Any, role: str = "expression", name: str = "") -> Column:
    """Return a column that is computed from the table's other columns."""
    expression = Expression(text, role)
    inputs = tuple((used, table.column(used)) for used in dict.fromkeys(expression.names))
    return Column(name or expression.text.strip(), (), expression, inputs)


def with_definitions(table: Table, define: Iterable[tuple[str, Any]]) -> Table:
    """Add defined columns in turn. One may replace a column that it uses: pt = pt / 1000."""
    for name, text in define:
        name = spelling(name, table.names) or name
        table = table.but(
            names=list(dict.fromkeys([*table.names, name])),
            defined=table.defined | {name: formula(table, text, f"definition of {name}", name)},
            lists={other: depth for other, depth in table.lists.items() if other != name},
        )
    return table


def evaluate(expression: str | float, frame: pd.DataFrame) -> np.ndarray:
    """Return the value of an expression in each row of a DataFrame, as float64.

    A condition gives 0 and 1. Names match the frame's columns in any letter case.
    """
    table = memory_table(frame)
    column = formula(table, expression)
    names = [part.name for part in column.parts() if not part.expression]
    values = [as_numbers(column.of(batch), column.name) for batch in table.read(names, 1 << 20)]
    return np.concatenate([np.empty(0), *values])
