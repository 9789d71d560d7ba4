"""A `run` step's script: its expressions, what it asks of GitHub, and the tests that it runs."""

import re
import shlex
from typing import Any

from rigci.flows import matrix
from rigci.flows.expressions import variable_name
from rigci.flows.expressions.context import as_template
from rigci.flows.expressions.syntax import INSIDE, Node, parse, parse_template, spell, uses
from rigci.importer import shells
from rigci.importer.expressions import VARIABLES, Translator
from rigci.importer.source import UnconvertibleError, Where, path_of, possible

_ONLY_ON_GITHUB = {
    r"\bgh (?:cache|run|workflow)\b|/actions/(?:runs|caches|artifacts)\b": (
        "is about the runs of GitHub Actions; remove it, or ask rigci's API"
    ),
    r"\b(?:GITHUB_(?:EVENT_PATH|ACTOR|TRIGGERING_ACTOR)|ACTIONS_(?:RUNTIME|ID_TOKEN)_\w+)": (
        "is not set by rigci; use the RIGCI_ variables, an input or a secret"
    ),
    r"::(?:set-output|set-env|add-path|add-mask)\b": (
        "means nothing to rigci; write to $GITHUB_OUTPUT or $GITHUB_ENV, or name a secret"
    ),
    r"\bgit push\b": "needs the login that GitHub leaves in a checkout; push with a secret",
}
_LABELS = {"sudo": r"(?<![\w-])sudo\s", "docker": r"\bdocker[ -](?:run|build|compose|pull|exec)"}

_PYTEST = re.compile(
    r"(?:\w+=\S* )*(?:(?:uv|poetry|pdm|pipenv) run (?:--?\S+ )*)?"
    r"(?:python[\d.]* (?:-[IuB] |-[WX] ?\S+ )*-m |coverage run (?:--\S+ )*-m )?pytest(?: .*)?"
)
_BAZEL = re.compile(r"bazel(?:isk)? (?:--\S+ )*test .*")
_NO_TESTS = re.compile(r" (?:--co|--collect-only|--version|--help|--fixtures|-qq|--nobuild)\b")
_NOT_A_RUN = re.compile(
    r"-[NSTDMOI]$|--(?:build-and|preset|show|script|output-(?:log|junit)|test-(?:act|mod))"
)
_OPERATOR = re.compile(r"[;&|<>`()]")
_STATELESS = re.compile(r"(?:python[\d.]*|pip3?|uv|cmake|make|ninja|echo|mkdir|\./\S+)(?: .*)?")


def without_comments(script: str) -> str:
    return re.sub(r"(?m)^[ \t]*#.*\n?", "", script)


def check(script: str, translator: Translator) -> None:
    code = without_comments(script)
    for pattern, why in _ONLY_ON_GITHUB.items():
        if found := re.search(pattern, code):
            raise UnconvertibleError(f"`{found[0]}` {why}")
    translator.findings.labels |= {name for name, one in _LABELS.items() if re.search(one, code)}


def translate(script: str, shell: str, translator: Translator) -> tuple[str, dict[str, str]]:
    """The script, and the variables that it now needs."""
    where, env, kept = translator.where, dict[str, str](), list[str]()
    holes: list[shells.Hole] = []
    spelled = [name.lower() for name in matrix.written_keys(where.matrix)[1]]

    def replace(found: re.Match[str]) -> str:
        node = translator.node(original := parse(found[1]), late=True)
        if all(u.name == "matrix" and u.keys and u.keys[0].lower() in spelled for u in uses(node)):
            if node.known:
                return as_template(node)
            kept.append(found[0] if node == original else as_template(node))
            return f"\ue002{len(kept) - 1}\ue002"
        name = _set_already(original, node, where)
        if not name or re.search(rf"\b{name}=(?!\$\{{\{{)|\b(?:for|read|unset) {name}\b", script):
            name = _new_variable(original, as_template(node), env, script, where)
        holes.append(shells.Hole(spell(original), name, possible(original, where)))
        return shells.mark(len(holes) - 1)

    parse_template(script)
    if re.search("[\ue000-\ue002]", script):
        raise UnconvertibleError("the script has a character of private use; write it as an escape")
    filled = shells.rewrite(shell, INSIDE.sub(replace, script), holes)
    return re.sub("\ue002(\\d+)\ue002", lambda found: kept[int(found[1])], filled), env


def _set_already(original: Node, node: Node, where: Where) -> str:
    context, name, *rest = (*path_of(original), "", "")
    if context == "inputs" and node.kind == "[]" and not any(rest):
        return variable_name("inputs", name)
    if context == "env" and where.declared(name) is not None and (node == original):
        name = str(original.parts[1].value)
        declared = (one.get("env") or () for one in (where.job, where.source.root))
        return name if any(name in names for names in declared) and name.isidentifier() else ""
    return VARIABLES.get(f"{context}.{name}", "")


def _new_variable(node: Node, value: str, env: dict[str, str], script: str, where: Where) -> str:
    if same := next((name for name in env if env[name] == value), None):
        return same
    path = [one for one in path_of(node) if one not in ("outputs", "event", "pull_request")]
    stem = name = re.sub(r"(?a)\W", "_", "_".join(path).upper()) or "VALUE"
    number = 1
    while name in env or name in VARIABLES.values() or name in script or where.declared(name):
        name = f"{stem}_{(number := number + 1)}"
    env[name] = value
    return name


def as_tests(script: str, where: Where, *, alone: bool, ctest: bool) -> list[dict[str, Any]]:
    """The steps that stand for a script. `alone` says that it must stay one."""
    joined = re.sub(r"\s*\\\n\s*", " ", without_comments(script))
    *before, last = [line.rstrip() for line in joined.splitlines() if line.strip()] or [""]
    code = INSIDE.sub("x", last)
    if _OPERATOR.search(re.sub(r"\"[^\"`]*\"|'[^']*'", "", code)) or _NO_TESTS.search(code):
        return [{"run": script}]
    simple = all(_STATELESS.fullmatch(one) and not _OPERATOR.search(one) for one in before)
    start = [m.start() for m in re.finditer(r"(?m)^(?<!\\\n)[^\s#]", script)][-1:] or [0]
    first, command = ([{"run": script[: start[0]]}], script[start[0] :]) if before else ([], script)
    if not before or (simple and not alone):
        if _PYTEST.fullmatch(code):
            # A retry would overwrite what a later step reads.
            once = {"retries": 0} if re.search(r"\bcoverage |--cov|--junit", code) else {}
            return [*first, {"pytest": command, **once}]
        if ctest and (step := _ctest(last, where)):
            return [*first, step]
    always_runs = not re.search(r"\bexit\b|(&&|\|\|?)\n|\bset \+e", joined)
    is_test = always_runs and (_PYTEST.fullmatch(code) or _BAZEL.fullmatch(code))
    return [{"test" if is_test else "run": script}]


def _ctest(line: str, where: Where) -> dict[str, Any] | None:
    """No shell reads its `args`, so each must be one word, whatever the matrix."""
    expressions = [found[0] for found in INSIDE.finditer(line)]
    texts = {text for one in expressions for text in possible(one, where)} - {""}
    line = INSIDE.sub("\ue000", line)
    if re.search(r"[$*?~{\\#]", re.sub("'[^']*'", "", line)):
        return None
    if not all(text and re.fullmatch(r"[\w.+-]+", text) for text in texts):
        return None
    try:
        words = shlex.split(line)
    except ValueError:
        return None
    program, *args = [re.sub("\ue000", lambda _: expressions.pop(0), one) for one in words] or [""]
    if program != "ctest" or any(map(_NOT_A_RUN.match, args)):
        return None
    folder = "."
    if "--test-dir" in args[:-1]:
        at = args.index("--test-dir")
        _, folder = args.pop(at), args.pop(at)
    args = [one for one in args if one not in ("-V", "-VV", "--verbose", "--output-on-failure")]
    return None if ".." in folder else {"ctest": folder, **({"args": args} if args else {})}
