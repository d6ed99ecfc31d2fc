import re

from testbed.server import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_guide_quotes_the_example_that_is_compiled():
    example = " ".join((ROOT / "examples/connector/notes.cpp").read_text().split())
    quoted = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/connectors.md").read_text(), re.S)
    assert [" ".join(code.split()) in example for code in quoted] == [True] * 3


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text()
            headings = [heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", text, re.M)]
            assert not anchor or anchor in headings, (page.name, file, anchor)
