"""Running `rigci` commands in tests."""

import json
from dataclasses import dataclass

from rigci.cli import main


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def runner(capture):
    """A function that runs a command in this process; `capture` is pytest's `capsys`."""

    def rigci(*arguments):
        capture.readouterr()
        status = main([str(argument) for argument in arguments])
        done = Done(status, *capture.readouterr())
        assert "Traceback" not in done.err, done.err
        return done

    return rigci


def state_of(folder):
    """Enough to notice any write under a folder."""
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_size)
        for path in (folder, *folder.rglob("*"))
    }
