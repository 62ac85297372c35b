"""R's expression syntax, as far as formulas use it: text to a tree, and a tree back to its label.

Parentheses stay in the tree as Call("("), as in R. A run of one left-associative operator is a
single Call with all its operands, so that a long sum is not a deep tree.
"""

import re
from functools import cache
from typing import Any, NamedTuple

from glmmkit.errors import InputError
from glmmkit.model.expression import Call, Constant, Expression, Name
from glmmkit.model.limits import MAX_DEPTH, MAX_LENGTH

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_GRAMMAR = rf"""
?start: either | either TILDE either -> binary | TILDE either -> unary
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum SIGN product -> binary
?product: special | product TIMES special -> binary
?special: colon | special SPECIAL colon -> binary
?colon: signed | colon COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | STRING -> string | NAME -> name | "(" either ")" -> parentheses
     | NAME "(" (argument ("," argument)*)? ")" -> call
?argument: either | NAME "=" either -> keyword

TILDE: "~"
OR: /\|\|?/
AND: /&&?/
NOT: /!(?!=)/
COMPARE.2: /[<>]=?|[=!]=/
SIGN: /[+-]/
TIMES: /\*(?!\*)|\//
SPECIAL: /%(in|\/)?%/
COLON: ":"
POWER: /\^|\*\*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
STRING: /"[^"\n]*"|'[^'\n]*'/
NAME: /`[^`]+`|(splines::|stats::|base::)?{_NAME}/
%ignore /\s+/
"""

# What word processors and East Asian keyboards put in place of R's punctuation, one for one.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(typed): ord(plain)
    for plain, variants in {
        "-": "‐‑‒–—−",
        "~": "∼˜〜⁓",
        "*": "×∗",
        "|": "∣│",
        "^": "ˆ",
        ":": "∶",
        ",": "、",
        " ": "\u200b\u2060\ufeff",
    }.items()
    for typed in variants
}
_QUOTED = re.compile(
    r"""([`｀][^`｀]*[`｀]|"[^"]*"|'[^']*'|[“„”＂][^“”＂]*[“”＂]|[‘’＇][^‘’＇]*[‘’＇])"""
)
_QUOTES = dict.fromkeys("“„”＂", '"') | dict.fromkeys("‘’＇", "'") | {"｀": "`"}
_TRUTH = {"TRUE": True, "FALSE": False}
_UNSPACED = {"^", ":", "/", "%%", "%/%"}


def _plain(text: str) -> str:
    """`text` in ASCII punctuation. What stands between quotes is the user's, and stays."""
    pieces = _QUOTED.split(text)
    pieces[::2] = [piece.translate(_PLAIN) for piece in pieces[::2]]
    for position in range(1, len(pieces), 2):
        quote = _QUOTES.get(pieces[position][0], pieces[position][0])
        pieces[position] = quote + pieces[position][1:-1] + quote
    return "".join(pieces)


class _Node(NamedTuple):
    tree: Expression
    depth: int = 0
    keyword: str | None = None


def _node(function: str, children: list[_Node]) -> _Node:
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > MAX_DEPTH:
        raise InputError(f"the formula is nested more than {MAX_DEPTH} deep; simplify it")
    arguments = tuple(child.tree for child in children if child.keyword is None)
    keywords = tuple((child.keyword, child.tree) for child in children if child.keyword)
    return _Node(Call(function, arguments, keywords), depth)


class _Builder:
    """lark calls the method named after each rule as it reduces, so parsing never recurses."""

    def number(self, children: list[Any]) -> _Node:
        return _Node(Constant(float(children[0].rstrip("L"))))

    def string(self, children: list[Any]) -> _Node:
        return _Node(Constant(children[0][1:-1]))

    def name(self, children: list[Any]) -> _Node:
        text = str(children[0])
        return _Node(Constant(_TRUTH[text]) if text in _TRUTH else Name(text.strip("`")))

    def keyword(self, children: list[Any]) -> _Node:
        return _Node(children[1].tree, children[1].depth, str(children[0]))

    def parentheses(self, children: list[Any]) -> _Node:
        return _node("(", children)

    def call(self, children: list[Any]) -> _Node:
        return _node(str(children[0]), children[1:])

    def unary(self, children: list[Any]) -> _Node:
        return _node(str(children[0]), children[1:])

    def binary(self, children: list[Any]) -> _Node:
        left, token, right = children
        operator = "^" if token == "**" else str(token)
        node, run = _node(operator, [right]), left.tree
        if isinstance(run, Call) and run.function == operator and len(run.arguments) > 1:
            return _Node(Call(operator, (*run.arguments, right.tree)), max(left.depth, node.depth))
        return _node(operator, [left, right])


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


def _advice(text: str, place: int) -> str:
    """The likely cure for a syntax error at `place`."""
    before, found = text[:place], text[place : place + 1]
    bare = _QUOTED.sub("", before)
    unclosed = bare.count("(") - bare.count(")")
    if not found:
        finished = bare.rstrip()[-1:] not in set("+-*/:^|~,&=<>")
        return "add the missing ')'" if unclosed > 0 and finished else "a term must follow"
    if found in "`'\"":
        return "close the quote, and put an operator such as + between terms"
    if found == ")" and unclosed <= 0:
        return "it closes no '('"
    if found == "=":
        return "write response ~ terms, and == to compare"
    if found == "~":
        return "a formula has one ~, outside all parentheses"
    if found in "$[":
        return "name the column alone, or in `backticks` if this is part of its name"
    if found in "+-*/:^|)&<>":
        return "a name or a number is missing before it"
    return "join terms with +, and put a name with spaces or symbols in `backticks`"


def parse(text: str) -> Expression:
    """The tree of a formula, or of an expression with no `~`."""
    from lark import UnexpectedInput

    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula is over {MAX_LENGTH:,} characters; '.' names all columns")
    plain = _plain(text)
    try:
        tree: Expression = _parser().parse(plain).tree
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", None) == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        cause = "ends too soon" if ended else f"has an unexpected {text[place]!r}"
        before = text[max(place - 30, 0) : place]
        raise InputError(
            f"the formula {cause} at character {place + 1}, after {before!r}; "
            + _advice(plain, place)
        ) from None
    return tree


def number_label(value: float) -> str:
    """A number as R prints it: 15 digits, in the shorter of fixed and scientific notation."""
    if value - value != 0:
        return str(value)
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.lstrip("-").replace(".", "")) - 1 - int(exponent)
    return min(f"{value:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}", key=len)


def label(tree: Expression) -> str:
    """The expression as R would print it, which is the name of its term."""
    if isinstance(tree, Name):
        plain = re.fullmatch(_NAME, tree.name) and tree.name not in _TRUTH
        return tree.name if plain else f"`{tree.name}`"
    if isinstance(tree, Constant):
        if isinstance(tree.value, bool):
            return str(tree.value).upper()
        return f'"{tree.value}"' if isinstance(tree.value, str) else number_label(tree.value)
    parts = [label(argument) for argument in tree.arguments]
    if tree.function == "(":
        return f"({parts[0]})"
    if tree.function[0] not in "+-*/^:%<>=!&|~":
        parts += [f"{keyword} = {label(value)}" for keyword, value in tree.keywords]
        return f"{tree.function}({', '.join(parts)})"
    if len(parts) == 1:
        return tree.function + parts[0]
    return (tree.function if tree.function in _UNSPACED else f" {tree.function} ").join(parts)


def column_names(tree: Expression) -> list[str]:
    """The names that an expression reads, in order."""
    if not isinstance(tree, Call):
        return [tree.name] if isinstance(tree, Name) else []
    children = [*tree.arguments, *(value for _, value in tree.keywords)]
    return [name for child in children for name in column_names(child)]
