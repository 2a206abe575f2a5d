"""Rules of the source that import-linter does not check."""

import ast
from collections import defaultdict
from pathlib import Path

import surewhy

SOURCE = Path(surewhy.__file__).parent


def test_no_class_name_means_two_things():
    homes = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            is_alias = isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias"
            if isinstance(node, ast.ClassDef) or is_alias:
                homes[node.target.id if is_alias else node.name].append(str(path.relative_to(SOURCE)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1 and name[0] != "_"} == {}
