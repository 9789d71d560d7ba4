"""A wall clock that can be set for one process and its children, while they run."""

import struct
import subprocess

from tests.programs import need

# libfaketime would do, but under it Python's time.sleep fails with EINVAL.
SOURCE = """
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile long long *map_offset() {
    int file = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
    void *mapped = mmap(nullptr, 8, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    return static_cast<long long *>(mapped);
}

extern "C" int clock_gettime(clockid_t clock, timespec *time) {
    static auto real = (int (*)(clockid_t, timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    static auto offset = map_offset();
    int status = real(clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += *offset;
    return status;
}
"""


class Clock:
    def __init__(self, folder, name):
        library = folder / "clock.so"
        if not library.exists():
            command = [
                need("g++"),
                "-shared",
                "-fPIC",
                "-Wl,--as-needed",
                "-xc++",
                "-",
                "-o",
                library,
            ]
            subprocess.run(command, input=SOURCE, text=True, check=True)
        self._file = folder / f"{name}.clock"
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(library), "CLOCK_OFFSET_FILE": str(self._file)}

    def skew(self, seconds):
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", seconds))
