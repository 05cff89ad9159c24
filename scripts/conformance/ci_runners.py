"""Runs action.yml and the GitLab example on this machine, as their runners would."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml  # type: ignore[import-untyped, unused-ignore]


@dataclass(frozen=True)
class ActionRun:
    exit_code: int
    log: str
    outputs: dict[str, str]
    summary: str
    path_folders: list[str]


class GithubRunner:
    """It knows only the expressions and the two cache actions that action.yml uses."""

    def __init__(self, action: Path, folder: Path, environment: Mapping[str, str]) -> None:
        self.action, self.folder, self.environment = action, folder, environment
        self.context: dict[str, str] = {}

    def run(self, workspace: Path, **inputs: str) -> ActionRun:
        action = yaml.safe_load((self.action / "action.yml").read_text())
        self.context = {
            f"inputs.{name}": inputs.get(name, declared["default"])
            for name, declared in action["inputs"].items()
        }
        temporary = self.folder / "temp"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(parents=True)
        files = {name: temporary / name for name in ("OUTPUT", "STEP_SUMMARY", "PATH")}
        for file in files.values():
            file.touch()
        variables = {
            **self.environment,
            **{f"GITHUB_{name}": str(file) for name, file in files.items()},
            "GITHUB_ACTION_PATH": str(self.action),
            "GITHUB_WORKSPACE": str(workspace),
            "RUNNER_TEMP": str(temporary),
        }
        exit_code, log = 0, ""
        for step in action["runs"]["steps"]:
            if exit_code != 0 or ("if" in step and not self.holds(step["if"])):
                continue
            if "uses" in step:
                outputs = self.use_cache(step["uses"], **self.filled(step["with"]))
            else:
                files["OUTPUT"].write_text("")
                done = bash(step["run"], workspace, variables | self.filled(step.get("env", {})))
                exit_code, log = done.returncode, log + done.stdout
                lines = files["OUTPUT"].read_text().splitlines()
                outputs = dict(line.split("=", 1) for line in lines)
            for name, value in outputs.items():
                self.context[f"steps.{step.get('id')}.outputs.{name}"] = value
        return ActionRun(
            exit_code,
            log,
            self.filled({name: output["value"] for name, output in action["outputs"].items()}),
            files["STEP_SUMMARY"].read_text(),
            files["PATH"].read_text().splitlines(),
        )

    def holds(self, condition: str) -> bool:
        tests = [test.split() for test in condition.split("&&")]
        return all(
            (self.context.get(name, "") == text.strip("'")) == (sign == "==")
            for name, sign, text in tests
        )

    def filled(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {
            name: re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self.context.get(found[1], ""), text)
            for name, text in templates.items()
        }

    def use_cache(self, uses: str, path: str, key: str) -> dict[str, str]:
        kept = self.folder / "cache" / key
        if uses.startswith("actions/cache/save@"):
            shutil.copytree(path, kept)
        elif kept.exists():
            shutil.copytree(kept, path)
            return {"cache-hit": "true"}
        return {}


def action_as_workflow(action_file: Path) -> str:
    """actionlint does not look into an action's steps, but does into a workflow's."""
    action = yaml.safe_load(action_file.read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {
        "runs-on": "ubuntu-24.04",
        "outputs": {name: output["value"] for name, output in action["outputs"].items()},
        "steps": action["runs"]["steps"],
    }
    return str(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}}))


def run_gitlab_job(
    text: str, workspace: Path, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    (job,) = yaml.safe_load(text).values()
    return bash("\n".join(job["script"]), workspace, {**environment, **job["variables"]})


def bash(script: str, folder: Path, variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
