"""Every `python` and `bash` block in the docs runs, in order. A `sh` block needs more than a test has."""

import glob
import re
import shlex
from pathlib import Path

import pytest

from running import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    text = page.read_text().replace("```sh\npip install . && ", "```bash\n")
    return re.findall(r"^```(python|bash)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "bash" else ():
            line, _, target = line.partition(" > ")
            program, *words = shlex.split(line, comments=True)
            assert program == "christoffel"
            done = command(*(name for word in words for name in (glob.glob(word) if "*" in word else [word])))
            assert done.status == 0, done.err
            if target:
                Path(target).write_text(done.out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
