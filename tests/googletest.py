"""Real googletest binaries for tests, built once and kept under `.tools/`."""

import hashlib
import shutil
import subprocess
import textwrap
from pathlib import Path

from filelock import FileLock

from tests.programs import TOOLS, missing, need

SOURCES = Path("/usr/src/googletest/googletest")
CACHE = TOOLS / "googletest"
HEADER = SOURCES / "include/gtest/gtest.h"


def build(source, target, *, aarch64=False, flags=()):
    """Make `target` from C++ text. `gtest.h` is included, and there is a `main` unless it has one.

    An aarch64 binary is static, so that `qemu-aarch64` runs it with no further setting.
    """
    if not SOURCES.is_dir():
        missing("googletest")
    compiler = need("aarch64-linux-gnu-g++" if aarch64 else "g++")
    libraries = ["-static", *cross_libraries()] if aarch64 else ["-lgtest_main", "-lgtest"]
    text = "#include <gtest/gtest.h>\n" + textwrap.dedent(source)
    if not (aarch64 or flags):
        # Reading the header is three quarters of a build, so it is compiled once.
        header = _cached([compiler, "-x", "c++-header", str(HEADER)], suffix=".gch")
        flags = ("-include", str(header.with_suffix("")))
    binary = _cached([compiler, *flags, "-x", "c++", "-", "-x", "none", *libraries], text)
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(binary, target))


def cross_libraries():
    """The aarch64 `libgtest_main.a` and `libgtest.a`, which Debian does not ship for this host."""
    compiler = need("aarch64-linux-gnu-g++")
    folder = CACHE / "aarch64"
    folder.mkdir(parents=True, exist_ok=True)
    libraries = {folder / "libgtest_main.a": "gtest_main.cc", folder / "libgtest.a": "gtest-all.cc"}
    for library, source in libraries.items():
        built = _cached([compiler, "-c", f"-I{SOURCES}", str(SOURCES / "src" / source)])
        with FileLock(folder / "lock"):
            if not library.exists():
                subprocess.run([need("aarch64-linux-gnu-ar"), "rcs", library, built], check=True)
    return [str(library) for library in libraries]


def _cached(command, stdin="", suffix=""):
    header = HEADER.read_text()
    key = repr(([part.replace(str(CACHE), "") for part in command], stdin, header))
    if suffix:  # Only the very compiler that made a compiled header can read it.
        key += str(Path(command[0]).stat().st_mtime)
    output = CACHE / (hashlib.sha256(key.encode()).hexdigest()[:24] + suffix)
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(output.with_suffix(".lock")):
        if not output.exists():
            partial = output.with_suffix(".partial")
            done = subprocess.run(
                [*command, f"-I{SOURCES}/include", "-pthread", "-o", partial],
                input=stdin,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            partial.replace(output)
    return output
