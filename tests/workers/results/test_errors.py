import subprocess
import sys

import pytest

from rigci.workers.results.errors import LAST_LINES, MOST_SPECIFIC, find_errors
from tests.programs import need


def specific(log):
    return [error.text for error in find_errors([log.encode()]) if error.specific]


def output(*command, cwd=None, stdin=""):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=cwd, input=stdin, text=True, **pipes).stdout


@pytest.mark.parametrize(
    "line",
    [
        "relu.cc(7): error C2065: 'x': undeclared identifier",
        "ops/relu.py:3:1: E501 line too long (101 > 100 characters)",
        "ops/relu.py:1:0: C0114: Missing module docstring (missing-module-docstring)",
        "ld.lld: error: undefined symbol: Relu()",
        "ERROR: /src/BUILD:3:8: no such target '//ops:relu'",
        "make: *** No rule to make target 'relu.o'.  Stop.",
        "SUMMARY: AddressSanitizer: heap-use-after-free relu.cc:7 in Relu()",
        "relu.cc:7:3: runtime error: signed integer overflow",
        "adb: device 'R5CT' not found",
        'CANNOT LINK EXECUTABLE "./t": library "libQnnHtp.so" not found',
        "bash: line 1: cmak: command not found",
        "/system/bin/sh: ./t: inaccessible or not found",
        "bash: ./t: cannot execute binary file: Exec format error",
        "/system/bin/sh: ./t: not executable: 64-bit ELF file",
    ],
)
def test_specific_line(line):
    assert specific(f"building\n{line}\ndone\n") == [line]


@pytest.mark.parametrize(
    "line",
    [
        "make[2]: *** [Makefile:7: all] Error 1",
        "ninja: build stopped: subcommand failed.",
        "collect2: error: ld returned 1 exit status",
        "clang: error: linker command failed with exit code 1 (use -v to see invocation)",
        "ERROR: Build did NOT complete successfully",
        "ERROR: Process completed with exit code 1.",
        "run.sh: line 3:  412 Segmentation fault      (core dumped) ./t",
    ],
)
def test_generic_line_is_shown_but_proves_nothing(line):
    errors = find_errors([f"{line}\n".encode(), b"cleaning up\n" * 50])
    assert errors[0].text == line
    assert not any(error.specific for error in errors)


def test_unknown_failure_gives_the_last_lines():
    errors = find_errors(f"step {n}\n\n".encode() for n in range(100))
    assert [error.text for error in errors] == [f"step {n}" for n in range(100 - LAST_LINES, 100)]
    assert not any(error.specific for error in errors)


def test_place_in_the_log():
    chunks = [b"noise\n" * 50_000, b"\x1b[1ma.c:1:1: err", b"or: bad\r\n"]
    (error,) = find_errors(chunks, line=11, offset=100)
    assert (error.text, error.line, error.offset) == ("a.c:1:1: error: bad", 50_011, 300_100)


def test_what_is_cut_still_tells_failures_apart():
    shared = "".join(f"a.c:{n}:1: error: old\n" for n in range(50))
    assert len(specific(shared)) == MOST_SPECIFIC + 1
    assert specific(shared * 2) == specific(shared)
    assert specific(shared + "b.c:1:1: error: x\n") != specific(shared + "b.c:1:1: error: y\n")
    long = "a.c:1:1: error: " + "T<" * 5000
    assert specific(long + "int") != specific(long + "float")


def test_real_compiler_and_linker(tmp_path):
    build = (need("g++"), "-fdiagnostics-color", "-x", "c++", "-", "-o", tmp_path / "a.out")
    (line,) = specific(output(*build, stdin="#warning error: old\nint main() { return relu; }"))
    assert line.startswith("<stdin>:2:21: error: ")
    (line,) = specific(output(*build, stdin="int relu(); int main() { return relu(); }"))
    assert "undefined reference to `relu()'" in line


def test_real_cmake(tmp_path):
    (tmp_path / "s.cmake").write_text('message(FATAL_ERROR "no QNN SDK")')
    lines = specific(output(need("cmake"), "-P", "s.cmake", cwd=tmp_path))
    assert lines == ["CMake Error at s.cmake:1 (message):", "no QNN SDK"]


def test_real_traceback():
    log = output(sys.executable, "-c", "def load(): assert False\nload()")
    assert specific(log) == ['File "<string>", line 1, in load', "AssertionError"]
    log = output(sys.executable, "-c", "import subprocess; subprocess.check_call('false')")
    assert specific(log) == []


def test_statements_and_assertions_explain_and_prove_nothing(tmp_path):
    (tmp_path / "test_x.py").write_text("def test_a():\n    assert 7 == 6\ntest_b = test_a\n")
    (tmp_path / "run.py").write_text("import test_x\ntest_x.test_a()\n")

    def explaining(log):
        errors = find_errors([log.encode(), b"cleaning up\n" * 50])
        return [" ".join(error.text.split()) for error in errors if not error.specific]

    assert explaining(output(sys.executable, "run.py", cwd=tmp_path)) == ["assert 7 == 6"]
    log = output(sys.executable, "-m", "pytest", cwd=tmp_path)
    assert explaining(log) == ["> assert 7 == 6", "E assert 7 == 6", "test_x.py:2: AssertionError"]
    assert specific(log) == []
