"""Reports as SARIF 2.1.0, which CI services and editors read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cuferry import __version__
from cuferry._backends.cpu.symbols import Place
from cuferry._cli.reports import Report, nearby

_ROOT = "SRCROOT"


def sarif_log(reports: list[Report]) -> dict[str, Any]:
    rules = [{"id": kind} for kind in dict.fromkeys(report.kind for report in reports)]
    run = {
        "tool": {"driver": {"name": "cuferry", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "results": list(map(_result, reports)),
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def _result(report: Report) -> dict[str, Any]:
    return {
        "ruleId": report.kind,
        "level": report.severity,
        "message": {"text": f"{report.text}. {report.remedy}".strip()},
        "locations": [_location(report.place)] if report.place else [],
        "relatedLocations": [
            {"id": number, "message": {"text": note.text}, **_location(note.place)}
            for number, note in enumerate(report.notes)
        ],
    }


def _location(place: Place) -> dict[str, Any]:
    path = nearby(place).file
    if os.path.isabs(path):
        artifact = {"uri": Path(path).as_uri()}
    else:
        artifact = {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": place.line}}}
