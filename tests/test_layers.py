"""Packages import one way, and the contributors' page describes the code as it is."""

import ast
import pkgutil
import re

from helpers import ROOT

import modsed_cli

PACKAGE = ROOT / "modsed_cli"
PAGE = (ROOT / "docs" / "contributing.md").read_text("utf-8")
LAYERS = re.findall(r"^\| `(\w+)/` \|", PAGE, re.MULTILINE)


def imported_packages(path):
    """Also those that a function imports, or only a type annotation."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{each.name}" for each in node.names]
        else:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        for top, _, rest in (name.partition(".") for name in names):
            if top == "modsed_cli":  # the public functions at the top are those of api
                yield rest.partition(".")[0] if rest.partition(".")[0] in LAYERS else "api"


def test_the_page_lists_every_package():
    assert sorted(LAYERS) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_each_package_imports_only_those_below_it():
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {other}"
        for place, layer in enumerate(LAYERS)
        for path in (PACKAGE / layer).rglob("*.py")
        for other in imported_packages(path)
        if LAYERS.index(other) < place
    ]
    assert upwards == []


def test_the_tests_mirror_the_package():
    assert {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")} == set(LAYERS)


def test_every_function_that_the_page_names_exists():
    names = re.findall(rf"`((?:{'|'.join(LAYERS)})(?:\.\w+)+)`", PAGE)
    assert len(names) > 20 and all(callable(pkgutil.resolve_name(f"modsed_cli.{name}")) for name in names)


def test_the_version_is_the_changelogs_latest():
    latest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1]
    assert latest == modsed_cli.__version__
