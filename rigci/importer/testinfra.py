"""The job wrappers of pytorch/test-infra, spelled out as plain jobs of GitHub Actions."""

import re
from typing import Any

from rigci.flows.expressions import OPENING
from rigci.flows.expressions.syntax import parse_template, spell
from rigci.flows.yamltree import Map
from rigci.importer.actions import LIBRARY
from rigci.importer.expressions import secret_name
from rigci.importer.scripts import without_comments
from rigci.importer.source import (
    Repository,
    UnconvertibleError,
    Where,
    keys,
    placed,
    possible,
    word,
)

WRAPPER = re.compile(
    r"pytorch/test-infra/\.github/workflows/(linux|macos|windows)_job(_v\d)?\.yml@"
)
IMAGE_JOB = "ci-image"

_RUNNERS = {"linux": "linux.2xlarge", "macos": "macos-12", "windows": "windows.4xlarge"}
_PACKAGES = "cmake=3.22 ninja=1.10 pkg-config=0.29 wheel=0.37"
_KNOWN = {"script", "timeout", "runner", "upload-artifact", "download-artifact", "repository"}
_KNOWN |= {"ref", "submodules", "fetch-depth", "job-name", "secrets-env", "continue-on-error"}
_KNOWN |= {"docker-image", "use-custom-docker-registry", "run-with-docker", "gpu-arch-version"}
_KNOWN |= {"gpu-arch-type", "python-version", "default-packages", "no-sudo", "test-infra-ref"}
_LAYOUT = re.compile(
    r"RUNNER_DOCS_DIR|GITHUB_WORKSPACE|github\.workspace|[\s\"=]/(?:test-infra|artifacts|docs)\b"
)


def image_job() -> dict[str, Any]:
    """The wrappers' images are tagged with the hash of the folder that they are built from."""
    script = (
        ': "${CI_IMAGE_REGISTRY:?give the workers the registry of the images in this variable}"\n'
        'echo "registry=$CI_IMAGE_REGISTRY" >> "$RIGCI_OUTPUT"\n'
        'echo "hash=$(git rev-parse HEAD:.ci/docker)" >> "$RIGCI_OUTPUT"\n'
    )
    return {"runs-on": "linux", "steps": [{"name": "Name the images", "run": script}]}


def spell_out(where: Where, repository: Repository) -> tuple[Map, bool]:
    """The job, and whether it needs the one that names the images."""
    job, wrapper = keys(where.job), WRAPPER.match(word(where.job["uses"]))
    assert wrapper
    system, written = wrapper[1], keys(job.get("with"))
    given = {name: word(value) for name, value in written.items()}
    unknown = {name for name in given.keys() - _KNOWN if given[name] not in ("", "false")}
    if unknown:
        raise UnconvertibleError(f"rigci has nothing for `{min(unknown)}`; do that in the script")
    if found := _LAYOUT.search(without_comments(given.get("script", ""))):
        raise UnconvertibleError(
            f"`{found[0].strip()}` is part of the wrapper's own layout; use paths in the checkout"
        )
    runner = "mt-l-x86iavx512-8-64" if wrapper[2] == "_v3" else _RUNNERS[system]
    plain: dict[str, Any] = {k: v for k, v in job.items() if k not in ("uses", "with", "secrets")}
    plain["runs-on"] = given.get("runner") or runner
    plain["timeout-minutes"] = given.get("timeout") or ("30" if system == "linux" else "60")
    env = {"PR_NUMBER": "${{ github.event.pull_request.number }}"}
    env |= {"REPOSITORY": repository.name} if repository.name else {}
    named = given.get("secrets-env", "").split() or re.findall(r"\bSECRET_(\w+)", str(given))
    for name in map(secret_name, named if "secrets" in job else ()):
        env[f"SECRET_{name}"] = f"{OPENING} secrets.{name} }}}}"
    plain["env"], built = placed(env, {}), False
    in_image = system == "linux" and given.get("run-with-docker") != "false"
    runners = " ".join(filter(None, possible(plain["runs-on"], where))) * in_image
    if given.get("gpu-arch-type", "cpu") != "cpu" or "gpu" in runners:
        raise UnconvertibleError(
            "a container gets no GPU, and no toolkit is set up; run this on a worker that has both"
        )
    if in_image:
        built = wrapper[2] != "_v3" and given.get("use-custom-docker-registry") != "false"
        built = built and (repository.root / ".ci/docker/build.sh").is_file()
        image = given.get("docker-image", "").strip() or "pytorch/almalinux-builder:cpu"
        plain["container"] = _built(image, repository) if built else image
    plain["steps"] = _steps(system, given, written.lines.get("script", job.lines["uses"]), in_image)
    names = {"runs-on": "runner", "timeout-minutes": "timeout", "container": "docker-image"}
    lines = {key: written.lines.get(name, job.lines["uses"]) for key, name in names.items()}
    return placed(plain, job.lines | lines), built


def _built(image: str, repository: Repository) -> str:
    joint = "-" if ":" in image else ":"
    if joint == ":" and OPENING in image:
        joint = f"{OPENING} contains({spell(parse_template(image))}, ':') && '-' || ':' }}}}"
    registry, tag = (
        f"{OPENING} needs.{IMAGE_JOB}.outputs.{one} }}}}" for one in ("registry", "hash")
    )
    name = repository.name.partition("/")[2] or repository.root.name
    return f"{registry}/{name.lower()}/{image}{joint}{tag}"


def _steps(system: str, given: dict[str, str], line: int, in_image: bool) -> list[Map]:
    def use(action: str, inputs: dict[str, str], **more: str) -> Map:
        own = {"with": placed(inputs, {})} if inputs else {}
        return placed({"uses": action, **more, **own}, {})

    conda = {
        "python-version": given.get("python-version") or "3.9",
        "packages": given.get("default-packages", _PACKAGES),
    }
    checkout = {key: given[key] for key in given if key in ("repository", "ref", "submodules")}
    steps = [
        use("actions/checkout", checkout),
        use(
            f"./{LIBRARY}/test-infra.yml",
            {k: v for k, v in conda.items() if v and system == "macos"},
        ),
    ]
    folder = "${{ runner.temp }}/artifacts"
    if name := given.get("download-artifact"):
        steps.append(use("actions/download-artifact", {"name": name, "path": folder}))
    start = "set -u\n"
    start += 'eval "$(conda shell.bash hook)"\n' * (in_image or system != "linux")
    script = start + "set -x\n" * in_image + given.get("script", "python setup.py bdist_wheel")
    step = {"name": "Run the script", "shell": "bash", "run": script}
    step |= {key: given[key] for key in ("continue-on-error",) if key in given}
    steps.append(placed(step, {"name": line, "run": line}))
    if name := given.get("upload-artifact"):
        steps.append(use(f"./{LIBRARY}/test-infra-artifacts.yml", {}, **{"if": "always()"}))
        steps.append(
            use("actions/upload-artifact", {"name": name, "path": folder}, **{"if": "always()"})
        )
    return steps
