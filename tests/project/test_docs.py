import re
import runpy
import shutil

import pytest
import yaml
from paths import CONFIGS, ROOT

from pet_loader import catalog, datasets, samplers, structures, transforms

PAGES = [
    path
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    if "```python" in path.read_text()
]


@pytest.fixture
def readers_folder(data_root, tmp_path, monkeypatch):
    """A working directory with `configs` and `data`, as the manual assumes."""
    shutil.copytree(CONFIGS, tmp_path / "configs")
    (tmp_path / "data").mkdir()
    for dataset in data_root.iterdir():
        (tmp_path / "data" / dataset.name).symlink_to(dataset)

    # The README's loop runs to the end of its schedule, which is 90,000 iterations as shipped.
    detection = tmp_path / "configs/faster_rcnn.yaml"
    keys = yaml.safe_load(detection.read_text())
    keys["SOLVER"]["SCHEDULER"]["TOTAL_ITERS"] = 2
    detection.write_text(yaml.safe_dump(keys))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_registered", {})
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_as_printed(page, readers_folder):
    """A page's examples build on each other, so they are pasted into one script."""
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(examples) == page.read_text().count("```python")
    script = readers_folder / "examples.py"
    script.write_text("\n".join(examples))
    runpy.run_path(str(script), run_name="__main__")


def test_every_pet_name_is_listed():
    page = "".join(
        (ROOT / f"docs/{name}.md").read_text()
        for name in ("reference/pet-names", "transforms", "records", "recipes", "storage")
    )
    ours = {"Targets", "FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM"}
    names = {
        name for module in (datasets, samplers, structures, transforms) for name in module.__all__
    }
    assert {name for name in names - ours if not re.search(f"`{name}[`(]", page)} == set()


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
