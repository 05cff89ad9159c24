"""Writes contracts/runtimes/sglang/tables.toml from the sources of each release.

A row of a table holds for the releases from `since` to `until`, numbered as the contract's `patch`.
"""

from __future__ import annotations

import ast
import itertools
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path

from harness import ROOT

sys.path.insert(0, str(ROOT / "scripts/flag_tables"))
from sglang_parser import LATEST, source_of

TABLES = ROOT / "contracts/runtimes/sglang/tables.toml"
SCRIPTS = [ROOT / f"scripts/flag_tables/sglang_{name}.py" for name in ("flags", "variables")]
FIRST_PATCH = -4  # 0.4.6
GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")


# Most files are the same in the next release.
parse = lru_cache(maxsize=400)(ast.parse)


class Models:
    """The classes in one release's `sglang.srt.models`."""

    def __init__(self, release: str) -> None:
        self.root = source_of(release)
        self.tree = cache(lambda path: parse(path.read_bytes()))

    def entries(self) -> Iterable[tuple[Path, str]]:
        for path in sorted((self.root / "sglang/srt/models").glob("*.py")):
            top = self.tree(path).body if "EntryClass" in path.read_text() else []
            outside = (each for each in top if not isinstance(each, ast.ClassDef | ast.FunctionDef))
            for node in itertools.chain.from_iterable(map(ast.walk, outside)):
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "EntryClass":
                    names = (each for each in ast.walk(node.value) if isinstance(each, ast.Name))
                    yield from ((path, name.id) for name in names)

    def method(self, path: Path, class_name: str, name: str) -> ast.FunctionDef | None:
        """The class's own, or the first that it inherits."""
        for node in self.tree(path).body if path.exists() else ():
            if isinstance(node, ast.ImportFrom) and node.module:
                for alias in node.names:
                    if (alias.asname or alias.name) == class_name:
                        folder = path.parent if node.level else self.root
                        module = folder / node.module.replace(".", "/")
                        source = module / "__init__.py" if module.is_dir() else f"{module}.py"
                        return self.method(Path(source), alias.name, name)
            if isinstance(node, ast.ClassDef) and node.name == class_name:
                own = (each for each in node.body if isinstance(each, ast.FunctionDef))
                bases = (self.method(path, ast.unparse(base), name) for base in node.bases)
                found = itertools.chain((each for each in own if each.name == name), bases)
                return next(filter(None, found), None)
        return None

    def has_stages(self, path: Path, class_name: str) -> bool:
        """As the model runner tells, unless the class insists on being the only stage."""
        forward = self.method(path, class_name, "forward")
        build = self.method(path, class_name, "__init__")
        alone = "assert self.pp_group.is_first_rank and self.pp_group.is_last_rank"
        takes = forward is not None and "pp_proxy_tensors" in ast.unparse(forward.args)
        return takes and not (build and alone in ast.unparse(build))

    def classes(self) -> dict[str, set[str]]:
        entries = list(self.entries())
        return {
            "own_classes": {name for _, name in entries},
            "staged_classes": {name for path, name in entries if self.has_stages(path, name)},
            "eagle3_targets": {
                name
                for path, name in entries
                if self.method(path, name, "set_eagle3_layers_to_capture")
            },
        }


def fallback_classes(packages: Path) -> dict[str, set[str]]:
    """The generating classes of transformers, by the attention and the plans that they take."""
    found: dict[str, set[str]] = defaultdict(set)
    for path in sorted(packages.glob("transformers/models/*/modeling_*.py")):
        text = path.read_text()
        names = {
            name for name in re.findall(r"(?m)^class (\w+)", text) if name.endswith(GENERATORS)
        }
        if "_supports_attention_backend = True" not in text:
            found["fallback_refused"] |= names
            continue
        configs = "".join(each.read_text() for each in path.parent.glob("configuration_*.py"))
        found["fallback_classes"] |= names
        for table, plan in (("fallback_sharded", "tp"), ("fallback_staged", "pp")):
            if f"base_model_{plan}_plan = {{" in configs:
                found[table] |= names
    return found


def keys_refused_in_yaml(release: str) -> set[str]:
    if not any(source_of(release).glob("sglang/srt/**/server_args_config_parser.py")):
        return set()
    script = ROOT / "scripts/flag_tables/sglang_parser.py"
    return set(subprocess.check_output([sys.executable, script, release], text=True).split())


def words(names: Iterable[str]) -> str:
    """With a space on either side of each, so that `in` finds a whole one."""
    lines = textwrap.wrap(" ".join(sorted(names)), 116, break_on_hyphens=False)
    return '""" \\\n' + "".join(f"  {line} \\\n" for line in lines) + '  """'


def rows(table: str, names_by_patch: Mapping[int, set[str]]) -> Iterable[str]:
    spans: dict[tuple[int, int], set[str]] = defaultdict(set)
    for name in set().union(*names_by_patch.values()):
        having = {patch for patch, names in names_by_patch.items() if name in names}
        for present, run in itertools.groupby(names_by_patch, having.__contains__):
            patches = list(run)
            if present:
                spans[patches[0], patches[-1]].add(name)
    yield f"{table} = ["
    for (since, until), names in sorted(spans.items()):
        yield f"{{ since = {since}, until = {until}, names = {words(names)} }},"
    yield "]"


def write_tables(packages: Path) -> None:
    """`packages` has the transformers that the newest release asks for."""
    tables: dict[str, dict[int, set[str]]] = defaultdict(dict)
    for patch, (release, post) in enumerate(LATEST.items(), FIRST_PATCH):
        classes = Models(release).classes()
        later = classes if post == release else Models(post).classes()
        for table, names in classes.items():
            tables[table][patch] = names
        for table in ("own_classes", "staged_classes"):
            tables[f"post_{table}"][patch] = later[table] - classes[table]
        tables["keys_refused_in_yaml"][patch] = keys_refused_in_yaml(release)
    always_own = set.intersection(*tables["own_classes"].values())
    lines = [
        "# Written by scripts/conformance/sglang_deployments.py --tables. Do not edit.",
        "format = 1",
        "\n[define]",
        *(line for table, by_patch in tables.items() for line in rows(table, by_patch)),
        *(
            f"{table} = [{words(names - always_own)}]"
            for table, names in fallback_classes(packages).items()
        ),
    ]
    TABLES.write_text("\n".join(lines) + "\n")
