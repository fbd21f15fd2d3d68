import re

import pytest
from paths import ROOT

from pet_loader import catalog, datasets, samplers, structures, transforms

PAGES = [
    path
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, data_root, tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PET_DATA_DIR", str(data_root))
    monkeypatch.setattr(catalog, "_registered", {})
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        # The shipped schedules are 90,000 iterations long.
        exec(example.replace(" in loader:", " in [next(iter(loader))]:"), names)
    assert set(names) - {"__builtins__"}


def test_every_pet_name_is_listed():
    page = (ROOT / "docs/pet-names.md").read_text()
    ours = {"Targets", "FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM"}
    names = {
        name for module in (datasets, samplers, structures, transforms) for name in module.__all__
    }
    assert {name for name in names - ours if f"`{name}`" not in page} == set()


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
