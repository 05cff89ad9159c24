"""Which files --output replaces."""

import json
import shutil
import signal
import subprocess
import time

import pytest
from harness import PROGRAM, ROOT
from report_samples import SAMPLES, lay_out, render

EXTENSIONS = {"text": "txt", "json": "json", "sarif": "sarif", "junit": "xml", "markdown": "md"}
EXTENSIONS["html"] = "html"
OLD_REPORTS = ROOT / "fixtures/reports-0.1.0"
CONFIG = '{"model_type": "llama", "num_hidden_layers": 2}'
OLD_TEXT = (OLD_REPORTS / "report.txt").read_text()
OLD_SARIF = json.loads((OLD_REPORTS / "report.sarif").read_text())
OLD_JUNIT = (OLD_REPORTS / "report.xml").read_text()
OTHER_RUN = {"tool": {"driver": {"name": "lint"}}, "results": []}
OTHER_CASE = '<testcase name="test_a" classname="a"/>\n'
OTHER_SUITE = '<testsuite name="a" tests="1" failures="0" errors="0" skipped="0">\n'
OTHER_SUITE += OTHER_CASE + "</testsuite>\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(CONFIG)


def status(*words):
    return subprocess.run([PROGRAM, *words], capture_output=True).returncode


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("other.json", CONFIG),
        ("other.json", '{"verdict": "guilty", "schema": 1}'),
        ("README.md", "## kvcontract\n\nHow we use it.\n"),
        ("summary.md", (OLD_REPORTS / "report.md").read_text() + "\nOur own notes.\n"),
        ("requirements.txt", "numpy\n"),
        ("job.txt", "Building...\n" + OLD_TEXT),
        ("notes.txt", "pass: hunter\n"),
        ("index.html", "<!DOCTYPE html>\n<title>kvcontract: a review</title>"),
        ("tests.xml", '<?xml version="1.0"?>\n<testsuites name="pytest" tests="1"></testsuites>'),
        ("scan.sarif", (OLD_REPORTS / "report.sarif").read_text().replace('"kvcontract"', '"a"')),
        ("both.sarif", json.dumps(OLD_SARIF | {"runs": [*OLD_SARIF["runs"], OTHER_RUN]})),
        ("both.xml", OLD_JUNIT.replace("</testsuites>", OTHER_SUITE + "</testsuites>")),
        ("cases.xml", OLD_JUNIT.replace("<testcase", OTHER_CASE + "<testcase", 1)),
        ("notes.txt", OLD_TEXT.replace("\n\n", "\n    ask the team\n\n")),
        ("notes.txt", OLD_TEXT.split("compared")[0] + "  1. ask the team\n"),
    ],
)
@pytest.mark.parametrize("more", [[], ["--no-such-option"]])
def test_another_file_is_left_whole(tmp_path, name, text, more):
    (tmp_path / name).write_text(text)
    (tmp_path / f"link-{name}").symlink_to(name)
    assert status("check", "model", "--output", name, *more) == 2
    assert status("check", "model", "--output", f"link-{name}", *more) == 2
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize("extension", EXTENSIONS.values())
def test_an_empty_file_or_a_report_of_the_first_release_is_replaced(tmp_path, extension):
    empty, old = tmp_path / f"empty.{extension}", tmp_path / f"old.{extension}"
    empty.touch()
    shutil.copy(OLD_REPORTS / f"report.{extension}", old)
    assert status("check", "model", "--output", empty, "--output", old) == 0
    assert old.read_text() == empty.read_text() != ""


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_of_report_is_replaced(tmp_path, name):
    (tmp_path / "samples").mkdir()
    lay_out(tmp_path / "samples")
    reports = render(tmp_path / "samples", name)
    for form, extension in (EXTENSIONS | {"github": "txt"}).items():
        (tmp_path / f"r.{extension}").write_text(reports[form])
        assert status("check", "model", "--output", f"r.{extension}") == 0, reports[form]


def test_a_toy_replaces_only_a_toy(tmp_path):
    (tmp_path / "other.json").write_text(CONFIG)
    assert status("toy", "model", "--output", "toy.json", "--output", "other.json") == 2
    assert status("toy", "--output", "model/config.json") == 2
    assert (tmp_path / "other.json").read_text() == CONFIG
    assert (tmp_path / "model/config.json").read_text() == CONFIG

    assert status("toy", "model", "--output", "toy.json") == 0
    assert status("toy", "model", "--set", "block_count=7", "--output", "toy.json") == 0
    assert json.loads((tmp_path / "toy.json").read_text())["num_hidden_layers"] == 7

    edited = json.dumps(json.loads((tmp_path / "toy.json").read_text()) | {"vocab_size": 128256})
    (tmp_path / "toy.json").write_text(edited)
    assert status("toy", "model", "--output", "toy.json") == 2
    assert (tmp_path / "toy.json").read_text() == edited


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_no_pass(tmp_path, ending):
    def verdict():
        return json.loads((tmp_path / "r.json").read_text())["verdict"]

    assert (status("fuzz", "--cases", "1", "--output", "r.json"), verdict()) == (0, "pass")
    run = subprocess.Popen([PROGRAM, "fuzz", "--time", "60", "--output", "r.json"])
    while run.poll() is None and verdict() == "pass":
        time.sleep(0.01)
    run.send_signal(ending)
    assert (run.wait(), verdict()) == (-ending, "unchecked")
