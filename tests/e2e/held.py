"""A job that a test can hold open, watch from outside, and let go."""

import psutil

from tests.waiting import until
from tests.workers.bench import host_pid

FLOW = """
    inputs:
      folder: {required: true}
      limit: {default: 10m}
    jobs:
      held:
        timeout: ${{ inputs.limit }}
        steps:
          - name: hold
            run: |
              cd "$INPUT_FOLDER"
              sleep 600 &
              child=$!
              orphan=$(setsid sh -c 'sleep 600 >/dev/null 2>&1 & echo $!')
              echo before
              echo $(readlink /proc/self/ns/pid) $$ $child $orphan > pids.new && mv pids.new pids
              until [ -e go ]; do sleep 0.05; done
              echo after
"""


class Held:
    def __init__(self, folder):
        self.folder = folder
        self.folder.mkdir()
        self.inputs = {"folder": str(folder)}
        self.flags = ["--input", f"folder={folder}"]

    def wait_for_start(self):
        """The job's shell, a child, and a daemon that has left its session and its parent."""
        file = self.folder / "pids"
        until(file.exists, what="the job to start")
        namespace, *inside = file.read_text().split()
        pids = [host_pid(namespace, pid) for pid in inside]
        file.unlink()
        assert len(pids) == 3
        return pids

    def release(self):
        (self.folder / "go").touch()


def running(pids):
    return [pid for pid in pids if _is_running(pid)]


def _is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
