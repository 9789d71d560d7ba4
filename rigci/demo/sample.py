"""The demo's git repository, and the commits that it gains as the story goes on."""

import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path

from rigci.checkout import git
from rigci.flows.library import files_under, stack_files, write_files
from rigci.flows.loader import FLOW_FOLDER

FLOWS = {
    "online-prepare": "prepared at load",
    "simulator": "compiled offline, run on the host",
    "on-device": "compiled per SoC, deployed and run",
}
BRANCH = "tighter-ranges"

_MODELS = "onnx-qnn/models.py"
_RUN_STEP = "      - name: Run the models\n"
_DEVICE_CHECKS = """\
      - deploy: lab/checks.sh
      - name: Check the device
        test: sh checks.sh
        on-device: true
        retries: 1
        env: {{FAULTS: {faults}}}
"""
_LATENCY = """\
on: {schedule: [{cron: "0 3 * * *"}]}
jobs:
  bench:
    device: {soc: SM8650, allow-virtual: true}
    metrics:
      latency_ms: {better: lower, tolerance: 5%}
    steps:
      - run: sh lab/latency.sh >> "$RIGCI_METRICS"
"""
SLOW_COMMIT = "Halve the tile size"
_A_DAYS_WORK = (
    ("Log each operator", "log=0", "log=1"),
    (SLOW_COMMIT, "tile=64", "tile=32"),
    ("Raise the timeout", "timeout=10", "timeout=30"),
    ("Log less", "log=1", "log=0"),
)
# The user's own settings could sign commits, change line endings or ignore these files.
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": os.devnull,
    "GIT_AUTHOR_NAME": "rigci demo",
    "GIT_AUTHOR_EMAIL": "demo@example.org",
    "GIT_COMMITTER_NAME": "rigci demo",
    "GIT_COMMITTER_EMAIL": "demo@example.org",
}


@dataclass(frozen=True)
class SampleProject:
    folder: Path

    @classmethod
    def create(cls, parent: Path, backend: str) -> "SampleProject":
        sample = cls(_new_folder(parent))
        write_files(files_under(Path(__file__).parent / "project"), sample.folder)
        write_files(stack_files("onnx-qnn"), sample.folder / FLOW_FOLDER)
        for flow in FLOWS:
            sample._edit(f"{flow}.yml", "default: cpu", f"default: {backend}")
        checks = _DEVICE_CHECKS.format(faults=json.dumps(str(sample._faults), ensure_ascii=False))
        sample._edit("on-device.yml", _RUN_STEP, checks + _RUN_STEP)
        sample._git("init", "--initial-branch=main")
        sample._commit("Add three models and their flows")
        return sample

    @property
    def report(self) -> Path:
        return self.folder.with_suffix(".html")

    def break_main(self) -> None:
        self._edit(_MODELS, "pads=[1, 1, 1, 1]", "pads=[2, 2, 0, 0]")
        self._commit("Pad the convolution at the top and left only")

    def make_change(self) -> None:
        self._git("switch", "--create", BRANCH)
        self._edit(_MODELS, "np.abs(values).max()", "np.percentile(np.abs(values), 90)")
        self._commit("Quantise with tighter ranges")

    def add_benchmark(self) -> None:
        self._git("switch", "main")
        write_files({"latency.yml": _LATENCY.encode()}, self.folder / FLOW_FOLDER)
        self._commit("Measure the latency every night")

    def work_for_a_day(self) -> int:
        """Returns the number of commits."""
        for title, old, new in _A_DAYS_WORK:
            self._edit("../lab/runtime.conf", old, new)
            self._commit(title)
        return len(_A_DAYS_WORK)

    def return_to_change(self) -> None:
        self._git("switch", BRANCH)

    def stage(self, fault: str, soc: str) -> None:
        """The next device of this SoC to run `lab/checks.sh` suffers the fault."""
        self._faults.mkdir(exist_ok=True)
        (self._faults / f"{fault}-{soc}").touch()

    @property
    def _faults(self) -> Path:
        return self.folder.with_suffix(".faults")

    def _edit(self, name: str, old: str, new: str) -> None:
        file = self.folder / FLOW_FOLDER / name
        before, after = file.read_text(encoding="utf-8").split(old)
        file.write_text(before + new + after, encoding="utf-8")

    def _commit(self, title: str) -> None:
        self._git("add", "--all")
        self._git("commit", "--message", title)

    def _git(self, *args: str) -> None:
        git(self.folder, *args, env=_GIT)


def _new_folder(parent: Path) -> Path:
    """Under a new name, so that an earlier demo's results are no evidence in this one."""
    for number in itertools.count(1):
        folder = parent / ("sample" if number == 1 else f"sample-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
