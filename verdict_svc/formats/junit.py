"""JUnit XML: a test case for the verdict, and a failing one for each provider to declare and for irreducible debt."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cagework_core.text import show
from cagework_core.values.report import Report, Verdict
from verdict_svc import wording
from verdict_svc.formats import human


def render(report: Report) -> str:
    return render_all([report])


def render_all(reports: Sequence[Report]) -> str:
    root = Element("testsuites", name="cagework")
    root.extend([_suite(report) for report in reports])
    indent(_counted(root))
    # As ASCII with character references, the text is right in whatever encoding it is written.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _suite(report: Report) -> Element:
    name = f"cagework.{show(report.name)}" if report.name else "cagework"
    element = Element("testsuite", name=name)
    properties = SubElement(element, "properties")
    for key in ("verdict", "output_hash", "policy_digest"):
        SubElement(properties, "property", name=key, value=show(str(getattr(report, key))))

    verdict = SubElement(element, "testcase", classname=name, name="hermetic")
    if report.verdict is Verdict.HERMETIC:
        SubElement(verdict, "system-out").text = human.render(report)
    else:
        tag = "failure" if report.verdict is Verdict.IMPURE else "error"
        SubElement(verdict, tag, type=report.verdict.value, message=wording.summary(report)).text = human.render(report)
    for provider, findings in human.debt_by_provider(report).items():
        title = f"declare {show(provider)}" if provider else "irreducible debt"
        case = SubElement(element, "testcase", classname=name, name=title)
        failure = SubElement(case, "failure", type=findings[0].kind.value, message=wording.sentence(findings[0]))
        failure.text = "\n".join(map(wording.sentence, findings))
    return _counted(element)


def _counted(element: Element) -> Element:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    return element
