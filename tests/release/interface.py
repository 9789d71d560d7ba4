"""Reading what an installed release offers to programs."""

import json
import re
import subprocess
from contextlib import contextmanager

from tests.waiting import until

_CLIENT = """
import inspect, json
from rigci import Client

def describe(member):
    if inspect.isclass(member):
        errors = [name for name in names if inspect.isclass(getattr(client, name))]
        return {"bases": [name for name in errors if issubclass(member, getattr(client, name))]}
    return signature(member) if callable(member) else {}

def signature(function):
    return {"parameters": [
        {"name": one.name, "kind": one.kind.name,
         "default": None if one.default is one.empty else repr(one.default)}
        for one in inspect.signature(function).parameters.values()
    ]}

client = Client("http://ci.example.org", "")
names = [name for name in dir(client) if name[0] != "_" or name in ("__enter__", "__exit__")]
members = {name: describe(getattr(client, name)) for name in names}
print(json.dumps({"Client": signature(Client), **members}))
"""

# Each line of its input is a command line, for a process of its own that has its libraries loaded.
_FORKER = """
import gc, json, os, runpy, sys
import pydantic, rich.console, sqlalchemy, typer
from rigci import Client

gc.freeze()
for line in sys.stdin:
    sys.argv, env, cwd, printed = json.loads(line)
    if not (pid := os.fork()):
        os.environ.update(env)
        os.chdir(cwd)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(printed, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        runpy.run_path(sys.argv[0], run_name="__main__")
        sys.exit()
    os.write(1, b"%d\\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


@contextmanager
def forking(farm):
    """A function like `farm.rigci`, for a hundred commands that would mostly be importing."""
    argv, printed = [farm.program.with_name("python"), "-P", "-c", _FORKER], farm.folder / "printed"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = farm.env | {"TYPER_USE_RICH": "0"}
    with subprocess.Popen(argv, env=env, text=True, **pipes) as forker:

        def rigci(*words, env=None, cwd=None, exits=(0,)):
            order = [[farm.program, *map(str, words)], env or {}, cwd or farm.folder, printed]
            print(json.dumps(order, default=str), file=forker.stdin, flush=True)
            assert int(forker.stdout.readline()) in exits, words
            return printed.read_text()

        yield rigci


def describe(farm, release, runs):
    """Every snapshot, by name. `farm` is new, and gets the release's data."""
    farm.clone(release)
    farm.unpack(release)
    farm.serve()
    with forking(farm) as rigci:
        return {
            "help": commands(rigci),
            "client": client(farm),
            "schema": json.loads(farm.rigci("schema")),
            "openapi": farm.get("/openapi.json"),
            "outputs": outputs(farm, rigci, release, runs),
        }


def client(farm):
    python = farm.program.with_name("python")
    return json.loads(subprocess.check_output([python, "-c", _CLIENT], cwd=farm.folder))


def commands(rigci):
    """The arguments and flags of every command, by its words."""
    found, level = {}, ["rigci"]
    while level:
        texts = [rigci(*name.split()[1:], "--help") for name in level]
        found |= zip(level, map(parse_help, texts), strict=True)
        level = [f"{name} {sub}" for name in level for sub in found[name].pop("commands")]
    return found


def parse_help(text):
    def entries(heading):
        section = re.search(rf"^{heading}:\n((?:  .*\n|\n(?=  ))+)", text, re.MULTILINE)
        for entry in re.split(r"^  (?=\S)", section[1] if section else "", flags=re.MULTILINE)[1:]:
            head, *prose = re.split(r"\s{2,}", entry.strip())
            yield head, " ".join(prose)

    arguments = [
        {"name": head.split()[0], "many": "..." in word, **_parameter(head, prose)}
        for (head, prose), word in zip(
            entries("Arguments"),
            re.sub(r"COMMAND \[ARGS\]\.\.\.", "", text.split("\n\n")[0])
            .split("[OPTIONS]")[1]
            .split(),
            strict=True,
        )
    ]
    flags = {}
    for head, prose in entries("Options"):
        names, value = re.fullmatch(r"(-[\w-]+(?:(?:, | / )-[\w-]+)*) ?(.*)", head).groups()
        about = {"takes a value": bool(value), **_parameter(head, prose)}
        flags |= dict.fromkeys(re.split(", | / ", names), about)
    names = [head for head, _ in entries("Commands")]
    return {"arguments": arguments, "flags": flags, "commands": names}


def _parameter(head, prose):
    """In the words of JSON Schema. Whatever is missing is not limited."""
    about = {}
    if choices := re.search(r"<(\S+\|\S+)>", head):
        about["enum"] = choices[1].split("|")
    notes = re.search(r"\[([^\[\]]*)\]$", prose)
    for note in notes[1].split("; ") if notes else ():
        if note == "required":
            about["needed"] = True
        elif note.startswith("default: "):
            about["default"] = note.removeprefix("default: ")
        else:
            if least := re.search(r"([\d.]+)<=?x|x>=?([\d.]+)", note):
                about["minimum"] = float(least[1] or least[2])
            if most := re.search(r"x<=?([\d.]+)", note):
                about["maximum"] = float(most[1])
    return about


def outputs(farm, rigci, release, runs):
    """A sample of what each command prints with `--json`, by the command's words."""
    found = {}

    def ask(command, *words, exits=(0,), **options):
        printed = rigci(*command.split(), *words, "--json", exits=exits, **options)
        found[f"rigci {command}"] = shape(value := json.loads(printed))
        assert value, f"rigci {command} printed nothing to compare"
        return value

    config = ("--config", farm.config)
    ask("queue")
    farm.work(["spare"])
    until(lambda: farm.client.runs(flow="nightly")[0]["id"] != runs["nightly"])
    # The lists of tests leave out those that have not run lately.
    farm.finish("ci")
    for command in ("show", "report", "logs", "artifacts"):
        ask(command, runs["pull"])
    ask("wait", runs["pull"], exits=(1,))
    ask("bisect", runs["red"])
    ask("green", "project")
    for command in ("runs", "tests", "devices", "workers", "schedules", "incidents", "audit"):
        ask(command)
    ask("tests show", "pool")
    ask("tests mute", "conv", "--until", "1d")
    ask("tests unmute", "conv")
    unserved = ask("trigger", "project", "unserved")["id"]
    ask("cancel", unserved)
    ask("rerun", unserved)
    ask("approve", runs["fork"])
    ask("incidents close", ask("incidents open", "No power")["id"])
    for action in ("pause", "resume"):
        ask(f"schedules {action}", "project", "nightly")
    for action in ("reserve", "release", "quarantine", "restore"):
        ask(f"devices {action}", "sim-1")
    for action in ("drain", "resume"):
        ask(f"workers {action}", "lab-1")
    ask("token create", "guest", "--role", "user", *config)
    ask("token list", *config)
    ask("token revoke", "guest", *config)
    ask("doctor", *config, exits=(0, 3))
    ask("backup", "backup.tar.gz", *config)
    (farm.folder / "empty.yml").write_text("data: ./empty\n")
    ask("restore", release / "backup.tar.gz", "--config", "empty.yml")
    (farm.folder / "report.tap").write_text("1..2\nok 1 - relu\nnot ok 2 - pool\n")
    ask("results", "report.tap", exits=(1,))
    local = {"cwd": farm.checkout, "env": {"RIGCI_URL": "", "RIGCI_TOKEN": ""}}
    ask("run", "nightly", **local)
    ask("init", "gtest-adb", **local)
    (farm.checkout / ".rigci/broken.yml").write_text("jobs: 3\n")
    ask("lint", exits=(2,), **local)
    return dict(sorted(found.items()))


def shape(value, path="$", found=None):
    """The types of a JSON value's parts, by path. A null may stand for any type."""
    found = {} if found is None else found
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean"}
    seen = set() if value is None else {kinds.get(type(value), "number")}
    found[path] = sorted({*found.get(path, ()), *seen})
    if isinstance(value, dict):
        for key, part in value.items():
            shape(part, f"{path}.{key}", found)
    elif isinstance(value, list):
        for part in value:
            shape(part, f"{path}[]", found)
    return found
