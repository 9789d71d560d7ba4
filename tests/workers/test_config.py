import pytest

from rigci.flows.errors import InputError
from rigci.workers.config import load_worker_config
from rigci.workers.sandbox.policy import Policy

START = "name: lab-1\nserver: http://127.0.0.1:8700/\n"


def load(folder, text):
    (folder / "worker.yml").write_text(text)
    return load_worker_config(folder / "worker.yml")


def test_defaults_and_paths_relative_to_the_file(tmp_path):
    config = load(tmp_path, START + "link-roots: bazel\nlabels: ndk\nkeep: {pulls: 1d}")
    assert (config.workdir, config.link_roots) == (tmp_path / "scratch", (tmp_path / "bazel",))
    assert (config.server, config.labels) == ("http://127.0.0.1:8700", ("ndk",))
    assert (config.forks, config.keep.pulls) == (False, 86400)


def test_a_board_keeps_its_words_and_its_console_is_closed_to_forks(tmp_path):
    board = "kind: serial, serial: b, console: 'socket://lab:4001', power: {on: yes, off: no}"
    config = load(tmp_path, START + f"devices: [{{{board}, flash: x, good-image: a.bin}}]")
    (device,) = config.devices
    assert (device.power.on, device.power.off) == ("yes", "no")
    assert device.good_image == tmp_path / "a.bin"
    assert ("lab", 4001) in Policy(config)._lab_services("b")


def test_the_broker_can_come_from_a_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER", "redis://:pw@127.0.0.1/1")
    assert load(tmp_path, START + "broker-env: BROKER").broker == "redis://:pw@127.0.0.1/1"


def test_a_wrapper_script_is_found_beside_the_file(tmp_path):
    (tmp_path / "sandbox").touch(mode=0o755)
    assert load(tmp_path, START + "wrapper: [./sandbox, -x]").wrapper == (
        f"{tmp_path}/sandbox",
        "-x",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "slot: 2", ":3: .*slots"),
        (START + "devices: [{kind: serial, serial: b}]", "'console' is missing"),
        (START + "devices: [{kind: serial, serial: b, console: 'socket://lab'}]", "and a port"),
        (START + "devices: [{kind: adb, serial: b, good-image: a}]", "add `flash`"),
        (START + "devices: [{kind: adb, discover: true, flash: a}]", "one phone's"),
        (START + "devices: [{kind: virtual, serial: b, console: a}]", "unknown key 'console'"),
        (START + "slots: 0", ":3: .*slots"),
        (START + "broker: amqp://:password@127.0.0.1", ":3: .*redis://"),
        (START + "broker: redis://:password@127.0.0.1/rigci", ":3: .*/NUMBER"),
        (START + "broker-env: NOT_SET_ANYWHERE", "NOT_SET_ANYWHERE, which is not set"),
        (START + "wrapper: bwrap --unshare-all", ":3: .*list"),
        (START + "wrapper: [./sandbox]", "./sandbox is missing"),
        ("name: a\nserver: 127.0.0.1:8700", ":2: .*https://"),
        ("name: a\nserver: http://127.0.0.1:port", ":2: .*https://"),
        ("name: a b\nserver: http://127.0.0.1", ":1: .*lab-1"),
        (START + "devices:\n" + "- {kind: virtual, serial: s, soc: X}\n" * 2, ":5: .*listed twice"),
    ],
)
def test_a_wrong_config_gives_line_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, text)
    assert "password" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("line", ["broker: memory://", "broker-env: BROKER"])
def test_the_in_memory_broker_is_refused(tmp_path, monkeypatch, line):
    monkeypatch.setenv("BROKER", "memory://")
    with pytest.raises(InputError, match="reaches no other process"):
        load(tmp_path, START + line)
