"""The config's `green`: checking its flows, and keeping its branch at the last green commit."""

from flows.errors import InputError, NotFoundError, RigciError
from orchestrator.config.server import RepoConfig
from orchestrator.farm import Farm
from orchestrator.investigation.green import last_green
from orchestrator.mirrors import Mirror


def require_green_flows(mirror: Mirror, config: RepoConfig) -> None:
    """With a flow that the default branch lacks, no commit would ever be green."""
    if not config.green.flows:
        return
    ref = f"refs/heads/{config.default_branch}"
    tip = mirror.refs().get(ref) or mirror.fetch().get(ref)
    for name in config.green.flows if tip else ():
        try:
            mirror.flows(tip).find(name)
        except NotFoundError as error:
            where = f"`green.flows` in the server's config is wrong for {config.default_branch}"
            raise InputError(f"{where}: {error}") from None
        except InputError:
            continue  # A file is broken just now, and an earlier commit may be green.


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
