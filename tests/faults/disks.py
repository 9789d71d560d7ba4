"""Small file systems that really fill up, in a mount namespace that needs no privilege."""

import contextlib
import subprocess
from pathlib import Path

from tests.programs import missing, need

# The working directory still leads to the folder under the mount, whose files are copied up.
HOLDER = """
for disk; do
    cd "${disk%=*}" && mount -t tmpfs -o "size=${disk##*=}" disk "$PWD" && cp -a . "$PWD" || exit
done
echo mounted; read _
"""


class Disks:
    """`sizes` maps folders to sizes such as `64m`. Commands see them after `prefix`."""

    def __init__(self, sizes):
        for folder in sizes:
            folder.mkdir(parents=True, exist_ok=True)
        disks = [f"{folder}={size}" for folder, size in sizes.items()]
        self._holder = subprocess.Popen(
            [need("unshare"), "--map-root-user", "--mount", "sh", "-c", HOLDER, "sh", *disks],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            self.close()
            missing("support for user namespaces")
        self.pid = self._holder.pid
        self.prefix = [
            need("nsenter"),
            f"--target={self.pid}",
            "-U",
            "-m",
            "--preserve-credentials",
        ]

    def seen_from_outside(self, path):
        return Path(f"/proc/{self.pid}/root{path}")

    def fill(self, folder):
        """Take all that is free. Call it again to take what has been freed since."""
        filler = self.seen_from_outside(folder / "filler")
        with filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))

    def free(self, folder):
        self.seen_from_outside(folder / "filler").unlink()

    def close(self):
        self._holder.communicate()
