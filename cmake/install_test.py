import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ["KVCONTRACT_PROGRAM"]).parent


def run(*words):
    return subprocess.run(words, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    done = run("cmake", "--install", BUILD, "--prefix", folder / "first")
    assert done.returncode == 0, done.stderr
    return (folder / "first").rename(folder / "moved here")


def test_each_file_is_where_its_reader_looks(prefix):
    assert run(prefix / "bin/kvcontract", "contracts", "vllm").returncode == 0
    for name, sign in {
        "man/man1/kvcontract.1": ".TH KVCONTRACT",
        "bash-completion/completions/kvcontract": "complete -F",
        "zsh/site-functions/_kvcontract": "#compdef kvcontract",
        "fish/vendor_completions.d/kvcontract.fish": "complete -c",
        "kvcontract/report.schema.json": "$schema",
        "doc/kvcontract/LICENSE": "Apache",
    }.items():
        assert sign in (prefix / "share" / name).read_text()


def test_a_kernel_builds_against_the_package_and_is_fuzzed(prefix, tmp_path):
    search = f"-DCMAKE_PREFIX_PATH={prefix}"
    for command in (
        ("cmake", ROOT / "examples/kernels", "-GNinja", f"-B{tmp_path}", search),
        ("cmake", "--build", tmp_path),
        ("ctest", "--test-dir", tmp_path, "--no-tests=error", "--output-on-failure"),
    ):
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_bare_machine_is_told_of_every_package_at_once(tmp_path):
    done = run(
        *("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"),
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path}",
        "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
        "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY",
    )
    assert done.returncode != 0
    named = re.search("sudo apt-get install (.*)", done.stderr)[1].split()
    group = re.search(r'\[build\]="([^"]*)', (ROOT / "scripts/install-packages").read_text())[1]
    assert set(named) | {"cmake", "ninja-build", "g++"} == set(group.split())
    assert ("g++" in named) == ("CXX" not in os.environ)
