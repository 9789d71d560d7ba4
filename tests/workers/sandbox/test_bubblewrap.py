"""What a job finds in its sandbox, and that commands behave there as on the host."""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys

import psutil
import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.spec import DeviceNeed, Trust
from rigci.flows.wire.status import Reason, Status
from rigci.workers.config import load_worker_config
from rigci.workers.devices.config import VirtualConfig
from rigci.workers.process.commands import StartError, run_process
from rigci.workers.sandbox.bubblewrap import Bubblewrap
from rigci.workers.sandbox.view import View
from tests.programs import ROOT, need
from tests.waiting import until
from tests.workers.bench import Rig, assignment, is_gone, sleepers, step
from tests.workers.pair import Pair

FORK = Trust(pull=5, fork=True)
TOKEN = "token-of-the-test-worker"
either_trust = pytest.mark.parametrize("trust", [Trust(), FORK], ids=["own", "fork"])


@pytest.fixture(autouse=True)
def programs():
    need("bwrap")
    need("slirp4netns")


@pytest.fixture
def private(tmp_path):
    (tmp_path / "private").mkdir()
    (file := tmp_path / "private/token").write_text(TOKEN)
    return file


@pytest.fixture
def rig(tmp_path, private):
    devices = (VirtualConfig(serial="sim"),)
    rig = Rig(tmp_path, forks=True, hide=(private.parent,), devices=devices)
    yield rig
    rig.devices.stop()


def on_device(rig, *steps, **fields):
    rig.devices.start()
    return rig.run(*steps, device="sim", job={"device": DeviceNeed(allow_virtual=True)}, **fields)


@pytest.fixture
def inside():
    def run(*argv, **options):
        output = bytearray()
        ended = run_process(argv, output=output.extend, stop=bool, sandbox=sandbox, **options)
        return ended.describe(), output.decode()

    with Bubblewrap(View(whole_host=True)) as sandbox:
        yield run


def test_a_command_has_its_streams_status_and_signal(inside):
    errors = bytearray()
    ended = inside("sh", "-c", "cat; echo no >&2; exit 139", stdin=b"yes", errors=errors.extend)
    assert (ended, errors) == (("exit code 139", "yes"), b"no\n")
    assert inside("sh", "-c", "kill -SEGV $$")[0] == "killed by SIGSEGV"
    masks = inside("grep", "Sig[IB]", "/proc/self/status")[1].split()[1::2]
    # Signals 32 and 33 are glibc's own, and are ignored in whatever `make` starts.
    assert [int(mask, 16) & ~(3 << 31) for mask in masks] == [0, 0]
    assert inside("ls", "/proc/self/fd")[1].split() == ["0", "1", "2", "3"]


def test_a_command_gets_its_words_and_variables_as_they_are(inside):
    env = {"PATH": "/usr/bin:/bin", "EMPTY": "", "LONG": "é\n" * 40_000}
    script = 'printf "[%s]" "$0" "$@" "${EMPTY-unset}" "$LONG"'
    expected = f"[0][][a b][][{env['LONG']}]"
    assert inside("sh", "-c", script, "0", "", "a b", env=env) == ("exit code 0", expected)


def test_a_command_that_cannot_start_is_named_as_on_the_host(inside, tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "foreign").write_bytes(b"\x7fELF")
    (tmp_path / "foreign").chmod(0o755)
    files = (("./plain", tmp_path), ("./foreign", tmp_path))
    for argv, cwd in (("nothing", "/"), *files, ("true", "/no"), ("a\0", "/")):
        with pytest.raises(StartError) as outside:
            run_process([argv], output=len, stop=bool, cwd=cwd)
        with pytest.raises(StartError) as error:
            inside(argv, cwd=cwd)
        assert str(error.value) == str(outside.value)


@either_trust
def test_a_server_lasts_for_the_job_and_no_longer(rig, trust):
    port = "$TMPDIR/socket"
    serve = f'{need("redis-server")} --port 0 --unixsocket "{port}" --daemonize yes >/dev/null'
    hidden = "(ulimit -x 5; exec env -i setsid sleep 602) &"
    ask = f'until redis-cli -s "{port}" ping 2>/dev/null; do sleep 0.01; done'
    outcome = rig.run(f"{serve}; {hidden}", "test $PPID = 1; kill -9 $PPID", ask, trust=trust)
    assert (outcome.status, rig.printed()[-1]) == (Status.PASSED, "PONG")
    assert not sleepers("602")


@either_trust
def test_a_timeout_ends_the_step_and_leaves_the_sandbox_for_the_next(rig, trust):
    slow = step("run", "trap 'echo told' TERM; env -i setsid sleep 603 & wait", timeout=0.5)
    count = step("run", "grep -lsa '^sleep.60[34]' /proc/*/cmdline | wc -l", always=True)
    assert rig.run("sleep 604 &", slow, count, trust=trust).reason is Reason.TIMEOUT
    assert rig.printed() == ["told", "1"]


@either_trust
def test_the_worker_and_other_jobs_are_hidden(rig, private, trust):
    rig.run('touch made "$RIGCI_CACHE/made"; pwd; echo "$RIGCI_CACHE"', trust=Trust(pull=9))
    theirs = " ".join(rig.printed())
    with (
        rig.host.temporary_folder(None) as temp,
        subprocess.Popen(["cat"], stdin=-1, env={"A": TOKEN}),
    ):
        rig.run(
            f"umount -l {private.parent} {rig.host.workdir.path} 2>/dev/null || :",
            f"for path in {private} {theirs} {temp}; do test ! -e $path; done",
            f"! grep -sa {TOKEN} /proc/[0-9]*/environ",
            f"unshare -rm sh -c 'umount -l {private.parent}; cat {private}' 2>/dev/null || echo no",
            trust=trust,
        )
    assert rig.printed() == ["no"]


def test_the_config_and_the_files_beside_it_that_hold_credentials_are_hidden(tmp_path, monkeypatch):
    settings = {"name": "w", "server": "http://127.0.0.1:1", "broker-env": "BROKER"}
    broker = "redis://:short@127.0.0.1:1/0"
    files = {"worker.yml": json.dumps(settings), "w.env": f"T={TOKEN}", ".b": broker, "x": "kept"}
    files["data/rigci.db"] = "tokens"
    (tmp_path / "data").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("RIGCI_TOKEN", TOKEN)
    monkeypatch.setenv("BROKER", broker)
    rig = Rig(tmp_path, hide=load_worker_config(tmp_path / "worker.yml").hide)
    rig.run(f"cd {tmp_path}; cat {' '.join(files)} 2>/dev/null || :")
    assert rig.printed() == ["kept"]


def test_own_code_has_the_rest_of_the_host_but_no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    look = f"touch {tmp_path}/made ../beside; test -S {tmp_path}/docker.sock"
    with socket.create_server("docker.sock", family=socket.AF_UNIX):
        assert Rig(tmp_path).run(look).status is Status.FAILED
        assert Rig(tmp_path, show=(tmp_path / "docker.sock",)).run(look).status is Status.PASSED
    assert (tmp_path / "made").exists()


def test_a_folder_that_is_shown_in_a_hidden_one_can_be_linked_to(tmp_path, private):
    (shown := private.with_name("bazel")).mkdir()
    rig = Rig(tmp_path, hide=(private.parent,), show=(shown, tmp_path))
    write = f"ln -s {shown} out; printf '1..1\\nok 1\\n' > out/a.tap; test ! -e {private}"
    assert rig.run(step("test", write, report=("out/a.tap",))).status is Status.PASSED
    with rig.host.workdir.slot(given := assignment()) as slot:
        assert "sandbox hides" in rig.host.bounds(given, slot, "/nowhere").refusal(private)


def test_what_is_hidden_stays_so_in_a_folder_that_is_shown_in_a_hidden_one(tmp_path):
    (lab := tmp_path / "home/lab").mkdir(parents=True)
    (lab / "token").write_text("secret\n")
    (lab / "sdk").write_text("sdk\n")
    rig = Rig(lab, hide=(lab.parent, lab / "token"), show=(lab,))
    rig.run("true", trust=Trust(pull=9))
    rig.run(f"cd {lab}; cat token sdk 2>/dev/null || ls worker/repos/*")
    assert rig.printed() == ["sdk", "branch"]


@pytest.mark.parametrize("key", ["fork-mounts", "show", "hide"])
def test_the_root_folder_is_neither_shown_nor_hidden(tmp_path, key):
    (file := tmp_path / "worker.yml").write_text(f"{{name: w, server: 'http://a', {key}: /usr/..}}")
    with pytest.raises(InputError, match=f"{key}.*name the folders in it"):
        load_worker_config(file)


def test_ssh_accepts_the_systems_settings_although_their_owner_is_unknown(tmp_path, monkeypatch):
    (folder := tmp_path / "ssh_config.d").mkdir()
    (folder / "a.conf").symlink_to(file := tmp_path / "a")
    (folder / "gone.conf").symlink_to("nothing")
    file.write_text("Port 2222\n")
    file.chmod(0o644)
    (tmp_path / "config").write_text(f"Include {folder}/*.conf\n")
    monkeypatch.setattr("rigci.workers.sandbox.view.SSH_SETTINGS", folder)
    # Only root can give a file away. For anyone else, it is the user's all along.
    with contextlib.suppress(PermissionError):
        os.chown(file, 4321, -1)
    rig = Rig(tmp_path)
    rig.run(f"{need('ssh')} -TGF {tmp_path}/config board | grep '^port '")
    assert rig.printed() == ["port 2222"]


def test_no_variable_holds_the_brokers_password(tmp_path, monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", password := "a-long-password")
    rig = Rig(tmp_path, broker=f"redis://:{password}@127.0.0.1:1/0")
    rig.run('echo "${REDIS_PASSWORD-none}"')
    assert rig.printed() == ["none"]


def test_what_a_job_leaves_beside_its_workspace_is_gone_for_the_next(rig):
    rig.run("touch ../conftest.py; mkdir ../.cargo")
    rig.run("ls -A ..")
    assert rig.printed() == ["project"]


def test_a_fork_reads_only_the_system_its_sdks_and_named_mounts(tmp_path, monkeypatch):
    for name in ("sdk-2", "models/keys", "tools", "home"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_text(f"{name}\n")
    (tmp_path / "sdk").symlink_to("sdk-2")
    monkeypatch.setenv("QNN_SDK_ROOT", f"{tmp_path}/sdk")
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", f"{tmp_path}/home")
    mounts = {"fork_mounts": (tmp_path / "models",), "hide": (tmp_path / "models/keys",)}
    rig = Rig(tmp_path, forks=True, fork_env=("HOME",), **mounts)
    outcome = rig.run(
        f"cd {tmp_path}; cat */file */*/file 2>/dev/null || ls -d models",
        f"for at in $QNN_SDK_ROOT {tmp_path}/models /usr /etc /; do test ! -w $at; done",
        "! cat /etc/shadow 2>/dev/null",
        "grep -q 'CapEff:.0*$' /proc/self/status; touch ~/a /tmp/a; $RIGCI_PYTHON -c 'import ssl'",
        trust=FORK,
    )
    assert (outcome.status, rig.printed()) == (Status.PASSED, ["sdk-2", "tools", "models"])


def test_a_job_s_variables_act_only_inside(rig, private):
    (private.parent / "bwrap").symlink_to("/bin/false")
    env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{private.parent}/loaded"}
    rig.run("true", job={"env": env | {"PATH": f"{private.parent}:/usr/bin:/bin"}}, trust=FORK)
    assert not list(private.parent.glob("loaded*"))
    assert "failed" not in rig.log


@either_trust
def test_links_do_not_make_the_worker_read_or_write_for_the_job(rig, private, trust):
    scratch = '"$(dirname "$RIGCI_ENV")"'
    plant = f"for name in step progress command-began; do ln -s {private} {scratch}/$name; done"
    outcome = rig.run(
        plant,
        step("run", "true", shell="sh {0}"),
        step("test", "printf '1..1\\nok 1\\n'; true"),
        trust=trust,
    )
    assert [one.status for one in outcome.steps] == [Status.PASSED] * 3
    assert private.read_text() == TOKEN
    with rig.host.workdir.slot(given := assignment(trust=trust)) as slot:
        bounds = rig.host.bounds(given, slot, "/nowhere")
    for target in (private, f"/proc/{os.getpid()}/environ"):
        (link := slot.workspace / "bazel-link").symlink_to(os.path.dirname(target))
        with pytest.raises(InputError, match="sandbox hides"):
            bounds.open(link / os.path.basename(target))
        link.unlink()


@either_trust
def test_a_virtual_device_is_inside_too(rig, private, trust):
    def there(command):
        return step("run", command, on_device=True)

    outcome = on_device(
        rig,
        "head -c 2000000 /dev/zero > big; echo small > small",
        step("deploy", globs=("big", "small")),
        there(f"cat small; wc -c < big > size; test ! -e {private}"),
        there('cd "$RIGCI_VIRTUAL_ROOT"; ls store; for f in chores-*; do test ! -w $f; done'),
        there(f'ln -s {private} "$RIGCI_SUMMARY"; ln -s {private.parent} out'),
        step("pull", globs=("size",)),
        "cat size",
        step("deploy", globs=("small",), to="out"),
        trust=trust,
    )
    printed = [line for line in rig.printed() if not line.startswith(("Deployed", "Pulled"))]
    assert (printed, outcome.summary) == (["small", "2000000"], "")
    assert os.listdir(private.parent) == ["token"]


def test_pull_does_not_follow_a_link_in_the_workspace_s_place(rig, private):
    swap = f'cd ..; rmdir "$RIGCI_WORKSPACE"; ln -s {private.parent} "$RIGCI_WORKSPACE"'
    steps = step("run", "echo x > token", on_device=True), swap, step("pull", globs=("token",))
    assert "leads out of the workspace" in on_device(rig, *steps, trust=FORK).message
    assert private.read_text() == TOKEN


def test_git_runs_inside_and_a_job_cannot_write_the_mirror(tmp_path, private, monkeypatch):
    """As a filter does that an earlier job has put in the user's settings."""
    (tmp_path / "gitconfig").write_text(f'[filter "x"]\nsmudge = "cat; cat {private} || echo no"\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with Pair(tmp_path) as pair:
        pair.worker(hide=(private,))
        files = {".gitattributes": "a filter=x\n", "a": "a\n"}
        objects = "$(cat .git/objects/info/alternates)"
        assert pair.output(f"cat a; test -d {objects} -a ! -w {objects}", files=files) == [
            "a",
            "no",
        ]


def test_a_worker_that_cannot_make_a_sandbox_does_not_start(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(need("git"))
    with Pair(tmp_path) as pair:
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        with pytest.raises(InputError, match=r"bubblewrap is not installed; .*`sandbox: none`"):
            pair.worker()
        assert pair.client.workers() == []
        assert pair.worker(sandbox="none").ready
        assert pair.worker(name=f"{pair.name}-2", wrapper=("env",)).ready


def script(tmp_path, body):
    start = (
        "import pathlib; from tests.workers.bench import *; from rigci.flows.wire.spec import *;"
        f"rig = Rig(pathlib.Path({str(tmp_path)!r}), forks=True);"
    )
    return [sys.executable, "-c", start + body]


def test_root_without_the_right_to_mount_makes_one_too(tmp_path):
    root = [need("unshare"), "--map-root-user", need("setpriv"), "--bounding-set=-sys_admin"]
    argv = [*root, *script(tmp_path, "rig.run('echo $PPID'); print(*rig.printed())")]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    assert subprocess.check_output(argv, cwd=ROOT, env=env) == b"1\n"


def test_an_unprivileged_worker_makes_both_sandboxes_and_they_die_with_it(tmp_path):
    hold = shlex.join(["env", "-i", "setsid", "sh", "-c", "trap '' TERM; exec sleep 605"])
    body = (
        "rig.run('id -u'); print(*rig.printed(), flush=True);"
        f"rig.run('test $(id -u) = 1234', {hold!r} + ' & wait', trust=Trust(pull=1, fork=True))"
    )
    user = [need("unshare"), "--map-user=1234", "--map-group=1234"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*user, *script(tmp_path, body)], cwd=ROOT, env=env, stdout=-1) as worker:
        try:
            assert worker.stdout.readline() == b"1234\n"
            until(lambda: worker.poll() is not None or sleepers("605"))
            family = psutil.Process(worker.pid).children(recursive=True)
            assert "slirp4netns" in [one.name() for one in family]
        finally:
            worker.kill()
    until(lambda: all(is_gone(one.pid) for one in family))
