"""Installs releases of AutoAWQ side by side, without the GPU stack that they ask for."""

from __future__ import annotations

import subprocess
from pathlib import Path

import harness

REQUIREMENTS = ["torch", "numpy", "setuptools", "wheel"]


def python() -> Path:
    return harness.environment("autoawq", REQUIREMENTS)


def folder_of(release: str) -> Path:
    """The folder that holds that release's `awq`."""
    folder = harness.WORK / "autoawq" / release
    if not folder.exists():
        options = ["--quiet", "--no-deps", "--no-build-isolation", f"--target={folder}"]
        install = [str(python()), "-m", "pip", "install", *options, f"autoawq=={release}"]
        subprocess.run(install, check=True)
    return folder
