"""`--report`: the JSON, the JUnit XML, and the page as headless Chromium draws it."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import gguf_files
import pytest
from scripted import ENVIRONMENT, scripted
from support import capped, failures, misbehaving, quantcheck, quantcheck_json

MARKUP = '</script><!--<script><img src=x onerror="document.body.remove()">]]>&amp;\'{{report}}'
CONTROLS = "\x1b[2J\x07\r\x9b\u202e\uffff"
SPELLED = r"\x1b[2J\x07\x0d\u009b\u202e"
VOID = {"meta", "img"}


class Page(HTMLParser):
    """out/report.html after its script has run, as a tree."""

    def __init__(self):
        super().__init__()
        browser = shutil.which("chromium")
        if browser is None:
            pytest.skip("there is no chromium: run ci/setup browser")
        drawn = subprocess.run(
            [
                *(browser, "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"),
                *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
                f"--user-data-dir={Path('profile').resolve()}",
                Path("out/report.html").resolve().as_uri(),
            ],
            capture_output=True,
            text=True,
            check=True,
            timeout=300,
        )
        self.builder = ElementTree.TreeBuilder()
        self.feed(drawn.stdout)
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag in VOID:
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    def all(self, path):
        return self.root.findall(f".//{path}")

    def texts(self, path):
        return ["".join(node.itertext()) for node in self.all(path)]


def reported(*arguments, **options):
    return quantcheck_json(*arguments, "--report", "out", **options)


def junit():
    return ElementTree.parse("out/junit.xml").getroot()


def test_the_json_is_versioned_and_is_what_json_prints():
    report = reported(*misbehaving("none"))
    assert (report["format"], report["version"]) == ("quantcheck-report", 1)
    assert json.loads(Path("out/report.json").read_text()) == report


def test_junit_has_a_test_for_each_property():
    report = reported(*misbehaving("overrun", "--suite", "moe", "--seed", 1), status=1)
    tests = {test.get("name"): test[0] for test in junit().iter("testcase")}
    assert list(tests) == [checked["id"] for checked in report["properties"]]
    assert tests["moe.reduce"].tag == "system-out"
    assert tests["moe.activation"].get("message") == "out-of-bounds-write in moe.activation"
    assert "quantcheck replay" in tests["moe.activation"].text
    assert "offered" in tests["moe.whole_path"].get("message")
    counts = [int(junit().get(name)) for name in ("tests", "failures", "errors", "skipped")]
    # The overrun also fails moe.stage_sizes and moe.fences.
    assert counts == [len(tests), 3, 0, len(tests) - 4]


def test_junit_fails_on_a_missed_edge_class():
    reported(*misbehaving("none", "--suite", "moe.reduce", "--cases", 1), status=1)
    assert junit().get("failures") == "1"


def test_a_folder_that_cannot_hold_a_report_is_refused_before_the_run():
    Path("out").write_text("mine")
    result = quantcheck(*misbehaving("none", "--report", "out"), status=2)
    assert "out: cannot hold a report" in result.stderr and result.stdout == ""
    assert Path("out").read_text() == "mine"


def test_a_report_that_does_not_fit_is_an_error_and_no_half_file():
    folder = "shard"
    quantcheck(*misbehaving("none", "--suite", "moe.reduce", "--report", folder))
    limit = Path(folder, "report.html").stat().st_size // 2
    result = capped("merge", folder, "--report", "out", file_bytes=limit)
    assert result.returncode == 2 and "report.html: cannot be written" in result.stderr
    assert sorted(os.listdir("out")) == ["junit.xml", "report.json"]


def test_the_page_shows_the_verdict_and_the_coverage():
    options = ["--suite", "loading.plain_lists", "--seed", 1]
    (checked,) = reported("run", *options)["properties"]
    page = Page()
    assert page.texts("h1") == ["Passed"] and not page.all("article")

    shapes = page.texts("section[@id='coverage']//thead//span")
    shown = {
        (row[0].text, shape): int(cell.text)
        for row in page.all("section[@id='coverage']//tbody/tr")
        for shape, cell in zip(shapes, row[1:], strict=True)
        if cell.text
    }
    assert shown == {(at["layout"], at["exclude"]): at["passed"] for at in checked["coverage"]}
    assert sum(shown.values()) == checked["passed"]
    assert not re.search(r"https?:|src=|href=|url\(|@import", Path("out/report.html").read_text())


def test_the_page_maps_a_failure_and_gives_the_reasons_for_skips():
    script = "if tokens > 1: result[1, 5] += 1; result[0, 2] = np.inf"
    options = [*scripted(script), "--suite", "moe.reduce"]
    report = reported(*options, status=1, env=ENVIRONMENT)
    page = Page()
    assert page.texts("h1") == ["Failed"]
    assert failures(report)[0]["message"] in page.texts("article//dd")

    cells = page.all("div[@class='map']/i")
    wrong = {
        at: cell.get("class") for at, cell in enumerate(cells) if cell.get("class") > "level-1"
    }
    assert (len(cells), wrong) == (2 * 32, {2: "level-5", 32 + 5: "level-4"})
    reasons = {reason for checked in report["properties"] for reason in checked["skips"]}
    assert reasons and reasons <= set(page.texts("section[@id='skips']//td"))


def test_the_page_stays_small_with_ten_thousand_cases():
    reported(*misbehaving("none", "--suite", "moe.activation", "--cases", 10_000, "--jobs", 2))
    assert Path("out/report.html").stat().st_size < 50_000
    assert Page().texts("header//dd") == ["10,000", "0", "0"]


def test_the_page_of_a_run_that_lacks_a_shard_does_not_say_passed():
    quantcheck(*misbehaving("none", "--seed", 2**63 - 1, "--shard", "1/2", "--report", "one"))
    reported("merge", "one", status=2)
    page = Page()
    assert page.texts("h1") == ["Incomplete"]
    assert all(words in page.texts("main")[0] for words in ("2/2 is missing", str(2**63 - 1)))


def test_hostile_text_stays_text_in_every_format():
    hostile = MARKUP + CONTROLS
    options = scripted(f"raise quantcheck.Refusal({hostile!r})", device=hostile)
    text = quantcheck(*options, "--report", "out", status=1, env=ENVIRONMENT).stdout
    assert text.count(MARKUP + SPELLED) == 2 and not set(text) & set("\x1b\x07\x9b\u202e")
    assert failures(json.loads(Path("out/report.json").read_text()))[0]["message"] == hostile
    assert MARKUP + SPELLED in junit().find(".//failure").text
    assert MARKUP + SPELLED in junit().find(".//property").get("value")
    page = Page()
    assert page.texts("main")[0].count(MARKUP + SPELLED) == 2
    assert not page.all("img") and len(page.all("script")) == 2


def test_a_tensor_name_that_is_not_utf8_breaks_no_report():
    path = gguf_files.write({"blk.0.<b>\x1b??.weight": [48, 64]})
    path.write_bytes(path.read_bytes().replace(b"??", b"\xff\xc3", 1))
    fails = "implementation.operation('kquant.matmul')(lambda call: 1 / 0)"
    scripted("", **{"kquant.types": "q8_0"})
    Path("scripted.py").write_text(Path("scripted.py").read_text() + fails)
    options = ["--impl", "scripted.py", "--checkpoint", path, "--report", "out"]
    text = quantcheck("run", *options, status=1, env=ENVIRONMENT).stdout
    spelled = "blk.0.<b>\\u001b\ufffd\ufffd.weight"
    assert spelled in text and spelled in junit().find(".//failure").text
    assert spelled in Path("out/report.json").read_text()


def test_the_page_draws_the_mutation_matrix_with_survivors_first():
    def bug(name, status, cells):
        return {"id": name, "title": "", "kind": "routing", "status": status, "cells": cells}

    bugs = [
        bug("caught", "killed", {"a": "killed", "b": "passed"}),
        bug("free", "survived", {"b": "missed"}),
    ]
    report = {"mutation": {"tests": ["a", "b"], "bugs": bugs, "problems": ["b is never red"]}}
    quantcheck(*misbehaving("none", "--suite", "moe.reduce", "--report", "out"))
    file = Path("out/report.html")
    file.write_text(re.sub('(?<=json">).*(?=</script>)', json.dumps(report), file.read_text()))
    page = Page()
    assert page.texts("h1") == ["Failed"] and "b is never red" in page.texts("main/p")
    assert [[cell.text for cell in row] for row in page.all("tbody/tr")] == [
        ["free", "survived", None, "✕"],
        ["caught", "killed", "●", "○"],
    ]
