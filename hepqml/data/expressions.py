"""Expressions on columns, such as `HT > 100 and abs(LepEta) < 1.4`.

Cuts, labels, weights and defined columns all use them. They are interpreted, never run as code.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.formats.arrays import memory_table
from hepqml.data.table import Column, Table, Term, spelling
from hepqml.data.values import EXACT, NUMBER, ak, as_lists, as_numbers, as_text, is_wide, plain
from hepqml.errors import InputError

MAX_LENGTH = 2000
NAMED = "abs sqrt exp log log10 sin cos tan sinh cosh tanh arcsinh arctan2 hypot isnan"
FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in NAMED.split()}
FUNCTIONS |= {"fabs": np.abs, "pow": np.power, "min": np.minimum, "max": np.maximum}
# Python's own operators keep whole numbers exact, however large. NumPy's get floats.
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Div: np.divide, ast.Pow: np.power, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip
TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|!(?!=)|(TMath|std)::|(?<![\w.])\w+""")
# As in ROOT, `&&` binds less tightly than a comparison, and `!` more tightly than a product.
SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": "~"}
SPELLINGS |= {"true": "True", "false": "False", "TMath::": "", "std::": ""}
KEYWORDS = set(keyword.kwlist) - {"and", "or", "not", "in", "True", "False"}


def as_python(token: re.Match[str]) -> str:
    if token[0] in KEYWORDS or token[0].startswith("`"):
        return f"_[{token[0].strip('`')!r}]"
    return SPELLINGS.get(token[0], token[0])


class Expression:
    """Turns a text into the column `result`, a formula of the columns that `find` gives.

    `role` names the expression in errors, and `names` lists the columns that it uses.
    """

    def __init__(self, text: Any, role: str = "expression", find: Callable[[str], Column] = Column):
        if not isinstance(text, str | int | float) or len(str(text)) > MAX_LENGTH:
            raise InputError(f"the {role} must be text of at most {MAX_LENGTH:,} characters")
        self.text, self.role, self.find = str(text), role, find
        self.names: list[str] = []
        try:
            tree = ast.parse(f"({TOKENS.sub(as_python, self.text)}\n)", mode="eval").body
            self.result = self.condition(tree) if role == "cut" else self.value(tree)
        except (SyntaxError, RecursionError, OverflowError) as error:
            cause = f"is not an expression ({getattr(error, 'msg', error)})"
            raise self.error(f"{cause}. Put a name like `m (GeV)` between backticks") from None

    def error(self, cause: str) -> InputError:
        return InputError(f"the {self.role} {self.text[:200]!r} {cause}")

    def apply(self, function: Callable[..., Any], *terms: Column) -> Column:
        @np.errstate(all="ignore")
        def compute(*values: Any) -> Any:
            try:
                if isinstance(function, np.ufunc):
                    return function(*(np.asarray(x, dtype=float) for x in values))
                return function(*map(exact, values))
            except ArithmeticError as error:
                raise self.error(f"cannot be computed ({error})") from None

        return Term("", compute, terms)

    def chain(self, function: Callable[..., Any], terms: Iterable[Column]) -> Column:
        return reduce(lambda left, right: self.apply(function, left, right), terms)

    def value(self, node: ast.expr) -> Column:
        """A lone column or word keeps its type, so that it can be text. All else is a number."""
        if isinstance(node, ast.Constant) and isinstance(word := node.value, str):
            return Term("", lambda: word, opaque=True)
        lone = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        return self.column(node) if lone else self.number(node)

    def condition(self, node: ast.expr, counts: bool = False) -> Column:
        """With `counts`, any whole number but 0 is true, as in ROOT's `!nJets`."""

        def truth(values: Any) -> Any:
            values = np.nan_to_num(np.asarray(values, dtype=float))
            if (values % 1 if counts else values * (values - 1)).any():
                raise self.error(f"uses {ast.unparse(node)} as a condition, but it is a number")
            return values != 0

        return self.apply(truth, self.number(node))

    def number(self, node: ast.expr, with_placeholders: bool = False) -> Column:
        match node:
            case ast.Constant(int() | float() as constant):
                return Term("", lambda: constant)
            case ast.BoolOp(op, values):
                return self.chain(OPERATORS[type(op)], map(self.condition, values))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return self.apply(np.logical_not, self.condition(operand, counts=True))
            case ast.UnaryOp(op, operand):
                return self.apply(OPERATORS[type(op)], self.number(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self.apply(OPERATORS[type(op)], self.number(left), self.number(right))
            case ast.Compare(left, ops, others):
                return self.chain(np.logical_and, map(self.compare, [left, *others], ops, others))
            case ast.Call(ast.Name("where"), [test, *options], []) if len(options) == 2:
                return self.apply(np.where, self.condition(test), *map(self.number, options))
            case ast.Call(ast.Name("len" | "sum" as function), [argument], []):
                lists, each = self.column(argument), ak.num if function == "len" else ak.nansum
                return Term("", lambda x: plain(each(as_lists(x, lists.name), axis=1)), [lists])
            case ast.Call(ast.Name(function), arguments, []) if function.lower() in FUNCTIONS:
                if len(arguments) != FUNCTIONS[function.lower()].nin:
                    raise self.error(f"gives {function} {len(arguments)} arguments")
                return self.apply(FUNCTIONS[function.lower()], *map(self.number, arguments))
        column = self.column(node)
        used = column.with_placeholders if with_placeholders else column
        return Term("", lambda values: as_numbers(values, column.name, wide=True), [used])

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Column:
        if isinstance(op, ast.NotIn):
            return self.apply(np.logical_not, self.compare(left, ast.In(), right))
        if isinstance(op, ast.In) and isinstance(right, ast.List | ast.Tuple) and right.elts:
            return self.chain(np.logical_or, (self.compare(left, ast.Eq(), x) for x in right.elts))
        if not (test := OPERATORS.get(type(op))):
            raise self.error("may compare only with <, <=, ==, !=, >=, > and in [...]")
        match left, right, equality := isinstance(op, ast.Eq | ast.NotEq):
            case (other, ast.Constant(str(word)), True) | (ast.Constant(str(word)), other, True):
                return Term("", lambda x: test(as_text(x), word).to_numpy(), [self.column(other)])
        # `pt != -999` asks for the placeholder itself, which is NaN everywhere else.
        constant = any(re.fullmatch(NUMBER, ast.unparse(side)) for side in (left, right))
        sides = (self.number(side, constant and equality) for side in (left, right))
        return self.apply(lambda a, b: test(as_written(a, b), as_written(b, a)), *sides)

    def column(self, node: ast.expr) -> Column:
        name, quoted = re.subn(r"""^_\[['"](.*?)['"]\]""", r"\1", ast.unparse(node))
        if not quoted and not re.fullmatch(r"(?!\d)\w+(\.\w+|\[\d+\])*", name):
            raise self.error(
                f"holds {name[:60]}. It may have only columns, numbers, + - * / // % **, "
                f"comparisons, and, or, not, where, len, sum, {', '.join(FUNCTIONS)}"
            )
        self.names.append(name)
        return self.find(name)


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
    same = (values == float(stored)) & (float(str(stored)) == threshold)
    return np.where(same, threshold, values)


def formula(table: Table, text: Any, role: str = "expression", name: str = "") -> Column:
    """Return a column that is computed from the table's other columns."""
    result = Expression(text, role, table.column).result
    return Term(name or str(text).strip(), lambda x: x, [result], result.depth, result.opaque)


def with_definitions(table: Table, define: Iterable[tuple[str, Any]]) -> Table:
    """Add defined columns in turn. One may replace a column that it uses: pt = pt / 1000."""
    for name, text in define:
        name = spelling(name, table.names) or name
        table = table.extended(formula(table, text, f"definition of {name}", name))
    return table


def evaluate(expression: str | float, frame: pd.DataFrame) -> np.ndarray:
    """Return the value of an expression in each row of a DataFrame, as float64.

    A condition gives 0 and 1. Names match the frame's columns in any letter case.
    """
    column = formula(table := memory_table(frame), expression)
    batches = table.batches([column]) if len(frame) else ()
    return np.concatenate([np.empty(0), *(as_numbers(b[column], column.name) for b in batches)])
