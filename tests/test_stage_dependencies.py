"""A stage's `deps` match its imports, so that no code change leaves a stale output."""

import ast
from pathlib import Path

import grimp
import pytest
from ruamel.yaml import YAML

PROJECT_DIRECTORY = Path(__file__).parents[1]
STAGES = YAML(typ="safe").load(PROJECT_DIRECTORY / "dvc.yaml")["stages"]


@pytest.fixture(scope="module")
def import_graph():
    return grimp.build_graph("aspectgraph", exclude_type_checking_imports=True, cache_dir=None)


def get_module_path(module_name):
    path = Path("src", *module_name.split("."))
    return path / "__init__.py" if (PROJECT_DIRECTORY / path).is_dir() else path.with_suffix(".py")


def find_imported_paths(script_path, import_graph):
    """Return `script_path` and the project files that it imports, directly or transitively."""
    paths = {script_path}
    for node in ast.walk(ast.parse((PROJECT_DIRECTORY / script_path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module_names = [node.module]
        elif isinstance(node, ast.Import):
            module_names = [alias.name for alias in node.names]
        else:
            continue
        for module_name in module_names:
            sibling_path = script_path.with_name(f"{module_name}.py")
            if module_name in import_graph.modules:
                modules = {module_name, *import_graph.find_upstream_modules(module_name)}
                paths.update(map(get_module_path, modules))
            elif (PROJECT_DIRECTORY / sibling_path).exists():
                paths |= find_imported_paths(sibling_path, import_graph)
    return paths


@pytest.mark.parametrize("stage_name", STAGES)
def test_stage_deps_match_imports(stage_name, import_graph):
    imported_paths = find_imported_paths(Path("stages", f"{stage_name}.py"), import_graph)
    dependencies = [Path(dependency) for dependency in STAGES[stage_name]["deps"]]

    undeclared_paths = [
        path for path in imported_paths if not any(map(path.is_relative_to, dependencies))
    ]
    unused_modules = [
        path for path in dependencies if path.suffix == ".py" and path not in imported_paths
    ]

    assert sorted(undeclared_paths) == []
    assert unused_modules == []
