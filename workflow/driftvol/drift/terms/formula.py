"""A user's parametric drift: a function with default parameters, or an arithmetic expression."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

FUNCTION_NAMES = "exp", "log", "sqrt", "abs", "sign", "sin", "cos", "tan", "sinh", "cosh", "tanh"
MAX_LENGTH = 2000  # of an expression, in characters: the documented limit
_NAMESPACE = {name: getattr(np, name) for name in (*FUNCTION_NAMES, "pi")}
_NODES = (
    ast.Expression,
    ast.BinOp,
    ast.UnaryOp,
    ast.Name,
    ast.Load,
    ast.Call,
    ast.Constant,
    ast.Tuple,
)
_OPERATORS = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd


@dataclass(frozen=True, eq=False)
class Formula:
    """`function`(states, **parameters), the `defaults` of those, and its `text` if it has one.

    It takes states of shape (m,) if they are scalar, and else (m, d).
    """

    function: Callable[..., Any]
    defaults: dict[str, float]
    text: str | None

    @classmethod
    def parse(cls, formula: Any, state_names: list[str]) -> Self:
        """Validate the option `formula`. An expression calls the coordinates `state_names`."""
        if isinstance(formula, str):
            code, names = _compile_expression(formula, state_names)
            parsed = cls(
                partial(_evaluate_code, code, state_names), dict.fromkeys(names, 1.0), formula
            )
        elif callable(formula):
            parameters = list(inspect.signature(formula).parameters.values())[1:]
            try:
                parsed = cls(formula, {item.name: float(item.default) for item in parameters}, None)
            except TypeError, ValueError:
                raise InputError(
                    "each parameter of formula after the state needs a number as its default, "
                    "as in lambda x, a=1.0: -a * x"
                ) from None
        else:
            raise InputError(f"formula must be a function or an expression, not {formula!r}")
        if not parsed.defaults:
            raise InputError("formula has no parameter to estimate")
        return parsed

    def evaluate(self, states: Array, parameters: Array, count: int) -> Array:
        """Evaluate `count` drifts (m, count) at `states` (m, d)."""
        values = dict(zip(self.defaults, parameters, strict=True))
        try:
            with np.errstate(all="ignore"):
                drifts = self.function(states[:, 0] if states.shape[1] == 1 else states, **values)
            if isinstance(drifts, tuple | list):
                drifts = np.column_stack([np.broadcast_to(x, len(states)) for x in drifts])
            drifts = np.asarray(drifts, float)
            columns = drifts if drifts.ndim > 1 else drifts.reshape(-1, 1)
            if columns.shape[1] != count:
                raise ValueError(f"it gave the shape {drifts.shape}")
            return np.broadcast_to(columns, (len(states), count))
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            raise InputError(
                f"formula must give {count} value(s) for each of an array of states ({error})"
            ) from error


def name_coordinates(dimension: int, observed_count: int) -> list[str]:
    """Name the coordinates of the state, as an expression does."""
    if dimension > observed_count:
        return ["x", "v"]
    return ["x"] if dimension == 1 else [f"x{index + 1}" for index in range(dimension)]


def _compile_expression(text: str, state_names: list[str]) -> tuple[Any, list[str]]:
    """Compile arithmetic on names and FUNCTION_NAMES, and nothing else. List its parameters."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval")
    except (SyntaxError, RecursionError) as error:
        raise InputError(f"formula {text!r} is not an expression: {error}") from None
    for node in ast.walk(tree):
        is_allowed = isinstance(node, _NODES + _OPERATORS)
        if isinstance(node, ast.Call):
            is_allowed = getattr(node.func, "id", None) in FUNCTION_NAMES and len(node.args) == 1
        elif isinstance(node, ast.Constant) and (is_allowed := type(node.value) in (int, float)):
            node.value = float(node.value)  # type: ignore[arg-type]  # so that 9**9**9 overflows at once
        if not is_allowed:
            raise InputError(
                f"formula {text!r} may contain only numbers, names, + - * / ** and the functions "
                f"{', '.join(FUNCTION_NAMES)}"
            )
    nodes = sorted(
        (x for x in ast.walk(tree) if isinstance(x, ast.Name)), key=lambda x: x.col_offset
    )
    names = dict.fromkeys(node.id for node in nodes)
    parameters = [name for name in names if name not in (*state_names, *_NAMESPACE)]
    return compile(tree, "<formula>", "eval"), parameters


def _evaluate_code(code: Any, state_names: list[str], states: Array, /, **values: float) -> Any:
    coordinates = dict(zip(state_names, np.atleast_2d(states.T), strict=True))
    return eval(code, {"__builtins__": {}}, _NAMESPACE | coordinates | values)
