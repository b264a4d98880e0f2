"""The transitive imports of source files, found by static analysis."""

import ast
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

PACKAGE_NAME = "driftvol"


def find_imported_files(
    modules: Iterable[str], package_directory: Path, leaves: Collection[str] = ()
) -> list[Path]:
    """List the package's files that `modules` import, their own included.

    Lazy imports and imports inside functions count, since a job may reach them.

    Parameters
    ----------
    modules : iterable of str
        Dotted names, as `list_imports` gives them. Those outside the package are ignored.
    package_directory : Path
        The directory of the `driftvol` package.
    leaves : collection of str
        Modules whose own imports are not followed.

    Returns
    -------
    list of Path
        Sorted, without duplicates.
    """
    exports = list_imports((package_directory / "__init__.py").read_bytes())
    pending, visited, files = list(modules), set(), set()
    while pending:
        module = pending.pop()
        root, *parts = module.split(".")
        if root != PACKAGE_NAME or module in visited:
            continue
        visited.add(module)
        if file := _locate_module(parts, package_directory):
            files.add(file)
            pending += () if module in leaves else list_imports(file.read_bytes())
        elif len(parts) <= 1:
            # The root module only re-exports: follow the one name, or all for a bare import.
            name = parts[0] if parts else "*"
            pending += (export for export in exports if name in ("*", export.rpartition(".")[2]))
        if len(parts) > 1:
            pending.append(module.rpartition(".")[0])
    return sorted(files)


@cache
def list_imports(source: bytes) -> tuple[str, ...]:
    """List what `source` imports: "a.b" for both `import a.b` and `from a import b`."""
    return tuple(_iter_imports(ast.parse(source)))


def _locate_module(parts: list[str], package_directory: Path) -> Path | None:
    stem = package_directory.joinpath(*parts)
    candidates = (stem / "__init__.py", stem.with_suffix(".py")) if parts else ()
    return next((file for file in candidates if file.is_file()), None)


def _iter_imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names if not node.level)
    else:
        # Expressions contain no import statement, and are most of the tree.
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _iter_imports(child)
