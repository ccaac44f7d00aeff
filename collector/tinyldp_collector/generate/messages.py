"""Packs error messages into one string, since MicroPython spends some 50 bytes on each apart."""

import ast

from tinyldp_collector.generate.slim import LONGEST_INTERNED

TEXT = "_MESSAGES"


class MessagePacker(ast.NodeTransformer):
    """Replaces each long string in a function by a slice of `text`, to be named TEXT."""

    def __init__(self) -> None:
        self.text = ""
        self._in_function = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        before, self._in_function = self._in_function, True
        self.generic_visit(node)
        self._in_function = before
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if self._in_function and isinstance(node.value, str) and len(node.value) > LONGEST_INTERNED:
            return self._slice(node.value)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        template = "".join(map(_template, node.values))
        if not self._in_function or len(template) <= LONGEST_INTERNED:
            return node
        fields = [part for part in node.values if isinstance(part, ast.FormattedValue)]
        method = ast.Attribute(self._slice(template), "format")
        return ast.Call(method, [field.value for field in fields], [])

    def _slice(self, message: str) -> ast.expr:
        if message not in self.text:
            self.text += message
        start = self.text.index(message)
        return ast.parse(f"{TEXT}[{start}:{start + len(message)}]", mode="eval").body


def _template(part: ast.expr) -> str:
    """One part of an f-string as `str.format` takes it."""
    if isinstance(part, ast.FormattedValue):
        nameless = ast.FormattedValue(ast.Name("_"), part.conversion, part.format_spec)
        return ast.unparse(nameless).replace("_", "", 1)
    return str(ast.literal_eval(part)).replace("{", "{{").replace("}", "}}")
