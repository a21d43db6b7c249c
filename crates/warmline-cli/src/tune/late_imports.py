"""Finds the imports that a program's own files make sooner than they need to.

Reads `{"packages": [...], "sources": [...]}` from standard input. It only parses the sources.
"""

from __future__ import annotations

import ast
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

IMPORT_LINE = re.compile(rb"^[ \t]*(?:import|from)\b.*", re.MULTILINE)


@dataclass
class LateImport:
    package: str
    places: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)


def walk(node: ast.AST, function: str | None = None) -> Iterator[tuple[ast.AST, str | None]]:
    """Each node, with the outermost function whose call runs it."""
    yield node, function
    is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
    for child in ast.iter_child_nodes(node):
        # Decorators, defaults and annotations run when the function is defined.
        is_body = is_function and isinstance(child, ast.stmt)
        yield from walk(child, function or (getattr(node, "name", None) if is_body else None))


def names_bound(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        its = [alias for alias in node.names if alias.name.split(".")[0] == package]
        return [alias.asname or package for alias in its]
    if isinstance(node, ast.ImportFrom) and not node.level:
        is_its = (node.module or "").split(".")[0] == package
        return [alias.asname or alias.name for alias in node.names if is_its]
    return []


def is_installed(source: Path) -> bool:
    in_packages = "site-packages" in source.parts or "dist-packages" in source.parts
    return in_packages or Path(ast.__file__).parent in source.parents


def late_imports(packages: list[str], sources: list[Path]) -> list[LateImport]:
    """Leaves out a package that a library imports too, or that a module's top level uses."""
    # Only installed packages count, as the program's own module may be what loads the model.
    installed = {part for source in sources if is_installed(source) for part in source.parts}
    found = {package: LateImport(package) for package in packages if package in installed}
    for source in sources:
        if not found:
            break
        code = source.read_bytes()
        import_lines = b" ".join(IMPORT_LINE.findall(code)).decode(errors="replace")
        mentioned = (found.keys() - set(source.parts)).intersection(
            re.findall(r"\w+", import_lines)
        )
        nodes = list(walk(ast.parse(code))) if mentioned else []
        for package in mentioned:
            imports = [node for node, inside in nodes if not inside and names_bound(node, package)]
            names = {name for node in imports for name in names_bound(node, package)}
            uses = [at for node, at in nodes if isinstance(node, ast.Name) and node.id in names]
            if imports and (is_installed(source) or "*" in names or None in uses):
                del found[package]
                continue
            late = found[package]
            late.places += [f"{source.name}:{getattr(node, 'lineno', 0)}" for node in imports]
            late.functions = list(dict.fromkeys([*late.functions, *filter(None, uses)]))
    return [late for late in found.values() if late.places]


asked = json.load(sys.stdin)
answers = late_imports(asked["packages"], [Path(source) for source in asked["sources"]])
json.dump([asdict(answer) for answer in answers], sys.stdout)
