"""What GitHub's runner tells a step, for a flow that has `github: true`."""

import os
from collections.abc import Mapping

from rigci.flows.git import full_ref
from rigci.flows.wire.status import Event
from rigci.flows.wire.worker import Assignment
from rigci.workers.process import system

FILES = {
    "GITHUB_ENV": "RIGCI_ENV",
    "GITHUB_OUTPUT": "RIGCI_OUTPUT",
    "GITHUB_STEP_SUMMARY": "RIGCI_SUMMARY",
}
"""Each is another name for one of the files that a step can write."""

_WORDS = {"linux": "Linux", "macos": "macOS", "windows": "Windows", "x86_64": "X64"}


def runner() -> tuple[str, str]:
    """This host's system and processor, in GitHub's words."""
    name, architecture = (_WORDS.get(one, one.upper()) for one in system.labels())
    return name, architecture


def variables(assignment: Assignment, host_env: Mapping[str, str], temp: str) -> dict[str, str]:
    """Without those that the flow's own `env` sets."""
    spec, workspace = assignment.spec, host_env["RIGCI_WORKSPACE"]
    pull, by_hand = spec.trust.pull, assignment.event is Event.MANUAL
    ref = full_ref(pull, assignment.tag, assignment.branch)
    found = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_BASE_REF": (pull and assignment.base_branch) or "",
        "GITHUB_EVENT_NAME": "workflow_dispatch" if by_hand else assignment.event.value,
        "GITHUB_HEAD_REF": (pull and assignment.branch) or "",
        "GITHUB_JOB": spec.job.key.rpartition(" / ")[2],
        "GITHUB_REF": ref,
        "GITHUB_REF_NAME": ref.split("/", 2)[-1],
        "GITHUB_REF_TYPE": "tag" if assignment.tag else "branch",
        "GITHUB_RUN_ATTEMPT": "1",
        "GITHUB_RUN_ID": str(assignment.run),
        "GITHUB_RUN_NUMBER": str(assignment.run),
        "GITHUB_SERVER_URL": "https://github.com",
        "GITHUB_API_URL": "https://api.github.com",
        "GITHUB_SHA": assignment.tested,
        "GITHUB_WORKFLOW": spec.flow,
        "GITHUB_WORKSPACE": workspace,
        **dict(zip(("RUNNER_OS", "RUNNER_ARCH"), runner(), strict=True)),
        "RUNNER_TEMP": temp,
        "RUNNER_TOOL_CACHE": host_env["RIGCI_CACHE"],
        "RUNNER_WORKSPACE": os.path.dirname(workspace),
    }
    if "/" in (repository := spec.job.env.get("GITHUB_REPOSITORY", "")):
        found["GITHUB_REPOSITORY_OWNER"] = repository.partition("/")[0]
    return {name: value for name, value in found.items() if name not in spec.job.env}


def extended_path(written: str, path: str) -> str:
    """`PATH` after a step has written folders to GITHUB_PATH. The last one comes first."""
    folders = [line for line in written.split("\n") if line.strip() and "\0" not in line]
    return os.pathsep.join([*reversed(folders), path])
