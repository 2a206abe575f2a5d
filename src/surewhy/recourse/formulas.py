"""Arithmetic on a table's columns, written as text. It is parsed and walked, and never run as code."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.tables.schema import Schema

_LONGEST = 400  # characters, which also bounds the depth of the tree
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OF_ONE = {"abs": np.abs, "log": np.log, "sqrt": np.sqrt}
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum}


class Formula:
    """Numbers, columns, + - * / **, brackets, and abs, log, sqrt, min and max.

    A column whose name is not a plain word goes in backticks.

    >>> Formula("`loan amount` / max(income, 1)", "derived").names
    ['loan amount', 'income']
    """

    def __init__(self, text: str, argument: str) -> None:
        self.text, self.argument = text, argument
        quoted = re.findall("`([^`]*)`", text)
        self._aliases = {f"_quoted_{n}": name for n, name in enumerate(quoted)}
        aliases = iter(self._aliases)
        try:
            plain = re.sub("`[^`]*`", lambda _: f" {next(aliases)} ", text).strip()
            self._tree = ast.parse(plain if len(text) <= _LONGEST else "", mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise self._refusal() from None
        self.names: list[str] = []
        self._walk(self._tree, lambda name: self.names.append(name) or 1.0)  # type: ignore[func-returns-value]

    def columns(self, schema: Schema) -> list[int]:
        places = [schema.index(name, self.argument) for name in self.names]
        for column in (schema.columns[j] for j in places):
            if column.kind == "category" and np.isnan(column.level_numbers).all():
                raise InputError(f"{self.argument}: {column.name!r} holds categories, not numbers.")
        return places

    def __call__(self, schema: Schema, codes: Floats) -> Floats:
        """One number per row. It is NaN or infinite where a value is missing or a divisor is 0."""
        values = {
            name: schema.columns[j].numbers(codes[:, j])
            for name, j in zip(self.names, self.columns(schema), strict=True)
        }
        return np.broadcast_to(self._walk(self._tree, values.__getitem__), len(codes))

    @np.errstate(all="ignore")
    def _walk(self, node: ast.expr, column: Callable[[str], Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return np.float64(number)
            case ast.Name(id=name):
                return column(self._aliases.get(name, name))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](self._walk(left, column), self._walk(right, column))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._walk(operand, column))
            case ast.Call(ast.Name(id=name), [operand], []) if name in _OF_ONE:
                return _OF_ONE[name](self._walk(operand, column))
            case ast.Call(ast.Name(id=name), [_, _, *_] as operands, []) if name in _OF_SEVERAL:
                return reduce(_OF_SEVERAL[name], [self._walk(operand, column) for operand in operands])
        raise self._refusal()

    def _refusal(self) -> InputError:
        return InputError(
            f"{self.argument} is {self.text!r:.80}, which is not arithmetic on columns. Use up to {_LONGEST} "
            "characters of numbers, column names (in backticks if they hold spaces), + - * / **, brackets, "
            "abs, log, sqrt, min and max."
        )
