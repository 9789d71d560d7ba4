"""What to write instead of the keys and expressions of GitHub Actions."""

NO_ACTIONS = (
    "rigci runs no actions: checkout is built in, `artifacts:` keeps files, `run:` the rest"
)
_TIMEOUT = "write `timeout: 30m`"
_PERMISSIONS = "jobs hold no forge token; pass what they need with `secrets:`"
_DEFAULTS = "put `shell:` or `working-directory:` on each step, or share them with a YAML anchor"
_BY_HAND = "remove it: any flow can be started by hand, and `inputs:` is a top-level key"

FLOW = {
    "defaults": _DEFAULTS,
    "permissions": _PERMISSIONS,
    "run-name": "remove it: a run is titled with its commit's subject",
}
TRIGGERS = {
    "manual": _BY_HAND,
    "merge_group": "remove it: a merge queue runs the `pull_request` flows",
    "pull_request_target": "write `pull_request`; a fork's run waits for approval",
    "workflow_call": "remove it: `uses` can name any flow, and `inputs:` is a top-level key",
    "workflow_dispatch": _BY_HAND,
    "workflow_run": "put the jobs in one flow, and order them with `needs:`",
}
PULL_REQUEST = {"types": "remove it: opening, pushing and adding one of `labels:` start the flow"}
JOB = {
    "continue-on-error": "write `unstable: true`",
    "defaults": _DEFAULTS,
    "environment": "write `env:` for variables and `secrets:` for secrets",
    "permissions": _PERMISSIONS,
    "services": "start the service in a `run:` step",
    "shell": _DEFAULTS,
    "strategy": "write `matrix:` directly under the job",
    "timeout-minutes": _TIMEOUT,
    "working-directory": _DEFAULTS,
}
STEP = {
    "cache": "put `cache:` directly under the job",
    "timeout-minutes": _TIMEOUT,
}
CONTEXTS = {
    "github": "use `run`, as in run.event or run.branch, or a variable such as $RIGCI_COMMIT",
    "secrets": "list the name under the job's `secrets:`, and use it as $NAME",
    "vars": "put the value under the flow's `env:` or `inputs:`",
}
