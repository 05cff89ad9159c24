#!/usr/bin/env python3
"""Checks every kind of SARIF report against the official schema, and reads it with sarif-tools.

Usage: scripts/conformance/report_sarif.py SCHEMA
SCHEMA is sarif-2.1/schema/sarif-schema-2.1.0.json of the repository oasis-tcs/sarif-spec.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from harness import run_inside
from report_samples import SAMPLES, lay_out, render


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run_inside("report-sarif", ["jsonschema", "numpy", "rfc3986-validator", "sarif-tools"])
    import jsonschema
    from sarif.loader import load_sarif_file

    schema = json.loads(Path(sys.argv[1]).read_text())
    validator = jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker())
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lay_out(folder)
        for name, sample in SAMPLES.items():
            validator.validate(json.loads(render(folder, name)["sarif"]))
            records = load_sarif_file(str(folder / "out" / f"{name}.sarif")).get_records()
            errors = [record for record in records if record["Severity"] == "error"]
            assert bool(errors) == (sample.verdict != "pass"), name
            assert all(record["Location"] and record["Code"] for record in records), name
            print(f"{name}: valid, with {len(records)} results")


if __name__ == "__main__":
    main()
