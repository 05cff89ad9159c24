"""`fuzz --op sequence` on classes in Python, through the program."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PAGED = (Path(__file__).parents[2] / "examples/caches/paged.py").read_text()
CONTIGUOUS = """
import numpy as np

class Cache:
    def __init__(self, sizes):
        rows = (sizes.batch_size, sizes.max_seq_len, sizes.attention_head_count_kv)
        self.parts = [np.zeros((*rows, n), "f2") for n in (sizes.key_length, sizes.value_length)]
        self.length = 0

    def append(self, sequences, key, value):
        for part, new in zip(self.parts, (key, value)):
            part[:, self.length : self.length + new.shape[1]] = new
        self.length += key.shape[1]

    def roll(self, sequences, tokens):
        self.parts = [np.roll(part, -tokens, axis=1) for part in self.parts]
        self.length -= tokens

    def resize(self, batch_size):
        self.parts = [np.resize(part, (batch_size, *part.shape[1:])) for part in self.parts]

    def read(self, sequence):
        return [part[sequence, : self.length] for part in self.parts]
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KVCONTRACT_PYTHON", sys.executable)


def run(words):
    ran = subprocess.run([*words, "--format=json"], capture_output=True, text=True, check=False)
    return ran.returncode, json.loads(ran.stdout)


def fuzz(source, *options, old="", new=""):
    assert old in source
    Path("cache.py").write_text(source.replace(old, new).replace("PagedCache", "Cache"))
    sizes = ["--set=attention_head_count=1,2", "--set=key_length=1,4", "--set=value_length=1,4"]
    program = os.environ["KVCONTRACT_PROGRAM"]
    kernel = ["--op=sequence", "--kernel=cache.py:Cache", "--seed=1"]
    return run([program, "fuzz", *kernel, *sizes, *(options or ["--cases=300"])])


@pytest.mark.parametrize(
    ("source", "unused"),
    [(PAGED, {"resize"}), (CONTIGUOUS, {"allocate", "fork", "copy-on-write", "free", "attend"})],
    ids=["paged", "contiguous"],
)
def test_a_sound_class_passes_and_the_report_counts_its_steps(source, unused):
    status, report = fuzz(source, "--cases=30")
    assert (status, report["fuzz"]["cases"]) == (0, 30)
    assert {kind for kind, n in report["fuzz"]["reached"]["steps"].items() if n == 0} == unused


@pytest.mark.parametrize(
    ("source", "old", "new", "steps", "words"),
    [
        (PAGED, "self.users[table[-1]] > 1", "False", 5, "at step 5, the"),
        (PAGED, "self.users[self.tables.pop(sequence)] -= 1", "pass", 6, "MemoryError"),
        (CONTIGUOUS, "axis=1", "axis=2", 3, "but should be"),
        (CONTIGUOUS, "self.length -= tokens", "pass", 3, "shape"),
        (CONTIGUOUS, "self.length -= tokens", "__import__('os').abort()", 2, "SIGABRT"),
    ],
    ids=["no-copy", "leak", "wrong-axis", "wrong-length", "crash"],
)
def test_a_fault_shrinks_and_replays(source, old, new, steps, words):
    status, report = fuzz(source, old=old, new=new)
    [finding] = report["findings"]
    assert status == 1
    assert len(finding["case"]["steps"]) <= steps
    assert words in " ".join(finding["notes"])
    status, again = run(shlex.split(finding["replay"]))
    assert (status, again["findings"][0]["case"]) == (1, finding["case"])


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("def read", "def look", "`read` or `attend`"),
        ("def resize", "def fork", "needs `allocate` too"),
        ("self.length = 0", "raise NotImplementedError('too odd')", "too odd"),
    ],
)
def test_a_class_that_cannot_be_tested_does_not_pass(old, new, reason):
    status, report = fuzz(CONTIGUOUS, "--cases=3", old=old, new=new)
    assert status == 2
    assert reason in report["unchecked"][0]["reason"]
