"""What stands in for each of the usual actions."""

import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

from rigci.flows import yamltree
from rigci.flows.errors import InputError
from rigci.flows.expressions import OPENING
from rigci.flows.expressions.scope import FIXED
from rigci.flows.expressions.syntax import call, literal, parse_template, spell, uses
from rigci.flows.paths import is_below
from rigci.flows.yamlfile import read_bytes
from rigci.flows.yamltree import Map
from rigci.importer import scripts
from rigci.importer.expressions import Translator, outcomes
from rigci.importer.source import UnconvertibleError, keys, listed, placed, possible, word

LIBRARY = ".rigci/lib/github"
"""Where the files of this package's `lib` go."""

_PULL = "github.event.pull_request.head"
_TESTED = {"github.sha", "github.ref", "github.ref_name", "github.head_ref"}
_TESTED |= {f"{_PULL}.sha", f"{_PULL}.ref"}
_OWN = {"github.repository", f"{_PULL}.repo.full_name"}
_ADVICE = {
    r"github-script|labeler|stale|lock-threads|codeql|scorecard|dependency-review|attest|-pages": (
        "works on GitHub itself; keep this job in GitHub Actions, and delete it here"
    ),
    r"pypi-publish|aws-credentials|google-github-actions/auth|azure/login": (
        "signs in as GitHub Actions; do that in a `run` step, with a secret"
    ),
    r"/(setup|install|get)-|-setup|msvc-dev-cmd": (
        "sets up a tool; install that on the workers, or in a `run` step"
    ),
    "": "is an action, and rigci runs none; write what it does as a `run` step",
}

Step = dict[str, Any] | None
"""None where the job's own keys do the work."""


class Use:
    """A step's use of an action. An input that nothing asks for keeps it from being converted."""

    def __init__(self, step: Map, translator: Translator) -> None:
        self.step, self.translator, self.findings = step, translator, translator.findings
        self.action, _, self.version = word(step["uses"]).partition("@")
        self.given = {name.lower(): word(text) for name, text in keys(step.get("with")).items()}
        self._unread = set(self.given)

    def take(self, *names: str) -> str:
        """The first of these inputs as it is written. The others make no difference on rigci."""
        self._unread -= set(names)
        return self.given.get(names[0], "").strip()

    def late(self, *names: str) -> str:
        return self.translator.text(self.take(*names), late=True)

    def library(self, file: str, *names: str, **more: str) -> Step:
        given = {name: self.late(name) for name in names} | more
        given = placed({k: v for k, v in given.items() if v}, keys(self.step.get("with")).lines)
        return {"uses": f"./{LIBRARY}/{file}.yml", **({"with": given} if given else {})}

    def script(self, written: str) -> Step:
        script, env = scripts.translate(written, "bash", self.translator)
        return {"run": script, "shell": "bash", "env": env}

    def convert(self) -> Step:
        if not (convert := _ACTIONS.get(self.action.lower())):
            why = next(why for pattern, why in _ADVICE.items() if re.search(pattern, self.action))
            raise UnconvertibleError(f"{self.action} {why}")
        step = convert(self)
        self.check()
        return step

    def check(self) -> None:
        if self._unread:
            raise UnconvertibleError(
                f"rigci has nothing for `{min(self._unread)}` of {self.action}; "
                "remove it and import again, or write a `run` step"
            )


def _checkout(use: Use) -> Step:
    use.take("lfs", "persist-credentials", "fetch-tags", "filter", "show-progress", "clean")
    use.take("sparse-checkout", "sparse-checkout-cone-mode", "set-safe-directory")
    translator, repository, ref = use.translator, use.take("repository"), use.take("ref")
    own = repository.lower() in ("", translator.repository.name.lower())
    own = own or outcomes(parse_template(repository)) <= _OWN
    tested = not ref or outcomes(parse_template(ref)) <= _TESTED
    if own and _PULL in ref:
        translator.note("a pull request's merge is tested, unless the server has `test: head`")
    path = "" if use.take("path") in (".", "./") else use.late("path")
    use.findings.checkout |= own
    if own and tested and not path:
        use.take("token")
        submodules = translator.text(use.take("submodules"))
        use.findings.submodules = submodules.replace("recursive", "true") * (submodules != "false")
        job = str(translator.where.job.get("steps"))
        if use.take("fetch-depth") != "0" or "origin/" not in job:
            return use.library("checkout", "submodules") if _follows_a_checkout(use) else None
        # A workspace has the history, but no branches.
        fetch = "git fetch --quiet origin '+refs/heads/*:refs/remotes/origin/*'"
        back = 'git checkout --quiet --force --detach "$GITHUB_SHA"'
        if _follows_a_checkout(use):
            return {"run": f"{back}\n{fetch}\n", "shell": "sh"}
        return {"run": fetch}
    use.take("fetch-depth")
    other = "" if own else use.late("repository")
    ref = "" if own and tested else use.late("ref")
    if own and not path:  # The ref may well turn out to be the tested commit.
        use.findings.submodules = "true" * (use.given.get("submodules") in ("true", "recursive"))
    return use.library("checkout", "submodules", repository=other, ref=ref, path=path)


def _follows_a_checkout(use: Use) -> bool:
    """Then the workspace may hold another commit by now."""
    steps = listed(use.translator.where.job.get("steps"))
    earlier = takewhile(lambda one: one is not use.step, steps)
    return any(
        word(one.get("uses")).startswith("actions/checkout")
        and word(keys(one.get("with")).get("path")) in ("", ".", "./")
        for one in map(keys, earlier)
    )


def _reads_a_step(key: str, use: Use) -> bool:
    """Its output, or a variable that it sets."""
    steps = str(use.translator.where.job.get("steps"))
    return any(
        read.name == "steps"
        or (read.name == "env" and re.search(rf"\b{re.escape(read.keys[0])}(=|<<)", steps))
        for read in uses(parse_template(key))
        if read.keys
    )


def _cache_paths(use: Use) -> Iterator[str]:
    for line in filter(None, map(str.strip, use.take("path").splitlines())):
        path = use.translator.text(re.sub(r"\$\{\{ *github\.workspace *\}\}/", "", line))
        plain = posixpath.normpath(path.removeprefix("!"))
        if not is_below(plain.removeprefix("~/")) or "\\" in plain:
            raise UnconvertibleError(
                f"rigci caches only the workspace and ~/, and not {path}; use $RIGCI_CACHE for it"
            )
        yield "!" * path.startswith("!") + plain


def _cache(use: Use) -> Step:
    translator, caches = use.translator, use.findings.caches
    cache: dict[str, Any] = {"paths": list(_cache_paths(use))}
    written = [use.take("key", "save-always", "upload-chunk-size", "enablecrossosarchive")]
    written += filter(str.strip, use.take("restore-keys").splitlines())
    use.check()
    if use.action.endswith("/save") and any(one["paths"] == cache["paths"] for one in caches):
        return None
    key, *others = (translator.text(one.strip(), late=True) for one in written)
    if any(_reads_a_step(one, use) for one in (key, *others)):
        if not others:
            raise UnconvertibleError(
                "a cache is restored before the steps, so its key cannot read one; use hashFiles()"
            )
        translator.note("a cache's key cannot read a step, so the job's newest entry is restored")
        others = ["${{ run.flow }}-${{ env.RIGCI_JOB }}-"]
        key = others[0] + "${{ env.GITHUB_SHA }}"
    if "if" in use.step:
        translator.note("a cache has no condition, and is always restored")
    caches.append(cache | {"key": key} | ({"restore-keys": others} if others else {}))
    number = "" if "runs" in translator.where.source.root else f"_{len(caches)}"
    outputs = {
        "cache-hit": f"{OPENING} env.RIGCI_CACHE_HIT{number} }}}}",
        "cache-primary-key": key,
        **({"cache-matched-key": f"{OPENING} env.RIGCI_CACHE_KEY{number} }}}}"} if number else {}),
    }
    translator.replaced[word(use.step.get("id")).lower()] = outputs
    return None


def _upload(use: Use) -> Step:
    use.take("retention-days", "compression-level", "overwrite")
    use.findings.uploads = True
    return use.library(
        "upload-artifact", "name", "path", "if-no-files-found", "include-hidden-files"
    )


def _upload_to_s3(use: Use) -> Step:
    use.take("retention-days")
    usual = "${{ env.GITHUB_REPOSITORY }}/${{ env.GITHUB_RUN_ID }}/" + (
        use.late("name") or "artifact"
    )
    address = f"s3://{use.late('s3-bucket') or 'gha-artifacts'}/{use.late('s3-prefix') or usual}"
    use.findings.labels.add("aws")
    return use.library("upload-artifact", "path", "if-no-files-found", s3=address)


def _download(use: Use) -> Step:
    name = use.late("name") or use.late("artifact-ids")  # Here an artifact's id is its name.
    fixed = all(read.name in FIXED for read in uses(parse_template(name)))
    plain = fixed and "runs" not in use.translator.where.source.root and "[" not in name
    use.findings.downloads.add(name if plain else "")
    return use.library("download-artifact", "pattern", "path", "merge-multiple", name=name)


def _python(use: Use) -> Step:
    use.take("cache", "cache-dependency-path", "allow-prereleases", "check-latest", "token")
    return use.library("setup-python", "python-version", "python-version-file", "architecture")


def _uv(use: Use) -> Step:
    use.take("enable-cache", "prune-cache", "cache-dependency-glob", "cache-suffix", "github-token")
    python = use.late("python-version")
    export = f"UV_PYTHON={python}" * bool(python)
    return use.library("install-tool", "version", package="uv", programs="uv uvx", export=export)


def _cmake(use: Use) -> Step:
    name, ninja = ("cmakeversion", "ninja") if "lukka" in use.action else ("cmake-version", "")
    texts = possible(use.take(name, "github-api-token"), use.translator.where)
    if any(re.fullmatch(r"\d+\.\d+\.\d+", text or "") for text in texts):
        raise UnconvertibleError("pip lacks some releases of CMake; ask for a series, such as 3.20")
    programs = f"cmake ctest cpack {ninja}".strip()
    package = f"cmake {ninja}".strip()
    return use.library("install-tool", package=package, version=use.late(name), programs=programs)


def _tool(tool: str, version: str, *unneeded: str) -> Callable[[Use], Step]:
    return lambda use: use.library("need-tool", tool=tool, version=use.late(version, *unneeded))


def _rust(use: Use) -> Step:
    toolchain = use.late("toolchain") or use.version
    if re.fullmatch(r"master|v\d+|[0-9a-f]{40}", toolchain):
        raise UnconvertibleError("name the `toolchain`, and import again")
    return use.library("setup-rust", "targets", "components", toolchain=toolchain)


def _pre_commit(use: Use) -> Step:
    run = "pre-commit run --show-diff-on-failure --color=always"
    files = use.take("extra_args") or "--all-files"
    return use.script(f"python -m pip install pre-commit\n{run} {files}\n")


def _cibuildwheel(use: Use) -> Step:
    if not re.fullmatch(r"v\d+(\.\d+)*", use.version):
        raise UnconvertibleError(
            "a commit does not tell the version of cibuildwheel; name its tag, and import again"
        )
    use.findings.labels.add("docker")
    flags = {"output-dir": "wheelhouse", "config-file": "", "only": ""}
    given = {flag: use.take(flag) or default for flag, default in flags.items()}
    return use.script(
        f'pipx run --spec "cibuildwheel=={use.version[1:]}.*" cibuildwheel '
        + " ".join(f'--{flag} "{value}"' for flag, value in given.items() if value)
        + f' "{use.take("package-dir") or "."}"'
    )


def _cmake_build(use: Use) -> Step:
    build = use.take("build-dir") or f"{use.take('source-dir') or '.'}/build"
    flags = {"generator": "-G", "c-compiler": "-DCMAKE_C_COMPILER="}
    flags["cxx-compiler"] = "-DCMAKE_CXX_COMPILER="
    words = [f'"{flag}{use.take(name)}"' for name, flag in flags.items() if use.take(name)]
    options = re.findall(r"(?:\$\{\{.*?\}\}|\"[^\"]*\"|'[^']*'|\S)+", use.take("options"))
    words += [f"-D{option}" for option in options]
    first = f'cmake -S "{use.take("source-dir") or "."}" -B "{build}"'
    return use.script(" \\\n  ".join([first, *words]) + f'\ncmake --build "{build}"\n')


def _paths_filter(use: Use) -> Step:
    written = use.take("filters", "token")
    file = use.translator.repository.root / written
    try:
        data = read_bytes(file) if ":" not in written and is_below(written) else written.encode()
        filters = keys(yamltree.parse(data, "filters"))
    except InputError as error:
        raise UnconvertibleError(str(error)) from None
    env, lines = {}, ""
    for number, (name, patterns) in enumerate(filters.items(), 1):
        flat = list(_flat(patterns))
        if not (re.fullmatch(r"[\w-]+", name) and flat) or re.search(r"[{(?+!]", "".join(flat)):
            raise UnconvertibleError(f"write the filter {name} with changed(), whose globs differ")
        env[f"CHANGED_{number}"] = f"{OPENING} {spell(call('changed', *map(literal, flat)))} }}}}"
        lines += f'echo "{name}=$CHANGED_{number}" >> "$GITHUB_OUTPUT"\n'
    return {"run": lines, "shell": "sh", "env": env}


def _flat(patterns: Any) -> Iterator[str]:
    for one in patterns if isinstance(patterns, list) else [patterns]:
        # Keys choose among added, changed and deleted files.
        yield from _flat(one) if isinstance(one, list) else ["{" if isinstance(one, dict) else one]


_CACHING = ("cache", "cache-dependency-path", "check-latest")
_ACTIONS: dict[str, Callable[[Use], Step]] = {
    "actions/cache": _cache,
    "actions/cache/restore": _cache,
    "actions/cache/save": _cache,
    "actions/checkout": _checkout,
    "actions/download-artifact": _download,
    "actions/setup-go": _tool("go", "go-version", *_CACHING),
    "actions/setup-java": _tool("java", "java-version", "distribution", *_CACHING),
    "actions/setup-node": _tool("node", "node-version", *_CACHING),
    "actions/setup-python": _python,
    "actions/upload-artifact": _upload,
    "astral-sh/setup-uv": _uv,
    "bazelbuild/setup-bazelisk": _tool("bazelisk", "", "bazelisk-version"),
    "dorny/paths-filter": _paths_filter,
    "dtolnay/rust-toolchain": _rust,
    "jwlawson/actions-setup-cmake": _cmake,
    "lukka/get-cmake": _cmake,
    "pre-commit/action": _pre_commit,
    "pypa/cibuildwheel": _cibuildwheel,
    "seanmiddleditch/gha-setup-ninja": lambda use: use.library(
        "install-tool", "version", package="ninja", programs="ninja"
    ),
    "seemethere/upload-artifact-s3": _upload_to_s3,
    "threeal/cmake-action": _cmake_build,
}
