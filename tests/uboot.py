"""A board with only a console: Debian's U-Boot under qemu, driven by the example's script."""

import contextlib
import os
import shlex
import signal
from pathlib import Path

from tests.programs import ROOT, missing, need
from tests.waiting import free_port

U_BOOT = Path("/usr/lib/u-boot/qemu_arm64/u-boot.bin")


class UBoot:
    def __init__(self, folder, serial="m55-1"):
        need("qemu-system-aarch64")
        if not U_BOOT.exists():
            missing("u-boot-qemu")
        self.folder, self.serial, port = Path(folder), serial, free_port()
        self.flash = self.folder / ".board" / serial / "flash.bin"
        self.good = self.folder / f"{serial}.bin"
        self.good.write_bytes(U_BOOT.read_bytes())
        script = shlex.quote(str(ROOT / "examples/board/board.sh"))
        on, off, flash = (
            f"echo {word} >>{serial}.done; {script} {word} {port}"
            for word in ("on", "off", "flash")
        )
        self.config = {
            "kind": "serial",
            "serial": serial,
            "soc": "virt",
            "console": f"socket://127.0.0.1:{port}",
            "power": {"on": on, "off": off, "pause": 0.05},
            "flash": flash,
            "good-image": self.good,
            "ready": "Hit any key to stop autoboot",
            "working-directory": self.folder,
            "health": {"timeout": 30, "boot": 60, "recheck": 0.05},
        }

    def done(self):
        """Its commands since this was last asked."""
        log = self.folder / f"{self.serial}.done"
        words = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return words

    def pull_plug(self):
        with contextlib.suppress(OSError):
            os.kill(int(self.flash.with_name("pid").read_text()), signal.SIGTERM)
