"""The worker's side of the rules on secrets and forks."""

import pytest

from rigci.flows.wire.spec import Trust
from rigci.flows.wire.status import Reason, Status
from tests.programs import need
from tests.workers.bench import Rig, sleepers, step

FORK = Trust(pull=5, fork=True)
SECRET = {"job": {"secrets": ("KEY",)}, "secrets": {"KEY": "hunter22"}}


def test_a_secret_is_masked_wherever_a_step_can_put_it(tmp_path):
    rig = Rig(tmp_path)
    outcome = rig.run(
        'printf %s "${KEY:0:4}"; sleep 0.05; echo "${KEY:4}"',
        'echo "$KEY" > $RIGCI_SUMMARY; echo "$KEY 1" > $RIGCI_METRICS',
        step("test", 'printf "1..1\\nnot ok 1 - $KEY\\n# error: $KEY\\n"'),
        step("run", 'echo "$KEY is bad" > $RIGCI_METRICS', always=True),
        **SECRET,
    )
    assert (rig.printed()[0], outcome.summary, outcome.metrics) == ("***", "***", {"***": (1,)})
    assert "*** is bad" in outcome.message
    assert "hunter" not in rig.log + outcome.model_dump_json()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and file.stat().st_size > 64]


def test_a_step_does_not_see_the_token_or_the_broker(tmp_path, monkeypatch):
    broker = "redis://:a-long-password@127.0.0.1:1/0"
    rig = Rig(tmp_path, broker=broker, token="token-of-this-worker")
    variables = {"RIGCI_TOKEN": "x", "COPY": "token-of-this-worker", "URL": broker, "SDK": "/sdk"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    rig.run("echo ${RIGCI_TOKEN-no} ${COPY-no} ${URL-no} $SDK; echo a-long-password")
    assert rig.printed() == ["no no no /sdk", "***"]


@pytest.mark.parametrize(
    ("local", "printed"),
    [(True, ["***"]), (False, ["rigci: the secret KEY is not granted to this run", "none"])],
)
def test_only_a_local_worker_takes_secrets_from_its_environment(
    tmp_path, monkeypatch, local, printed
):
    monkeypatch.setenv("KEY", "hunter22")
    rig = Rig(tmp_path, local=local)
    rig.run("echo ${KEY-none}", job={"secrets": ("KEY",)})
    assert rig.printed() == printed


def test_a_fork_runs_only_where_it_is_let_in(tmp_path):
    outcome = Rig(tmp_path).run(f"touch {tmp_path}/ran", trust=FORK)
    assert (outcome.reason, (tmp_path / "ran").exists()) == (Reason.WORKER_FAULT, False)


def test_a_fork_gets_no_secret_and_only_allowed_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", "/sdk")
    monkeypatch.setenv("CLOUD_KEY", "private")
    rig = Rig(tmp_path, forks=True, fork_env=("QNN_*",))
    rig.run("echo ${KEY-no} ${CLOUD_KEY-no} $QNN_SDK_ROOT; cd; pwd", trust=FORK, **SECRET)
    _, variables, home = rig.printed()
    assert variables == "no no /sdk"
    assert home.startswith(str(tmp_path))


def test_a_try_has_the_sdks_but_neither_the_home_nor_the_other_variables(tmp_path, monkeypatch):
    need("slirp4netns")
    for name in ("HOME", "QNN_SDK_ROOT"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"in-{name}\n")
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("CLOUD_KEY", "private")
    look = f"cd {tmp_path}; exec 2>&-; cat */file; echo ${{CLOUD_KEY-no}}; "
    look += "touch HOME/new QNN_SDK_ROOT/new || :"
    rig = Rig(tmp_path / "work")
    rig.run(look, trust=Trust(user="ana"))
    assert (rig.printed(), list(tmp_path.glob("*/new"))) == (["in-QNN_SDK_ROOT", "no"], [])
    rig = Rig(tmp_path / "work", tries="trusted")
    rig.run(look, trust=Trust(user="ana"))
    assert rig.printed() == ["in-HOME", "in-QNN_SDK_ROOT", "private"]


@pytest.mark.parametrize("config", [{"sandbox": "none"}, {"wrapper": ["env"]}, {"tries": "none"}])
def test_a_worker_that_cannot_confine_a_try_takes_none(tmp_path, config):
    outcome = Rig(tmp_path, **config).run(f"touch {tmp_path}/ran", trust=Trust(user="ana"))
    assert (outcome.reason, (tmp_path / "ran").exists()) == (Reason.WORKER_FAULT, False)


def test_each_trust_has_its_own_workspace_and_cache(tmp_path):
    rig = Rig(tmp_path, forks=True)
    folders = []
    for trust in (Trust(), Trust(pull=5), Trust(pull=6), FORK):
        rig.run('pwd; echo "$RIGCI_CACHE"; cd "$RIGCI_CACHE"; ls; touch x', trust=trust)
        folders += rig.printed()
    assert len(set(folders)) == len(folders) == 8


def test_a_summary_is_not_read_through_a_link(tmp_path):
    (tmp_path / "private").write_text("private")
    outcome = Rig(tmp_path).run(f"ln -sf {tmp_path}/private $RIGCI_SUMMARY")
    assert (outcome.status, outcome.summary) == (Status.FAILED, "")


def sandbox():
    """A wrapper that makes a sandbox for each command."""
    return f"""
        {need("bwrap")} --unshare-all --die-with-parent --ro-bind /usr /usr --ro-bind /etc /etc
        --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
        --proc /proc --dev /dev --tmpfs /tmp --ro-bind-try {{mirror}} {{mirror}}
        --bind {{workspace}} {{workspace}} --bind {{scratch}} {{scratch}} --bind {{cache}} {{cache}}
    """.split()


def test_bubblewrap_as_the_wrapper(tmp_path):
    (tmp_path / "private").write_text("private")
    rig = Rig(tmp_path / "work", forks=True, wrapper=sandbox())
    outcome = rig.run(
        f'test ! -e {tmp_path}/private; touch made "$RIGCI_CACHE/x"; echo A=1 >> "$RIGCI_ENV"',
        "ls; echo $A",
        trust=FORK,
    )
    assert (outcome.status, rig.printed()) == (Status.PASSED, ["made", "1"])


def test_a_timeout_reaches_through_a_wrapper(tmp_path):
    rig = Rig(tmp_path, wrapper=sandbox())
    outcome = rig.run(step("run", "setsid sleep 600.123 & wait", timeout=0.5))
    assert outcome.reason is Reason.TIMEOUT
    assert not sleepers("600.123")


def test_a_local_secret_stays_from_a_later_job_whose_commit_does_not_know_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "Zq7x9Kp2mW4vB8nR")
    monkeypatch.setenv("COPY", "Zq7x9Kp2mW4vB8nR")
    rig = Rig(tmp_path, local=True)
    rig.run("true", job={"secrets": ("KEY",)}, known_secrets=("KEY",))
    rig.run("echo ${KEY-none} $COPY")
    assert rig.printed() == ["none ***"]


def test_what_is_held_back_of_a_background_process_is_not_lost(tmp_path):
    rig = Rig(tmp_path)
    late = "(until [ -e go ]; do sleep 0.01; done; printf 'a hunt'; touch done) &"
    rig.run(late, "touch go; until [ -e done ]; do sleep 0.01; done", **SECRET)
    assert rig.log.endswith("hunt")
