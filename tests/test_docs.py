"""The manual is true: its tutorial works, its examples load, and what it names exists."""

import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from rigci import Client
from rigci.flows.loader import load_flow
from rigci.flows.schema.flow import FlowFile
from rigci.flows.schema.job import Job
from rigci.flows.wire.status import Reason, Verdict
from rigci.flows.yamlfile import keys_of, load_file
from rigci.orchestrator.config.server import ServerConfig
from rigci.workers.config import WorkerConfig
from scripts.tables import DOCS, command_line, current_pages
from tests.programs import ROOT
from tests.rigci.commands import runner

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), *ROOT.glob("examples/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return (DOCS / page).read_text(encoding="utf-8")


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(read(page))


def inline(page, *types):
    return [one for token in tokens(page) for one in token.children or () if one.type in types]


def blocks(page, *languages):
    return [one.content for one in tokens(page) if one.type == "fence" and one.info in languages]


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch, capsys):
    """Files are saved and commands run in order. A sample of output shows a run's verdicts."""
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    rigci, seen = runner(capsys), []
    for section in re.split(r"^## ", read("tutorial.md"), flags=re.M):
        status = re.search(r"The exit status is (\d)", section)
        fences = r"(?:Save this as\s`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```"
        for name, language, text in re.findall(fences, section, re.M | re.S):
            if name:
                Path(name).write_text(text)
            elif language == "sh":
                for program, *arguments in map(shlex.split, text.splitlines()):
                    if program == "rigci":
                        done = rigci(*arguments)
                        assert done.status == int(status[1] if status else 0), done
                    elif program == "cd":
                        monkeypatch.chdir(*arguments)
                    else:
                        subprocess.run([program, *arguments], check=True)
            else:
                assert language == "text"
                shown = dict(re.findall(r"^. (\S+) in test\n  ([a-z-]+),", text, re.M))
                run = rigci("show", rigci("runs", "--json").json[0]["id"], "--json").json
                found = [failure for job in run["jobs"] for failure in job["failures"]]
                assert {failure["test"]: failure["verdict"] for failure in found} == shown
                assert all(verdict in done.out for verdict in shown.values())
                seen.append((done.status, sorted(shown.values())))
    assert seen == [(0, []), (0, []), (1, ["broken-trunk", "new"]), (0, ["broken-trunk"])]


@each_page
def test_flows_and_configs_load(page, tmp_path):
    """An example may be a whole file, or the keys of a job, of a step list or of a worker."""
    for text in blocks(page, "yaml"):
        if text.startswith("- "):
            text = f"steps:\n{text}"
        keys = yaml.load(text, yaml.BaseLoader).keys()
        file = tmp_path / "example.yml"
        if keys <= keys_of(Job).keys():
            job = text if "steps" in keys else f"{text}steps: [run: make]"
            load_flow(("jobs:\n a:\n" + re.sub(r"(?m)^", "  ", job)).encode(), file.name)
        elif "jobs" in keys or keys <= keys_of(FlowFile).keys():
            rest = "" if "jobs" in keys else "jobs: {a: {steps: [run: make]}}"
            load_flow((text + rest).encode(), file.name)
        elif "repos" in keys or keys <= keys_of(ServerConfig).keys():
            file.write_text(text)
            load_file(file, ServerConfig)
        elif "scrape_configs" not in keys:
            file.write_text(text if "name" in keys else f"name: a\nserver: http://a\n{text}")
            load_file(file, WorkerConfig)


@each_page
def test_commands_and_their_flags_exist(page):
    examples = blocks(page, "sh") + re.findall(r"(?m)^\$ (.*)", "".join(blocks(page, "console")))
    examples += [code.content for code in inline(page, "code_inline")]
    for words in re.findall(
        r"(?m)(?:^|\$\(|server |^  )rigci ([a-z][^#)\n]*)", "\n".join(examples)
    ):
        name, *rest = words.split()
        command = command_line()[name]
        if rest and re.fullmatch("[a-z]+", rest[0]) and hasattr(command, "commands"):
            command = command.commands[rest[0]]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        given = {word for word in words.partition(" -- ")[0].split() if word.startswith("--")}
        assert given <= {*flags, "--help"}, words


def test_tables_of_keys_and_flags_are_current():
    pages = current_pages()
    stale = [page.name for page, text in pages.items() if text != read(page)]
    assert not stale, "run `make docs`"
    tables = re.findall(r"(?m)^<!-- .* -->\n((?:\|.*\n)+)", "".join(pages.values()))
    unexplained = re.findall(r"(?m)^\| (`.*?`) .*\| \|$", "".join(tables))
    assert not unexplained, "write what these keys mean"


def test_a_table_follows_the_schema_and_keeps_what_was_written(tmp_path):
    page = shutil.copytree(DOCS, tmp_path / "docs") / "reference/flows.md"
    rows = ["`gone` | | No such key.", "`tolerance` | `7%` | Ours."]
    table = "".join(f"| {row} |\n" for row in ["Key | Default | Meaning", "-|-|-", *rows])
    page.write_text(f"{read(page)}\n<!-- keys: Metric -->\n{table}", encoding="utf-8")
    made = current_pages(tmp_path)[page].splitlines()
    assert made[-3:-1] == ["|---|---|---|", "| `tolerance` | `0%` | Ours. |"]
    assert made[-1].startswith("| `better` | required |")


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("troubleshooting.md", Reason),
        ("glossary.md", Verdict),
        ("reference/api.md", [name for name in vars(Client) if name[0] != "_" and name != "close"]),
    ],
)
def test_every_public_word_is_explained(page, words):
    assert [word for word in words if not re.search(rf"`(Client\.)?{word}[`(]", read(page))] == []


def links(page):
    found = [
        one.attrs.get("href") or one.attrs["src"] for one in inline(page, "link_open", "image")
    ]
    return [link.partition("#")[::2] for link in found if not re.match(r"https?:", link)]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, one in enumerate(parsed) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    listed = {DOCS / path for path, _ in links(DOCS / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == {DOCS / "README.md"}


@each_page
def test_paths_of_the_repository_exist(page):
    ours = r"(benchmarks|deploy|docs|examples|flows|orchestrator|rigci|scripts|tests|workers)/"
    named = [code.content for code in inline(page, "code_inline")]
    paths = [path for path in named if re.fullmatch(rf"{ours}([a-z0-9_./-]*(/|\.\w+))?", path)]
    # The one file that the reader makes.
    paths = [path for path in paths if path != "deploy/server.env"]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architecture_names_every_package():
    page = read("explanation/architecture.md")
    tops = [ROOT / top for top in ("flows", "orchestrator", "rigci", "workers")]
    files = [Path(at, "__init__.py") for top in tops for at, _, _ in os.walk(top)]
    packages = [file.parent.relative_to(ROOT).as_posix() for file in files if file.exists()]
    assert [package for package in packages if f"`{package}/`" not in page] == []
