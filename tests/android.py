"""`pm`, `am` and the crash log of a loopback phone, and the APKs that they take.

No app runs. An APK says how each of its tests behaves, and `am` prints what Android's own would
print with AndroidJUnitRunner. As a program, its arguments are the phone's folder and a command.
"""

import json
import os
import sys
import time

RUNNER = "androidx.test.runner.AndroidJUnitRunner"


def apk(path, package, tests=None, *, split="", **traits):
    """`tests` has a behaviour for each `Class#method`, or for a `Class` that of its set-up."""
    import struct
    import zipfile

    strings = ["manifest", "package", package, "split", split]
    texts = [struct.pack("<H", len(one)) + f"{one}\0".encode("utf-16-le") for one in strings]
    starts = [sum(map(len, texts[:n])) for n in range(len(texts))]
    pool = struct.pack("<5I5I", 5, 0, 0, 48, 0, *starts) + b"".join(texts)
    named = [(1, 2), (3, 4)] if split else [(1, 2)]
    element = struct.pack("<4i6H", 1, -1, -1, 0, 20, 20, len(named), 0, 0, 0)
    element += b"".join(struct.pack("<3iHBBI", -1, key, at, 8, 0, 3, at) for key, at in named)

    def chunk(kind, header, body):
        return struct.pack("<HHI", kind, header, 8 + len(body)) + body

    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        manifest = chunk(3, 8, chunk(1, 28, pool) + chunk(0x102, 16, element))
        archive.writestr("AndroidManifest.xml", manifest)
        about = {"package": package, "split": split, "tests": tests or {}, **traits}
        archive.comment = b"\n" + json.dumps(about).encode()
    return path


def tombstone(pid, name, function, signal="11 (SIGSEGV)"):
    """As logcat shows it. Like a real one, it has much that differs from one crash to the next."""
    noise = os.urandom(4).hex()
    lines = [
        " ".join(["***"] * 16),
        f"Timestamp: {time.time()}",
        f"pid: {pid}, tid: {pid}, name: {name[-15:]}  >>> {name} <<<",
        f"signal {signal}, code 1 (SEGV_MAPERR), fault addr 0x{noise}",
        f"    x0  00000000{noise}  x1  0000000000000001",
        "backtrace:",
        "      #00 pc 0004a504  /apex/com.android.runtime/lib64/bionic/libc.so (memcpy+12)",
        f"      #01 pc {noise}  /data/app/~~{noise}==/base.apk!libops.so (offset 0x1000) "
        f"({function}+{pid}) (BuildId: {noise})",
    ]
    return "".join(f"12-01 10:00:00.000 {int(pid) + 1} 7 F DEBUG   : {line}\n" for line in lines)


def crash_dump(*about):
    with open("crashes", "a") as log:
        print(json.dumps([time.time(), tombstone(*about)]), file=log)


def crash_log(*options):
    since = float(options[options.index("-T") + 1]) if "-T" in options else 0
    print(
        *(text for at, text in map(json.loads, read("crashes").splitlines()) if at >= since), sep=""
    )


def read(path):
    if not os.path.exists(path):
        return ""
    with open(path, errors="replace") as file:
        return file.read()


def write(path, value):
    with open(path, "w") as file:
        json.dump(value, file)


def installed():
    return {name: json.loads(read(f"packages/{name}")) for name in os.listdir("packages")}


def pm(command, *words):
    apps = installed()
    if command == "list":
        for name, app in {"android": {}, **apps}.items():
            if words[0] == "packages":
                print(f"package:{name}")
            elif app.get("tests"):
                print(f"instrumentation:{name}/{RUNNER} (target={name.removesuffix('.test')})")
        return
    if command == "install-create":
        write("session", [])
        print("Success: created install session [1234]")
        return
    if command == "install-write":
        part = json.loads(read(words[-1]).rpartition("\n")[2])
        write("session", [*json.loads(read("session")), part])
    elif command == "install-commit":
        commit(json.loads(read("session")), apps)
    elif command == "clear":
        write(f"packages/{words[0]}", {**apps[words[0]], "data": None})
    elif command == "uninstall":
        if words[0] not in apps or apps[words[0]].get("device_admin"):
            sys.exit("Failure [DELETE_FAILED_INTERNAL_ERROR]")
        force_stop(words[0])
        os.remove(f"packages/{words[0]}")
    print("Success")


def commit(parts, apps):
    base = next((part for part in parts if not part["split"]), None)
    if base is None:
        sys.exit("Failure [INSTALL_FAILED_INVALID_APK: Full install must include a base package]")
    before = apps.get(base["package"], base)
    if before.get("key") != base.get("key"):
        sys.exit("Failure [INSTALL_FAILED_UPDATE_INCOMPATIBLE: signatures do not match]")
    splits = sorted(part["split"] for part in parts)
    write(f"packages/{base['package']}", {**base, "splits": splits, "data": before.get("data")})


def force_stop(package):
    if pid := read(f"process-{package}"):
        os.remove(f"process-{package}")
        os.kill(int(pid), 9)


def am(command, *words):
    if command == "force-stop":
        return force_stop(words[0])
    options = {words[at + 1]: words[at + 2] for at, word in enumerate(words) if word == "-e"}
    package = words[-1].partition("/")[0]
    return Instrumentation(package, installed()[package]["tests"], options).run()


def is_public(path):
    """To an app, which is another user than the shell."""
    while path != os.environ["PHONE_TMP"] and os.stat(path).st_mode & 0o005:
        path = os.path.dirname(path)
    return path == os.environ["PHONE_TMP"]


class Instrumentation:
    def __init__(self, package, behaviours, options):
        self.app, self.behaviours = package.removesuffix(".test"), behaviours
        self.only_log = options.get("log") == "true"
        chosen = [name for name in options.get("class", "").split(",") if name]
        if file := options.get("testFile"):
            if not is_public(file):
                self.end(shortMsg="Process crashed.")
            chosen += read(file).splitlines()
        excluded = read(options.get("notTestFile", "")).splitlines()
        self.tests = [
            test
            for test in behaviours
            if "#" in test and test not in excluded
            if (not chosen or test in chosen or test.partition("#")[0] in chosen)
        ]

    def run(self):
        force_stop(self.app)
        for group in dict.fromkeys(test.partition("#")[0] for test in self.tests):
            set_up = None if self.only_log else self.behaviours.get(group)
            if set_up == "crash":
                self.crash("Load")
            for test in [f"{group}#null"] if set_up else self.tests:
                if test.startswith(f"{group}#"):
                    self.one(test, "pass" if self.only_log else set_up or self.behaviours[test])
        self.end(-1, stream="\n\nTime: 0.1\n")

    def one(self, test, behaviour):
        group, _, name = test.partition("#")
        about = {"class": group, "test": name, "numtests": len(self.tests), "stream": ""}
        self.bundle("STATUS", "STATUS_CODE", 1, about)
        about["stack"] = f"java.lang.AssertionError: {behaviour}\n\tat {group}.run(A.java:7)\n"
        if behaviour == "flaky":
            behaviour = "pass" if read("flaked") else "fail"
            write("flaked", True)
        elif behaviour.startswith("crash"):
            self.crash(behaviour.partition(" ")[2])
        elif behaviour == "hang":
            # The app is Zygote's child, and has nothing of the shell's.
            env = {"PHONE_TMP": os.environ["PHONE_TMP"]}
            quiet = [(os.POSIX_SPAWN_CLOSE, number) for number in (1, 2)]
            pid = os.posix_spawnp("sleep", ["sleep", "600"], env, file_actions=quiet, setsid=True)
            write(f"process-{self.app}", pid)
            os.waitpid(pid, 0)
        elif behaviour == "throw":
            about["stream"] = f"\nProcess crashed while executing {name}({group}):"
        elif behaviour == "abort":
            sys.exit("INSTRUMENTATION_ABORTED: System has crashed.")
        if behaviour in ("pass", "ignore"):
            del about["stack"]
        code = {"pass": 0, "ignore": -3, "assume": -4}.get(behaviour, -2)
        self.bundle("STATUS", "STATUS_CODE", code, about)
        if behaviour == "throw":
            self.end(shortMsg="Process crashed.")

    def crash(self, function):
        if function:
            crash_dump(os.getpid(), self.app, function)
        crash_dump(os.getpid() + 5, "com.android.camera", "Bystander")
        self.end(shortMsg="Process crashed.")

    def end(self, code=0, **values):
        self.bundle("RESULT", "CODE", code, values)
        sys.exit()

    def bundle(self, kind, closing, code, values):
        lines = [f"INSTRUMENTATION_{kind}: {key}={values[key]}" for key in sorted(values)]
        print(*lines, f"INSTRUMENTATION_{closing}: {code}", sep="\n", flush=True)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    globals()[sys.argv[2]](*sys.argv[3:])
