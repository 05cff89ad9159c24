#!/usr/bin/env python3
"""Installs and uses kvcontract as a user with no rights, in a bare root file system of Debian 11.

`wheel` and `archive` take what scripts/release built. `conda` builds the last commit from its git
URL, in the environment of environment.yml. The script needs root, debootstrap and micromamba.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT, WORK

SYSTEM = WORK / "debian-11"
HOME = Path("/home/user")
NOBODY = "65534"
# So that its clients reach the same registries as this machine's do.
NETWORK_FILES = (
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/pip.conf",
    "/etc/ssl/certs/ca-certificates.crt",
)
NETWORK_VARIABLES = ("SSL_CERT_FILE", "PIP_CERT", "CURL_CA_BUNDLE", "https_proxy", "no_proxy")
CREATE = "micromamba create --quiet --yes --override-channels --channel conda-forge"

COMPOSE = "../compose/compose.yaml"
# Arguments, the exit code, and words of the report.
USES = (
    ("check model.json server.json model.mlir", 1, "error[kv-head-count]"),
    ("check model.json mended.json model.mlir", 0, "pass:"),
    (f"check {COMPOSE}", 0, "pass:"),
    (f"check {COMPOSE} --env CONTEXT=32768", 1, "error[context-within-model]"),
    ("fuzz --kernel simd --cases 20", 0, "pass"),
)


def outside(path: Path | str) -> Path:
    return SYSTEM / Path(path).relative_to("/")


def run(command: str, exit_code: int = 0) -> str:
    enter = [
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        f"--root={SYSTEM}",
        f"--wd={HOME}/source/fixtures/shortfin",
    ]
    enter += ["--setuid", NOBODY, "--setgid", NOBODY]
    variables = {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
    variables |= {"HOME": str(HOME), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    done = subprocess.run(
        [*enter, "sh", "-ec", command],
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode != exit_code:
        sys.exit(f"{done.stdout}failed: `{command}` gave {done.returncode}")
    return done.stdout


def prepare(dist: Path) -> None:
    if not SYSTEM.exists():
        subprocess.run(["debootstrap", "--variant=minbase", "bullseye", SYSTEM], check=True)
    for name in filter(os.path.exists, NETWORK_FILES):
        outside(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, outside(name))
    shutil.copy(shutil.which("micromamba") or sys.exit("no micromamba"), outside("/usr/local/bin"))

    home = outside(HOME)
    for folder in ("source", "dist", "wheel", "conda"):
        shutil.rmtree(home / folder, ignore_errors=True)
    subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", ROOT, home / "source"], check=True)
    if dist.exists():
        shutil.copytree(dist, home / "dist")
    subprocess.run(["chown", "--recursive", f"{NOBODY}:{NOBODY}", home], check=True)


def use(program: str) -> None:
    for arguments, exit_code, words in USES:
        if words not in (report := run(f"{program} {arguments}", exit_code)):
            sys.exit(f"{report}failed: `{arguments}` does not say `{words}`")


def wheel() -> None:
    # Debian 11's own Python is 3.9.
    run(f"{CREATE} --prefix ~/wheel python=3.10 pip")
    run("~/wheel/bin/pip install --quiet --no-index --find-links ~/dist kvcontract")
    use("~/wheel/bin/kvcontract")
    use("~/wheel/bin/python -m kvcontract")


def archive() -> None:
    run("tar --extract --file ~/dist/kvcontract-*-x86_64.tar.gz --directory ~/dist")
    use("~/dist/kvcontract-*-x86_64/bin/kvcontract")


def conda() -> None:
    run(f"{CREATE} --prefix ~/conda --file ~/source/environment.yml")
    run(f"micromamba run --prefix ~/conda pip install --quiet git+file://{HOME}/source")
    use("~/conda/bin/kvcontract")


def main() -> None:
    ways = {way.__name__: way for way in (wheel, archive, conda)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="+", choices=ways)
    parser.add_argument("--dist", type=Path, default=ROOT / "build/dist")
    arguments = parser.parse_args()
    prepare(arguments.dist)
    for name in arguments.ways:
        ways[name]()
        print(f"{name} passed", flush=True)


if __name__ == "__main__":
    main()
