"""Reads each format back with a parser that is not ours."""

import json
import os
import re
import subprocess
import unicodedata
from urllib.parse import unquote, unquote_to_bytes

import html5lib
import jsonschema
import junitparser
import pytest
from harness import PROGRAM, ROOT
from report_samples import PLANTED, PLANTED_FILE, SAMPLES, lay_out, render, run

every_sample = pytest.mark.parametrize("name", SAMPLES)
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples").resolve()
    lay_out(folder)
    return folder


@pytest.fixture(scope="module")
def reports(folder):
    return {name: render(folder, name) for name in SAMPLES}


def closed(schema):
    """The published schema allows later fields. Today's program must write none that it lacks."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    is_record = schema.get("type") == "object" and "properties" in schema
    rest = {"additionalProperties": False} if is_record else {}
    return rest | {key: closed(value) for key, value in schema.items()}


def sarif_run(report):
    return json.loads(report["sarif"])["runs"][0]


def junit_cases(report):
    return [
        case
        for suite in junitparser.JUnitXml.fromstring(report["junit"].encode())
        for case in suite
    ]


def annotations(text):
    """The lines that GitHub's runner takes as commands: level, properties and message."""
    commands = [re.match(r"\s*::(\S+?)(?: (.*?))?::(.*)", line) for line in text.splitlines()]
    return [
        (
            command[1],
            {key: unquote(value) for key, value in re.findall(r"(\w+)=([^,]*)", command[2] or "")},
            unquote(command[3]),
        )
        for command in commands
        if command
    ]


def page_of(html):
    return html5lib.HTMLParser(strict=True, namespaceHTMLElements=False).parse(html)


def markdown_page(report):
    extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough"]
    html = subprocess.check_output(
        ["cmark-gfm", "--unsafe", *extensions], input=report["markdown"], encoding="utf-8"
    )
    return page_of("<!DOCTYPE html><title></title>" + html).find("body")


def shown_text(report):
    """What a reader of each format sees."""
    return {
        "text": report["text"],
        "github": "\n".join(message for _, _, message in annotations(report["github"])),
        "sarif": "\n".join(result["message"]["text"] for result in sarif_run(report)["results"]),
        "junit": "\n".join(item.text for case in junit_cases(report) for item in case.result),
        "markdown": "".join(markdown_page(report).itertext()),
        "html": " ".join(" ".join(page_of(report["html"]).find(".//main").itertext()).split()),
    }


@every_sample
def test_json_follows_the_schema(reports, name):
    document = json.loads(reports[name]["json"])
    jsonschema.Draft202012Validator(closed(SCHEMA)).validate(document)
    assert document["verdict"] == SAMPLES[name].verdict


@pytest.mark.parametrize(
    "change",
    [
        {"verdict": "pass"},
        {"findings": []},
        {"tensors": [{"name": "cache"}]},
        {"settings": {"block_size": {"value": 16, "origin": {"line": 3}}}},
    ],
)
def test_the_schema_refuses_nonsense(reports, change):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    document = json.loads(reports["fail"]["json"]) | change
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(document)


@every_sample
def test_only_a_pass_looks_like_one(reports, name):
    report, verdict = reports[name], SAMPLES[name].verdict
    outcomes = {type(item) for case in junit_cases(report) for item in case.result}
    sarif = sarif_run(report)
    looks_bad = {
        "sarif": any(result["level"] == "error" for result in sarif["results"]),
        "junit": bool(outcomes & {junitparser.Failure, junitparser.Error}),
        "github": any(level == "error" for level, _, _ in annotations(report["github"])),
        "html": page_of(report["html"]).find(".//header").get("class") != "pass",
        "markdown": markdown_page(report).find(".//strong").text != "pass",
    }
    assert looks_bad == dict.fromkeys(looks_bad, verdict != "pass")
    assert (junitparser.Failure in outcomes) == (verdict == "fail")
    assert sarif["invocations"][0]["executionSuccessful"] == (junitparser.Error not in outcomes)
    assert all(result["locations"] for result in sarif["results"])


@every_sample
def test_junit_counts_its_cases(reports, name):
    stated = junitparser.JUnitXml.fromstring(reports[name]["junit"].encode())
    counted = junitparser.JUnitXml.fromstring(reports[name]["junit"].encode())
    counted.update_statistics()
    for one, other in [(stated, counted), *zip(stated, counted, strict=True)]:
        assert (one.tests, one.failures, one.errors) == (other.tests, other.failures, other.errors)
        assert one.tests > 0


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("fail", ["server.json:4:22", "4194304", "32 heads", "in place of", "count to 8"]),
        ("explain", ["error.log:1", "8 KV heads", "in place of attention_head_count_kv"]),
        ("fuzz-failure", ["seq_lens [", "--replay kvcontract-decode-"]),
        ("unreadable", ["absent.json", "No such file"]),
        ("strict-open", ["block_size", "--strict does not allow"]),
    ],
)
def test_each_format_reaches_the_fix(reports, name, parts):
    for form, text in shown_text(reports[name]).items():
        assert [part for part in parts if part not in text] == [], form


def test_a_finding_is_pinned_to_its_key(reports):
    place = sarif_run(reports["fail"])["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"] == {"uri": "server.json", "uriBaseId": "%SRCROOT%"}
    assert place["region"] == {"startLine": 4, "startColumn": 22, "endColumn": 24}
    [(_, properties, _)] = annotations(reports["fail"]["github"])
    assert [properties[key] for key in ("file", "line", "col")] == ["server.json", "4", "22"]


def test_sarif_explains_its_rules(reports):
    (rule,) = sarif_run(reports["fail"])["tool"]["driver"]["rules"]
    assert rule["id"] == "kv-head-count"
    assert "KV heads" in rule["shortDescription"]["text"]
    assert "Example: " in rule["help"]["text"] and "Fix: " in rule["help"]["text"]


def test_paths_start_at_the_top_of_the_checkout(folder, monkeypatch):
    def uri(working_folder):
        done = run(working_folder, f"check {folder}/model.json ../server.json --format sarif")
        [place] = json.loads(done.stdout)["runs"][0]["results"][0]["locations"]
        return place["physicalLocation"]["artifactLocation"]["uri"]

    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    assert uri(folder / "fleet") == (folder / "server.json").as_uri()
    monkeypatch.setenv("GITHUB_WORKSPACE", str(folder))
    assert uri(folder / "fleet") == "server.json"


def test_a_waiver_is_shown_and_fails_nothing(reports):
    report = reports["many"]
    deployments = json.loads(report["json"])["deployments"]
    [finding] = [item for each in deployments for item in each["findings"] if "waiver" in item]
    assert finding["severity"] == "note" and finding["waiver"].startswith(PLANTED)
    [result] = [result for result in sarif_run(report)["results"] if result["suppressions"]]
    assert result["suppressions"][0]["justification"] == finding["waiver"]
    outcomes = [item for case in junit_cases(report) for item in case.result]
    [skipped] = [item for item in outcomes if item.message.startswith("waived")]
    assert isinstance(skipped, junitparser.Skipped)
    for form in ("text", "github", "markdown"):
        assert re.search("waived.*kv-head-count.*stop-commands", report[form]), form


def test_deployments_that_pass_take_little_room(reports, tmp_path):
    lay_out(tmp_path, fleet_size=40)
    more = render(tmp_path, "many")
    for form in ("text", "github", "markdown"):
        assert more[form].count("\n") == reports["many"][form].count("\n"), form
    assert "of 43 deployments, 41 passed, 1 failed and 1 could not" in more["text"]
    assert "set attn_head_count to 8" in more["text"]


@pytest.mark.parametrize("name", ["planted", "planted-family", "many"])
def test_users_text_stays_text(reports, name):
    report = reports[name]
    for form, text in report.items():
        assert "stop-commands" in text, form
        kinds = {unicodedata.category(letter) for letter in text.replace("\n", "")}
        assert not kinds & {"Cc", "Cf", "Cn", "Zl", "Zp"}, form
        assert "##[" not in text, form
        assert all(properties.get("title") for _, properties, _ in annotations(text)), form
        assert bool(annotations(text)) == (form == "github")

    markdown = markdown_page(report)
    tags = {"body", "h2", "h3", "p", "strong", "code", "pre", "ul", "li"}
    assert {element.tag for element in markdown.iter()} <= tags
    for code in markdown.iter("code"):
        code.text = ""
    assert not re.search("[@#<*]|www", "".join(markdown.itertext()).replace(" * ", ""))

    page = page_of(report["html"])
    assert not page.findall(".//img") and not page.findall(".//*[@onerror]")
    assert "<img src=x onerror=alert(1)> ]]> &amp;" in shown_text(report)["html"]

    messages = shown_text(report)["sarif"]
    assert "{{0}}" in messages and "[a](b)" not in messages
    assert "<img src=x onerror=alert(1)> ]]> &amp;" in shown_text(report)["markdown"]


def test_a_files_name_survives_in_sarif(reports):
    [place] = sarif_run(reports["planted"])["results"][0]["locations"]
    uri = place["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w.%~-]+", uri) and unquote_to_bytes(uri) == os.fsencode(PLANTED_FILE)


def test_a_name_neither_splits_a_row_nor_starts_a_command(folder, tmp_path):
    name = "\u2003::error::a|b\\|c`|"
    runtime = f'format = 1\nname = {json.dumps(name, ensure_ascii=False)}\nextends = "paged"\n'
    (tmp_path / "odd.toml").write_text(runtime, encoding="utf-8")
    command = f"report dense.json --runtime all --contracts {tmp_path}"
    text = run(folder, command).stdout.decode()
    assert "error::a|b" in text and not annotations(text)
    table = markdown_page({"markdown": run(folder, command, "--format=markdown").stdout.decode()})
    rows = [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]
    assert [row[2] for row in rows if row[0] == name] == ["yes"]


def test_the_page_marks_the_factor_that_differs(reports):
    marks = page_of(reports["fail"]["html"]).findall(".//mark[@class='term']")
    marked = ["".join(mark.itertext()) for mark in marks]
    assert marked == ["1048576", "4194304", "8 heads", "32 heads"]


@pytest.mark.parametrize(("name", "shape"), [("fail", "256x1048576 f16"), ("shape", "9x16x6x128")])
def test_the_layout_names_a_dtype_only_if_one_is_known(reports, name, shape):
    assert f"It must be {shape}, for" in reports[name]["html"]


def test_the_memory_curve_follows_the_windows(reports):
    document = json.loads(reports["report"]["json"])
    layers, memory = document["model"]["layers"], document["memory"]

    def needed_bytes(tokens):
        kept = sum(min(tokens, layer["window"] or tokens) for layer in layers)
        return kept * memory["bytes_per_token"] / len(layers)

    longest = memory["context_tokens"]
    assert needed_bytes(longest) == memory["total_bytes"] < longest * memory["bytes_per_token"]
    line = re.search(r'<polyline class="needed" points="(.*?)"', reports["report"]["html"])[1]
    points = [[float(part) / 100 for part in point.split(",")] for point in line.split()]
    assert len(points) > 20 and points[-1][0] == 1
    for x, y in points[1:]:
        share = needed_bytes(x * longest) / (longest * memory["bytes_per_token"])
        assert 1 - y == pytest.approx(share, abs=2e-4)


def test_the_block_table_shows_the_wrong_token(reports):
    case = json.loads(reports["fuzz-failure"]["json"])["findings"][0]["case"]
    assert (case["seq_lens"], case["wrong_sequence"], case["wrong_token"]) == ([17], 0, 16)
    page = page_of(reports["fuzz-failure"]["html"])
    names = [name.text for name in page.findall(".//div[@class='page']/b")]
    assert names == [f"page {number}" for number in case["block_table"][0]]
    slots = [slot.get("class") for slot in page.findall(".//div[@class='slots']/i")]
    assert slots == ["cached"] * 16 + ["wrong"] + ["unused"] * 7


class TestOutputFiles:
    @pytest.fixture
    def here(self, tmp_path):
        lay_out(tmp_path)
        return tmp_path

    def test_a_link_stays_a_link(self, here):
        (here / "kept").touch()
        (here / "kept").chmod(0o600)
        (here / "a.md").symlink_to("kept")
        (here / "b.md").symlink_to("new")
        assert run(here, "check model.json --output a.md --output b.md").returncode == 0
        assert (here / "a.md").is_symlink() and (here / "kept").stat().st_mode & 0o777 == 0o600
        assert (here / "kept").read_text() == (here / "new").read_text() != ""

    def test_a_link_to_standard_output_adds_to_the_log(self, here):
        (here / "a.md").symlink_to("/dev/stdout")
        with (here / "job.log").open("w") as log:
            command = [PROGRAM, "check", "model.json", "--output", "a.md"]
            subprocess.run(command, cwd=here, stdout=log, check=True)
        assert re.search("^pass: .*^## kvcontract", (here / "job.log").read_text(), re.S | re.M)

    @pytest.mark.parametrize(
        ("target", "cause"),
        [
            ("/dev/full", b"No space"),
            ("a.md", b"symbolic links"),
            ("fleet", b"directory"),
            ("pipe", b"No such device"),
        ],
    )
    def test_what_cannot_be_written_is_exit_two(self, here, target, cause):
        os.mkfifo(here / "pipe")
        (here / "a.md").symlink_to(target)
        done = run(here, "check model.json --output a.md --output b.md")
        assert done.returncode == 2 and cause in done.stderr
        assert (here / "b.md").exists() and not list(here.glob("*.part"))

    @pytest.mark.parametrize(
        "command",
        [
            "check fleet/0.json",
            "check fleet",
            "check",
            "check fleet --oops",
            "explain fleet/0.json",
        ],
    )
    def test_an_input_is_never_replaced(self, here, command):
        before = (here / "fleet/0.json").read_bytes()
        (here / "link.json").symlink_to("fleet/0.json")
        for output in ("./fleet/0.json", "link.json"):
            assert run(here, command, "--output", output).returncode == 2
        assert (here / "fleet/0.json").read_bytes() == before

    def test_a_size_limit_leaves_the_old_report(self, here):
        old = (ROOT / "fixtures/reports-0.1.0/report.html").read_text()
        (here / "a.html").write_text(old)
        command = ["prlimit", "--fsize=1000", PROGRAM, "check", "model.json", "--output", "a.html"]
        done = subprocess.run(command, cwd=here, capture_output=True)
        assert done.returncode == 2 and b"too large" in done.stderr
        assert (here / "a.html").read_text() == old and not list(here.glob("*.part"))

    def test_a_closed_pipe_is_exit_two(self, here):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer) as pipe:
            command = [PROGRAM, "check", "model.json"]
            done = subprocess.run(command, cwd=here, stdout=pipe, stderr=subprocess.PIPE)
        assert done.returncode == 2 and b"standard output cannot be written" in done.stderr

    def test_standard_output_may_go_into_the_folder(self, here):
        with (here / "fleet/report.json").open("w") as report:
            subprocess.run([PROGRAM, "check", "fleet"], cwd=here, stdout=report, check=True)

    def test_a_config_in_utf16_is_not_replaced(self, here):
        (here / "fleet/0.json").write_text((here / "dense.json").read_text(), encoding="utf-16")
        before = (here / "fleet/0.json").read_bytes()
        assert run(here, "check fleet --output fleet/0.json").returncode == 2
        assert (here / "fleet/0.json").read_bytes() == before

    def test_a_usage_error_replaces_the_last_runs_report(self, here):
        (here / "model").mkdir()
        (here / "dense.json").rename(here / "model/config.json")
        for words, verdict in [("", "pass"), ("", "pass"), ("--oops", "unchecked")]:
            done = run(here, f"check model --output model/out.json --format json {words}")
            assert json.loads(done.stdout)["verdict"] == verdict
            assert (here / "model/out.json").read_bytes() == done.stdout
