"""Keeping a branch such as `viable/strict` at the last green commit."""

from flows.errors import RigciError
from orchestrator.farm import Farm
from orchestrator.investigation.green import last_green


def move_green_branch(farm: Farm, repo: str, branch: str) -> None:
    """Only ever forwards: people build on it."""
    mirror, ref = farm.mirror(repo), f"refs/heads/{branch}"
    green = last_green(farm, repo).commit
    if green is None or mirror.refs().get(ref) == green:
        return
    present = mirror.fetch().get(ref)
    common = present and mirror.merge_base(present, green)
    if common == green:
        return
    if common != present:
        raise RigciError(
            f"{branch} has commits that the last green commit {green[:10]} lacks; "
            "reset or delete the branch"
        )
    mirror.remote("push", f"{green}:{ref}", options=["--quiet"])
    mirror.fetch()
