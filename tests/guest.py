"""A Linux board with ssh and a console: Debian's kernel, busybox and dropbear under qemu.

Its image is an initramfs. A panic ends qemu, which would otherwise spin.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.programs import TOOLS, missing, need
from tests.waiting import free_port

MODULES = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover"
MODULES += " net_failover virtio_net"
# All after the first three only shorten its boot.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off nokaslr cryptomgr.notests nosmp acpi=off "
    "lpj=1000000 no_timer_check init_on_alloc=0 initcall_blacklist=tracer_init_tracefs,"
    "trace_eval_init,ftrace_check_for_weak_functions,init_kprobe_trace,jent_mod_init"
)
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t devtmpfs dev /dev
for module in {MODULES}; do insmod /$module.ko; done
ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
dropbear -s -r /host
exec sh
"""


class Guest:
    def __init__(self, folder):
        self.folder, self.serial = Path(folder), "linux-1"
        kernel = next(TOOLS.glob("linux/boot/vmlinuz-*"), None) or missing("a Linux kernel")
        self._pack(self.folder / "root")
        ssh, console = free_port(), free_port()
        qemu = [
            *(need("qemu-system-x86_64"), "-nodefaults", "-display", "none", "-no-reboot"),
            *("-m", "160", "-cpu", "qemu64,+rdrand", "-kernel", str(kernel), "-initrd", "flash"),
            *("-append", KERNEL_OPTIONS),
            *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{ssh}-:22"),
            *("-serial", f"tcp:127.0.0.1:{console},server=on,wait=on", "-daemonize"),
        ]
        self.config = {
            "kind": "ssh",
            "serial": self.serial,
            "host": "127.0.0.1",
            "port": ssh,
            "user": "root",
            "identity-file": self.folder / "client",
            "options": [
                f"UserKnownHostsFile={self.folder}/known_hosts",
                "IdentitiesOnly=yes",
                # qemu takes a connection before the guest can, and then leaves it waiting.
                "ConnectTimeout=10",
                "KexAlgorithms=curve25519-sha256",
            ],
            "console": f"socket://127.0.0.1:{console}",
            # The worker ends what `on` has left running.
            "power": {"on": shlex.join(qemu), "off": "true", "pause": 0.05},
            "flash": 'cp "$RIGCI_IMAGE" flash',
            "good-image": self.folder / "good.cpio",
            "working-directory": self.folder,
            "health": {"timeout": 60, "boot": 200, "recheck": 0.3, "min-free": 0},
        }

    def _pack(self, root):
        for name in ("bin", "dev", "etc", "proc", "root/.ssh"):
            (root / name).mkdir(parents=True)
        for program in map(need, ("busybox", "dropbear")):
            shutil.copy(program, root / "bin")
            needed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            for library in re.findall(r"(/\S+) \(", needed):
                (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, root / library[1:])
        for module in MODULES.split():
            shutil.copy(next(TOOLS.glob(f"linux/lib/**/{module}.ko")), root)
        (root / "etc/passwd").write_text("root::0:0::/root:/bin/sh\n")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        line = f"""{need("dropbearkey")} -t ed25519 -f host
            {need("ssh-keygen")} -q -t ed25519 -N '' -f ../client
            cp ../client.pub root/.ssh/authorized_keys; chmod -R go-w .
            find . | {need("busybox")} cpio -o -H newc -R 0:0 >../good.cpio"""
        subprocess.run(["sh", "-ec", line], cwd=root, check=True, capture_output=True)
