"""Values in an ini file: Python literals with a little arithmetic. They are parsed, and never evaluated as code."""

import ast
import cmath
import math
import operator
import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

from bayesmap.errors import InputError, unknown

_MOST_CHARACTERS = 1_000_000
_MOST_DEPTH = 100  # of brackets and operations within each other
_TOO_DEEP = f"the value is nested more than {_MOST_DEPTH} deep, in brackets or operations. Simplify it"

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\ufeff", "")
    | {"−": "-", "–": "-", "‘": "'", "’": "'", "“": '"', "”": '"'}
)

_CONSTANTS = {"pi": math.pi, "e": math.e, "none": None, "true": True, "false": False}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "log", "log10", "sin", "cos", "tan", "radians", "degrees")},
    "exp": lambda x: cmath.exp(x) if isinstance(x, complex) else math.exp(x),
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "deg2rad": math.radians,
    "rad2deg": math.degrees,
    "complex": complex,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda base, exponent: (base * 1.0) ** exponent,  # floats overflow at once where integers would hang
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _name(node: ast.expr) -> str:
    """The lower-case name that `node` spells, without NumPy's or math's prefix."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy" | "math"), name):
            return name.lower()
    raise InputError(f"'{ast.unparse(node)}' is not allowed. Use numbers, arithmetic, lists and dictionaries")


def _arithmetic(function: Callable[..., Any], *operands: ast.expr) -> Any:
    numbers = [_value(operand) for operand in operands]
    if not all(isinstance(number, int | float | complex) for number in numbers):
        raise InputError("arithmetic works on single numbers only")
    return _finite(function(*numbers))


def _finite(number: complex) -> complex:
    if not cmath.isfinite(number):
        raise OverflowError("the number is too large")
    return number


def _dictionary(keys: list[Any], values: list[ast.expr]) -> dict[str, Any]:
    if not all(isinstance(key, ast.Constant) and isinstance(key.value, str) for key in keys):
        raise InputError("the keys of a dictionary must be names in quotes, as in {'alpha': 2/3}")
    names = [key.value.strip() for key in keys]
    counts = Counter(name.lower() for name in names)
    if twice := [name for name in names if counts[name.lower()] > 1]:
        raise InputError(f"'{twice[0]}' is given twice")
    return {name: _value(value) for name, value in zip(names, values, strict=True)}


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() | complex() as number):
            return _finite(number)
        case ast.Constant(str() | None as literal):
            return literal
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return _dictionary(keys, values)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _arithmetic(_OPERATORS[type(sign)], operand)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
            return _arithmetic(_OPERATORS[type(operation)], left, right)
        case ast.BinOp(_, ast.BitXor(), _):
            raise InputError("write powers with **, as in 10**-3")
        case ast.Call(function, [argument], []) if _name(function) == "array":
            return _value(argument)
        case ast.Call(function, arguments, []):
            if _name(function) not in _FUNCTIONS:
                raise unknown("function", _name(function), _FUNCTIONS)
            return _arithmetic(_FUNCTIONS[_name(function)], *arguments)
    if _name(node) not in _CONSTANTS:
        raise InputError(f"'{ast.unparse(node)}' is not a number. Text inside a list or a dictionary needs quotes")
    return _CONSTANTS[_name(node)]


def _as_meant(text: str) -> str:
    """`text` without the typography of a PDF or a web page, except within quotes, or quotes around a dictionary."""
    if whole := re.fullmatch(r"""(['"])(\{.*\})\1""", text, re.DOTALL):
        text = whole[2]
    return re.sub(r"""('[^']*'|"[^"]*")|[^\0-\x7f]""", lambda part: part[1] or part[0].translate(_TYPOGRAPHY), text)


def _shallow(tree: ast.expr) -> ast.expr:
    level = [tree]
    for _ in range(_MOST_DEPTH + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if level:
        raise InputError(_TOO_DEEP)
    return tree


def _parse(text: str, read: Callable[[ast.expr], Any]) -> Any:
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"the value is longer than {_MOST_CHARACTERS} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(_shallow(ast.parse(f"({_as_meant(text)}\n)", mode="eval").body))
    except InputError:
        raise
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise InputError(_TOO_DEEP) from None
        reason = error.msg.partition(". Perhaps")[0].partition(" opening parenthesis")[0]
        advice = "Check the brackets, commas and plain quotes, and give numbers without units"
        raise InputError(f"this cannot be read ({reason}). {advice}") from None
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InputError(f"this cannot be calculated ({error.args[-1]})") from None
    except (RecursionError, MemoryError):
        raise InputError(_TOO_DEEP) from None


def parse_value(text: str) -> Any:
    """The number, text, list or dictionary that `text` spells. Tuples become lists."""
    return _parse(text, _value)


def parse_call(text: str, default: str) -> tuple[str, Any]:
    """The lower-case name and the arguments of ``name(a, b)``, or else `default` and the value of `text`."""

    def read(node: ast.expr) -> tuple[str, Any]:
        if isinstance(node, ast.Call) and not node.keywords:
            return _name(node.func), [_value(argument) for argument in node.args]
        return default, _value(node)

    return _parse(text, read)
