"""The report as JUnit XML: a suite for each routing, and a test for each case."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from swarm.comparison.report.table import describe_failure
from swarm.support.text import clean

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def junit_of(report: dict[str, Any]) -> str:
    failures: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for failure in report["failures"]:
        failures.setdefault((failure["routing"], failure["case"]), []).append(failure)
    suites = Element("testsuites", name=report["team"])
    for name in report["routings"]:
        suite = SubElement(suites, "testsuite", name=f"{report['team']}.{name}")
        for case in report["results"]:
            runs = [run for turn in case["turns"] for run in turn["runs"][name]]
            seconds = f"{sum(run['seconds'] for run in runs):.3f}"
            test = SubElement(suite, "testcase", name=case["id"], classname=suite.attrib["name"], time=seconds)
            if own := failures.get((name, case["id"])):
                kind = "error" if any(run["error"] and not run["changed"] for run in runs) else "failure"
                summary = f"{own[0]['check']}: expected {own[0]['expected']}, got {own[0]['got']}".partition("\n")[0]
                texts = ("\n".join(describe_failure(failure, report["repeat"])) for failure in own)
                SubElement(test, kind, message=summary).text = "\n\n".join(texts)
    for element in (*suites, suites):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(list(element.iter(tag)))))
    indent(suites)
    text = _NOT_XML.sub("\ufffd", clean(tostring(suites, encoding="unicode")))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
