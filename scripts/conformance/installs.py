#!/usr/bin/env python3
"""Installs the last commit in each way that docs/installing.md gives, and uses what it gets.

Each way has a clean virtual environment and a folder away from the checkout. Five of them build
from source, so have ccache installed. `lint` needs actionlint on the PATH, `hub` the network, and
`macos` llvm-nm and a finished build without CUDA, whose sources it compiles again.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from harness import PROGRAM, ROOT, WORK, run_inside

TOOLS = ["build", "check-jsonschema", "mypy", "pre-commit", "pyyaml", "ziglang==0.15.2"]
WAYS = ["wheel", "target", "hub", "git", "pre_commit", "action", "gitlab", "lint", "macos"]
RUNTIMES = re.compile(r"(linux-vdso|ld-linux[-\w]*|lib(c|m|dl|pthread|gcc_s|stdc\+\+))\.so")
LIBRARY_HEADERS = r"CLI|dlpack|fmt|hwy|nlohmann|pugi\w+\.hpp|rapidcheck(\.h)?|re2|toml\+\+|yaml-cpp"
LIBRARY_SYMBOL = re.compile(r"__Z[A-Z]+(4pugi|2rc|3re2|4YAML)|_iconv(_open|_close)?$")
HUB_MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"

USER_PROGRAM = """
import kvcontract

result = kvcontract.report("model", runtime="vllm", settings={"tensor_parallel": 2})
memory = result.raise_for_errors().deployment.memory
assert memory is not None and memory.bytes_per_token == 15360
assert kvcontract.check("model", runtime="vllm", runtime_flags="-tp 5").errors


def mistyped() -> None:  # mypy --strict reports an ignore that is not needed
    kvcontract.check("model", runtime=3)  # type: ignore[arg-type]
"""


def require(holds: object, what: object) -> None:
    if not holds:
        sys.exit(f"failed: {what}")


class Installs:
    def __init__(self, folder: Path, pythons: list[str]) -> None:
        self.folder, self.pythons = folder, pythons
        self.source, self.project = folder / "source", folder / "project"
        self.tools = Path(sys.executable).parent
        ours = ("KVCONTRACT_PROGRAM", "KVCONTRACT_PYTHON", "PYTHONPATH")
        self.variables = {name: value for name, value in os.environ.items() if name not in ours}
        self.variables |= {"TMPDIR": str(folder), "PRE_COMMIT_HOME": str(folder / "pre-commit")}
        if shutil.which("ccache"):  # with the same relative paths, only the first build compiles
            self.variables.setdefault("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
            self.variables |= {"CCACHE_BASEDIR": str(folder), "SKBUILD_BUILD_DIR": "build/wheel"}

        (self.project / "model").mkdir(parents=True)
        shutil.copy(ROOT / "fixtures/stacks/dense.json", self.project / "model/config.json")
        (self.project / "user.py").write_text(USER_PROGRAM)
        self.run("git", "init", "--quiet")
        self.run("git", "clone", "--quiet", ROOT, self.source)
        self.revision = self.run("git", "-C", self.source, "rev-parse", "HEAD").strip()

    def run(self, *words: str | Path, exit_code: int = 0, **variables: str) -> str:
        done = subprocess.run(
            words,
            cwd=self.project,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        require(done.returncode == exit_code, f"{words} gave {done.returncode}\n{done.stdout}")
        return done.stdout

    def environment(self, *requirements: str | Path, python: str = sys.executable) -> Path:
        """The bin/ of a new virtual environment."""
        folder = Path(tempfile.mkdtemp(dir=self.folder, prefix="environment "))
        self.run(python, "-m", "venv", folder)
        if requirements:
            self.run(folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements)
        return folder / "bin"

    def example(self, name: str) -> str:
        text = (self.source / "examples/ci" / name).read_text()
        text = text.replace("OWNER/kvcontract@REVISION", "./")
        text = text.replace("REPOSITORY_URL", self.source.as_uri())
        return re.sub(r"\bREVISION\b", self.revision, text)

    def set_kv_heads(self, count: int) -> None:
        """Of its 24 query heads, 6 may be KV heads and 5 may not."""
        path = self.project / "model/config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"num_key_value_heads": count}))

    def use(self, programs: Path) -> None:
        """With no PATH, as nothing else on the machine may be needed."""
        check: list[str | Path] = [programs / "kvcontract", "check", "model", "--runtime", "vllm"]
        self.run(*check, PATH="")
        self.run(*check, "--", "-tp", "5", exit_code=1, PATH="")
        self.run(programs / "python", "user.py", PATH="")
        self.run(programs / "python", "-m", "kvcontract", "--version", PATH="")

    @functools.cached_property
    def built(self) -> Path:
        """A wheel, built from the source distribution so that this is tested too."""
        self.run(self.tools / "pyproject-build", "--outdir", self.folder / "dist", self.source)
        (wheel,) = (self.folder / "dist").glob("*.whl")
        return Path(shutil.copy(wheel, WORK))

    def wheel(self) -> None:
        print(f"{self.built} has {self.built.stat().st_size} bytes")
        require("-py3-none-linux_" in self.built.name, self.built.name)
        for python in self.pythons:
            programs = self.environment(self.built, python=python)
            self.use(programs)
        self.run(self.tools / "mypy", "--strict", "--python-executable", programs / "python", ".")
        refusal = self.run(programs / "kvcontract", "check", HUB_MODEL, exit_code=2)
        require(f"{programs}/python3 -m pip install huggingface_hub" in refusal, refusal)
        self.build_kernel(programs)

        libraries = [
            line.split()[0] for line in self.run("ldd", programs / "kvcontract").splitlines()
        ]
        require(all(RUNTIMES.match(Path(name).name) for name in libraries), libraries)
        names = zipfile.ZipFile(self.built).namelist()
        require(any(name.endswith("licenses/third-party/libre2-dev.txt") for name in names), names)

    def build_kernel(self, programs: Path) -> None:
        """Against the header and the CMake package in the environment."""
        build = self.folder / "kernel"
        search = f"-DCMAKE_PREFIX_PATH={programs.parent}"
        self.run("cmake", "-S", self.source / "examples/kernels", "-B", build, search)
        self.run("cmake", "--build", build)
        self.run("ctest", "--test-dir", build, "--no-tests=error")

    def target(self) -> None:
        python, site = self.environment() / "python", self.folder / "site"
        self.run(python, "-m", "pip", "install", "--quiet", "--target", site, self.built)
        self.run(python, "user.py", PATH="", PYTHONPATH=str(site))

    def hub(self) -> None:
        programs = self.environment(f"{self.built}[hub]")
        words = ["check", f"{HUB_MODEL}@main", "--runtime", "vllm", "--", "-tp"]
        text = self.run(programs / "kvcontract", *words, "2", exit_code=1)
        require(f"--> {HUB_MODEL}@main/config.json:" in text and "kinds of weight" in text, text)
        self.run(programs / "python", "-m", "kvcontract", *words, "3")

    def git(self) -> None:
        self.use(self.environment(f"git+{self.source.as_uri()}"))

    def pre_commit(self) -> None:
        (self.project / ".pre-commit-config.yaml").write_text(
            self.example("pre-commit-config.yaml")
        )
        self.run("git", "add", ".")
        hook: list[str | Path] = [self.tools / "pre-commit", "run", "--all-files"]
        self.run(*hook)
        self.set_kv_heads(5)
        require("num_key_value_heads" in self.run(*hook, exit_code=1), "the hook's finding")
        self.set_kv_heads(6)

    def action(self) -> None:
        from ci_runners import GithubRunner

        runner = GithubRunner(self.source, self.folder / "runner", self.variables)
        failed = runner.run(self.project, paths="model", runtime="vllm", args="-- -tp 5")
        require(failed.exit_code == 1 and failed.outputs["verdict"] == "fail", failed)
        require("::error file=model/config.json" in failed.log, failed)
        require("heads-divide-ranks" in failed.summary, failed)
        require(json.loads(Path(failed.outputs["sarif-file"]).read_text())["runs"], failed)
        self.run("kvcontract", "--version", PATH=failed.path_folders[0])
        # Neither the cached wheel nor a given one needs a compiler.
        runner.environment = self.variables | {"CMAKE_ARGS": "--no-such-option"}
        for inputs in ({}, {"wheel": str(self.built)}):
            passed = runner.run(self.project, paths="model", **inputs)
            require(passed.exit_code == 0 and passed.outputs["verdict"] == "pass", passed)

    def gitlab(self) -> None:
        from ci_runners import run_gitlab_job

        variables = self.variables | {"PATH": f"{self.environment()}:{os.environ['PATH']}"}
        for kv_heads, exit_code in ((5, 1), (6, 0)):
            self.set_kv_heads(kv_heads)
            done = run_gitlab_job(self.example("gitlab-ci.yml"), self.project, variables)
            require(done.returncode == exit_code, done)
            junit = (self.project / "kvcontract.xml").read_text()
            require(("<failure" in junit) == (exit_code == 1), junit)

    def lint(self) -> None:
        from ci_runners import action_as_workflow

        action, workflows = self.source / "action.yml", self.source / ".github/workflows"
        workflows.mkdir(parents=True, exist_ok=True)
        (workflows / "example.yml").write_text(self.example("github-workflow.yml"))
        (workflows / "steps.yml").write_text(action_as_workflow(action))
        self.run("actionlint", *workflows.iterdir())
        schema: list[str | Path] = [self.tools / "check-jsonschema", "--builtin-schema"]
        self.run(*schema, "vendor.github-actions", action)
        self.run(*schema, "vendor.gitlab-ci", self.source / "examples/ci/gitlab-ci.yml")
        hooks = self.source / ".pre-commit-hooks.yaml"
        self.run(self.tools / "pre-commit", "validate-manifest", hooks)

    def compile_for_macos(self, zig: list[str], target: list[str]) -> list[Path]:
        headers = self.folder / "headers"
        headers.mkdir()
        for path in Path("/usr/include").iterdir():
            if re.fullmatch(LIBRARY_HEADERS, path.name):
                (headers / path.name).symlink_to(path)
        commands = []
        ours = re.compile(r"/kvcontract(_(?!testing|cuda_emulator|fuzz|manual)\w+)?\.dir/")
        for unit in json.loads((PROGRAM.parent / "compile_commands.json").read_text()):
            if ours.search(unit["command"]):
                words = shlex.split(unit["command"].replace("-isystem ", "-isystem"))
                options = [word for word in words if word.startswith(("-D", "-I", "-isystem"))]
                options += ["-std=c++20", "-DFMT_HEADER_ONLY", f"-isystem{headers}"]
                commands.append(["c++", *options, unit["file"]])
        grammar = PROGRAM.parent / "shell_grammar"
        (library,) = grammar.glob("*/tree_sitter/core/lib")
        for source in [library / "src/lib.c", *grammar.glob("tree_sitter_bash-*/src/*.c")]:
            commands.append(["cc", f"-I{library}/include", f"-I{library}/src", str(source)])

        objects = [self.folder / f"{index}.o" for index in range(len(commands))]
        for command, path in zip(commands, objects, strict=True):
            self.run(*zig, *command, *target, "-c", "-o", path)
        return objects

    def macos(self) -> None:
        """Links the program with Zig's libc++ and libSystem. Nothing is run.

        Zig has no build of the other libraries, so their symbols, and no others, may be missing.
        """
        zig = [sys.executable, "-m", "ziglang"]
        target = ["-target", "aarch64-macos", "-w", "-g0", "-O0", "-fno-sanitize=all"]
        objects, program = self.compile_for_macos(zig, target), self.folder / "kvcontract"
        self.run(*zig, "c++", *target, "-Wl,-undefined,dynamic_lookup", *objects, "-o", program)
        symbols = self.run("llvm-nm", "-m", "--undefined-only", program)
        require("(from libSystem)" in symbols, symbols)
        missing = re.findall(r"external (\S+)(?: \(dynamically looked up\))?$", symbols, re.M)
        others = [name for name in missing if not LIBRARY_SYMBOL.match(name)]
        require(not others, f"macOS lacks {others}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=f"of {', '.join(WAYS)}")
    parser.add_argument("--python", action="append", help="install the wheel for these too")
    parser.add_argument("--wheel", type=Path, help="use this one, where a wheel is needed")
    arguments = parser.parse_args()
    if unknown := set(arguments.ways) - set(WAYS):
        parser.error(f"there is no way `{unknown.pop()}`")
    run_inside("installs", TOOLS)
    with tempfile.TemporaryDirectory(prefix="kvcontract-installs-") as folder:
        installs = Installs(Path(folder), [*(arguments.python or []), sys.executable])
        if arguments.wheel:
            installs.built = arguments.wheel.absolute()
        for way in arguments.ways or WAYS:
            start = time.monotonic()
            getattr(installs, way)()
            print(f"{way} passed in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
