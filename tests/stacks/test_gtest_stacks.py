"""Real googletest binaries on loopback phones. Bazel, and CMake with the NDK, are stand-ins."""

import shutil

import pytest

from rigci.flows.library import stack_files
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.status import Event
from tests import googletest
from tests.programs import ROOT, need
from tests.repos import Repo
from tests.workers.bench import Bench

TESTS = """
    #include <unistd.h>
    struct Htp : testing::Test {
      void SetUp() override {
        for (auto name : {"dsp_backend_test", "relu_test"})
          if (testing::internal::GetArgvs()[0].find(name) != std::string::npos) GTEST_SKIP();
      }
    };
    TEST_F(Htp, HasALibraryPath) {
      EXPECT_STREQ(getenv("LD_LIBRARY_PATH"), ".");
    }
    TEST_F(Htp, FindsItsLibraries) {
      EXPECT_EQ(access("libQnnHtpV75Skel.so", R_OK), 0);
    }
"""
BAZEL = r"""
echo "bazel $*" >> "$CALLS"
last=${*: -1}
targets=$(cat "${last#--target_pattern_file=}")
[ "$LITERT_QAIRT_SDK" = "$QNN_SDK_ROOT" ] || { echo "Qnn library version is mismatched"; exit 1; }
ln -s "$(mktemp -d -p "$OUTPUT_BASE")" bazel-bin
ln -s "$(mktemp -d -p "$OUTPUT_BASE")" bazel-testlogs
for label in $targets; do
    if [ "$1" = test ]; then
        case $label:$* in
            *:relu_* | *:onehot_* | *:spatial_* | *:topk_*) end='<skipped/>' ;;
            *"--test_env=LD_LIBRARY_PATH=$QNN_SDK_ROOT/lib/x86_64-linux-clang"*) end= ;;
            *) end='<skipped message="QNN libraries may be missing"/>' ;;
        esac
        mkdir -p "bazel-testlogs/${label/://}"
        echo "<testsuite><testcase classname='A' name='B'>$end</testcase></testsuite>" \
            > "bazel-testlogs/${label/://}/test.xml"
        echo "$label  (cached) PASSED in 0.0s"
    else
        install -D "$BINARY" "bazel-bin/${label/://}"
    fi
done
count=$(wc -w <<< "$targets")
[ "$1" = build ] || echo "Executed 0 out of $count tests: $count tests pass."
"""
CMAKE = """
echo "cmake $*" >> "$CALLS"
if [ "$1" = --build ]; then
    install -D "$BINARY" "$2/out/htp_test"
    touch "$2/out/libQnnHtpV75Skel.so"
fi
"""


@pytest.fixture
def binary(tmp_path, monkeypatch):
    monkeypatch.setenv("BINARY", str(googletest.build(TESTS, tmp_path / "built")))


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    libraries = [f"libQnn{name}.so" for name in ("System", "Htp", "HtpPrepare", "HtpV75Stub")]
    sdk = Repo(tmp_path / "qnn sdk")
    sdk.write({f"lib/aarch64-android/{name}": name for name in libraries})
    sdk.write({"lib/hexagon-v75/unsigned/libQnnHtpV75Skel.so": "skeleton"})
    sdk.write({"include/QNN/QnnCommon.h": "#define QNN_API_VERSION_MINOR 36\r\n"})
    monkeypatch.setenv("QNN_SDK_ROOT", str(sdk.path))


@pytest.fixture
def litert(repo, sdk, init, stand_in, calls, tmp_path, monkeypatch):
    stand_in("bazel", BAZEL)
    monkeypatch.setenv("OUTPUT_BASE", str(tmp_path))
    init(repo, "litert-qnn")
    return repo


def test_litert_on_x86(litert, run, calls):
    (job,) = run("simulator")["jobs"]
    assert (job["tests"]["passed"], job["tests"]["skipped"]) == (28, 5)
    (call,) = calls()
    assert call.startswith("bazel test -c opt --cxxopt=--std=c++17 --nocheck_visibility ")


def test_litert_on_a_phone(litert, binary, run, calls, lab):
    listed = stack_files("litert-qnn")["litert-qnn/device-tests.txt"].decode().split()
    names = [label.partition(":")[2] for label in listed]
    assert len(set(names)) == len(names), "binaries are deployed by base name"
    assert sum("/builder_test:" in label for label in listed) == 13
    few = [one for one in listed if one.endswith((":relu_test", ":dsp_backend_test", ":topk_test"))]
    litert.write({".rigci/litert-qnn/device-tests.txt": "\n".join(few)})
    phone = lab.phone(soc="SM8650")

    test = run("on-device")["jobs"][-1]
    assert "--config=android_arm64" in calls()[0]
    assert test["tests"] == {"passed": 2, "failed": 0, "skipped": 4, "flaky": 0}
    assert [(each["device"], each["virtual"]) for each in test["attempts"]] == [
        (phone.serial, False)
    ]


def test_litert_says_when_the_phones_worker_has_an_older_sdk(sdk, tmp_path):
    flow = load_flow(stack_files("litert-qnn")["on-device.yml"], "on-device.yml")
    bench = Bench(tmp_path)
    (bench.workspace / "qnn-api").write_text("37\n")
    assert bench.run(plan(flow, Event.MANUAL).jobs[-1].steps[0]).status == "failed"
    assert "QNN SDK is older than that of the build" in bench.log


def test_gtest_adb_shares_the_tests_between_any_two_phones(
    repo, init, binary, stand_in, calls, run, lab, monkeypatch
):
    stand_in("cmake", CMAKE)
    monkeypatch.setenv("ANDROID_NDK_ROOT", "/opt/ndk")
    init(repo, "gtest-adb")
    for soc in ("SM8550", "SM8750"):
        lab.phone(soc=soc)

    test = run("on-device", "--input", "shards=2")["jobs"][-1]
    assert "-DCMAKE_TOOLCHAIN_FILE=/opt/ndk/build/cmake/android.toolchain.cmake" in calls()[0]
    assert test["tests"]["passed"] == 2
    assert sorted(each["shard"] for each in test["attempts"]) == [1, 2]


def test_gtest_adb_without_an_ndk_suits_only_a_virtual_device(
    repo, init, binary, stand_in, calls, run, lab, monkeypatch
):
    stand_in("cmake", CMAKE)
    for name in ("ANDROID_NDK_ROOT", "ANDROID_NDK_HOME"):
        monkeypatch.delenv(name, raising=False)
    init(repo, "gtest-adb")
    assert run("on-device", "--virtual", "SM8650")["jobs"][-1]["tests"]["passed"] == 2
    assert "TOOLCHAIN" not in calls()[0]
    assert "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY_RELEASE=" in calls()[0], "projects set the plain one"
    lab.phone(soc="SM8650")
    assert "a phone needs a build by the NDK" in run("on-device", status=1)["log"]


def test_the_kernels_example_runs_on_aarch64(repo, run, monkeypatch):
    need("make")
    need("qemu-aarch64")
    monkeypatch.setenv("GTEST_OBJECTS", " ".join(googletest.cross_libraries()))
    shutil.copytree(ROOT / "examples/kernels", repo.path, dirs_exist_ok=True)
    repo.commit()
    monkeypatch.chdir(repo.path)
    kernels = repo.path / "src/kernels.cc"
    kernels.write_text(kernels.read_text().replace("values[i] = 0;", "values[i] = 1;"))

    test = run("on-device", "--virtual", "SM8650", status=1)["jobs"][-1]
    assert test["tests"] == {"passed": 7, "failed": 1, "skipped": 0, "flaky": 0}
    assert [each["test"] for each in test["failures"]] == [
        "relu_test::Relu.ReachesTheTailAndNoFurther"
    ]
