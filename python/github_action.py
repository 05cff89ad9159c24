"""The steps of action.yml. Usage: github_action.py identify|install|check"""

import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
WORK = Path(os.environ["RUNNER_TEMP"], "kvcontract")
WHEELS = WORK / "wheels"


def append(variable: str, text: str) -> None:
    """To one of the files that the runner reads after a step."""
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text + "\n")


def identify() -> int:
    """Names the wheel's cache by content, as a branch or a tag may move."""
    digest = hashlib.sha256(repr(platform.freedesktop_os_release()).encode())
    for folder, folders, files in os.walk(SOURCE):
        folders[:] = sorted(name for name in folders if name[0] not in "._" and name != "build")
        for path in (Path(folder, name) for name in sorted(files)):
            digest.update(bytes(path.relative_to(SOURCE)) + b"\0" + path.read_bytes())
    key = f"kvcontract-{platform.machine()}-{digest.hexdigest()}"
    append("GITHUB_OUTPUT", f"folder={WHEELS}\nkey={key}")
    return 0


def install() -> int:
    # -I keeps the files of the repository that is being checked from passing for modules.
    subprocess.run([sys.executable, "-I", "-m", "venv", WORK / "venv"], check=True)
    pip = [str(WORK / "venv/bin/python"), "-I", "-m", "pip", "--quiet"]
    wheel = os.environ["INPUT_WHEEL"]
    if not wheel and not any(WHEELS.glob("*.whl")):
        subprocess.run([SOURCE / "scripts/install-packages", "build"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", WHEELS, SOURCE], check=True)
    if "://" not in wheel:
        wheel = Path(wheel or next(WHEELS.glob("*.whl"))).absolute().as_uri()
    subprocess.run([*pip, "install", f"kvcontract[hub] @ {wheel}"], check=True)

    # Later steps get the command, and keep their own Python.
    link = WORK / "bin/kvcontract"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(WORK / "venv/bin/kvcontract")
    append("GITHUB_PATH", str(link.parent))
    return 0


def argument_words(arguments: str) -> list[str]:
    """What follows `--` stays one string, which the program splits as a shell would."""
    own, *flags = re.split(r"(?<!\S)--(?!\S)", arguments, maxsplit=1)
    words = shlex.split(re.sub(r"\\\r?\n|^[ \t]*#.*", " ", own, flags=re.MULTILINE))
    return [*words, "--", flags[0] + " "] if flags else words


def check() -> int:
    lines = [line.strip() for line in os.environ["INPUT_PATHS"].splitlines()]
    words = ["./" + line if line.startswith("-") else line for line in lines if line]
    if runtime := os.environ["INPUT_RUNTIME"].strip():
        words += ["--runtime", runtime]
    try:
        words += argument_words(os.environ["INPUT_ARGS"])
    except ValueError as error:
        print(f"::error title=kvcontract::`args` cannot be split into words: {error}")
        append("GITHUB_OUTPUT", "verdict=unchecked")
        return 2

    reports = Path(tempfile.mkdtemp(dir=WORK))  # a job may use the action several times
    summary, sarif = reports / "summary.md", reports / "kvcontract.sarif"
    formats = ["--format", "github", "--output", str(summary), "--output", str(sarif)]
    status = subprocess.call([WORK / "bin/kvcontract", "check", *formats, *words])
    append("GITHUB_OUTPUT", "verdict=" + {0: "pass", 1: "fail"}.get(status, "unchecked"))
    if sarif.exists():
        append("GITHUB_OUTPUT", f"sarif-file={sarif}")
    if summary.exists():
        append("GITHUB_STEP_SUMMARY", summary.read_text(encoding="utf-8"))
    return status


if __name__ == "__main__":
    sys.exit({"identify": identify, "install": install, "check": check}[sys.argv[1]]())
