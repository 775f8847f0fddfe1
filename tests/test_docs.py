"""The manual's `sh` and `python` blocks run, in order, in an empty folder per page."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import bananarig
from bananarig.cli import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page_path", PAGES, ids=lambda path: path.name)


def blocks(page_path, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page_path.read_text("utf-8"), re.S | re.M)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    return [
        words
        for line in text.replace("\\\n", " ").splitlines()
        if (words := shlex.split(line, comments=True))
    ]


@pytest.mark.parametrize(
    "page_path", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda path: path.name
)
def test_the_examples_run(page_path, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(page_path, "sh", "python"):
        if language == "python":
            exec(compile(text, str(page_path), "exec"), names)
            continue
        for words in commands(text):
            if words[0] == "bananarig":
                run(*words[1:])
            else:
                subprocess.run(words, check=True, timeout=120)


@each_page
def test_examples_that_need_hardware_or_data_name_real_things(page_path):
    for _, text in blocks(page_path, "py"):
        compile(text, str(page_path), "exec")
        assert set(re.findall(r"\bbananarig\.(\w+)\(", text)) <= set(bananarig.__all__)
    for _, text in blocks(page_path, "console"):
        for name, rest in re.findall(r"^(?:\$ )?bananarig (\w+)([^#\n]*)", text, re.M):
            known = {
                option
                for parameter in cli.get_command(None, name).params
                for option in parameter.opts + parameter.secondary_opts
            }
            assert set(re.findall(r"(?<!\S)--[\w-]+", rest)) <= known | {"--help"}, rest


@each_page
def test_links_lead_somewhere(page_path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page_path.read_text("utf-8")):
        path = page_path.parent / target if target else page_path
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
