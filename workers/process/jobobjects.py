"""Windows' job objects. Each holds all that one command starts, whatever becomes of the parents.

Windows ends their processes when the worker dies, so it needs no guard there.
"""

import sys

if sys.platform == "win32":
    import _winapi
    import ctypes
    import threading
    from ctypes import c_int64, c_size_t, c_uint32, c_void_p

    _LIST_PROCESSES, _SET_LIMITS = 3, 9
    _KILL_ON_CLOSE = 0x2000
    _MOST_PROCESSES = 16384

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

        _fields_ = (
            ("times", c_int64 * 2),
            ("flags", c_uint32),
            ("working_set", c_size_t * 2),
            ("processes", c_uint32),
            ("affinity", c_size_t),
            ("classes", c_uint32 * 2),
            ("transfers", c_int64 * 6),
            ("memory", c_size_t * 4),
        )

    class _Processes(ctypes.Structure):
        """JOBOBJECT_BASIC_PROCESS_ID_LIST."""

        _fields_ = (("all", c_uint32), ("listed", c_uint32), ("ids", c_size_t * _MOST_PROCESSES))

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = c_void_p
    _jobs: dict[int, int] = {}
    _lock = threading.Lock()

    def hold(pid: int, mark: int) -> None:
        """The process must not have run yet, or it may have children outside."""
        with _lock:
            job = _jobs[mark] = _checked(_kernel.CreateJobObjectW(None, None))
            _limit(job, _KILL_ON_CLOSE)
            process = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid)
            try:
                _checked(_kernel.AssignProcessToJobObject(c_void_p(job), c_void_p(process)))
            finally:
                _winapi.CloseHandle(process)

    def members(marks: range) -> set[int]:
        found, pids = _Processes(), set[int]()
        with _lock:
            for job in (c_void_p(_jobs[mark]) for mark in _jobs if mark in marks):
                # It fails if there are more than fit, and lists as many as do.
                _kernel.QueryInformationJobObject(
                    job, _LIST_PROCESSES, ctypes.byref(found), ctypes.sizeof(found), None
                )
                pids.update(found.ids[: found.listed])
        return pids

    def release(marks: range) -> None:
        """What is still in them lives on."""
        with _lock:
            for job in [_jobs.pop(mark) for mark in list(_jobs) if mark in marks]:
                _limit(job, 0)
                _winapi.CloseHandle(job)

    def _limit(job: int, flags: int) -> None:
        limits = _Limits(flags=flags)
        arguments = (_SET_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        _checked(_kernel.SetInformationJobObject(c_void_p(job), *arguments))

    def _checked(result: int) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result
