import pytest

from tests.stacks.backends import need_backend

# One model is damaged after the build. Another is damaged as if by the compiler itself, so that
# its checksum is right and only its outputs can tell.
CORRUPT = """
      - shell: python3 {0}
        run: |
          import hashlib, json, pathlib
          bundle = pathlib.Path("build/bundle")
          for name, size in (("conv_relu", 1), ("mlp", 1024)):
              data = bytearray((bundle / f"{name}.onnx").read_bytes())
              for index in range(len(data) // 2, len(data) // 2 + size):
                  data[index] ^= 0x40
              (bundle / f"{name}.onnx").write_bytes(data)
          manifest = json.loads((bundle / "manifest.json").read_text())
          manifest["models"]["mlp"] = hashlib.sha256(data).hexdigest()
          (bundle / "manifest.json").write_text(json.dumps(manifest))
"""


@pytest.fixture
def project(repo, init):
    need_backend("cpu")
    init(repo, "onnx-qnn")
    return repo


@pytest.mark.parametrize("backend", ["cpu", "qnn"])
def test_a_compiled_model_that_is_corrupted_in_the_middle_fails(project, run, backend):
    need_backend(backend)
    flow = project.path / ".rigci/simulator.yml"
    flow.write_text(flow.read_text().replace("\n    artifacts:", f"{CORRUPT}    artifacts:", 1))

    build, test = run("simulator", "--input", f"backend={backend}", status=1)["jobs"]
    assert (build["status"], test["reason"]) == ("passed", "tests-failed")
    messages = {failure["test"]: failure["message"] for failure in test["failures"]}
    assert "conv_relu.onnx is damaged" in messages["models.conv_relu"]
    assert "output y is off by" in messages["models.mlp"]
    assert test["tests"]["passed"] == 1


def test_a_missing_simulator_fails_and_the_cpu_is_not_used(project, run):
    hidden = "raise ImportError('not installed')"
    project.write({".rigci/onnx-qnn/onnxruntime_qnn.py": hidden})
    result = run("simulator", "--input", "backend=qnn", status=1)
    assert [job["status"] for job in result["jobs"]] == ["failed", "skipped"]
    assert "the qnn back end is missing" in result["log"]


def test_the_users_own_models_are_tested_too(project, run):
    import onnx.parser

    graph = """
        <ir_version: 9, opset_import: ["": 19]>
        sum (float[N, 4] a, float[N, 4] b) => (float[N, 4] total) { total = Add(a, b) }
    """
    (project.path / "models").mkdir()
    onnx.save(onnx.parser.parse_model(graph), project.path / "models/my sum.onnx")
    result = run("online-prepare")
    assert result["jobs"][-1]["tests"]["passed"] == 4
    assert "my sum: matches the reference" in result["log"]
    assert "on ONNX Runtime's CPU provider" in result["log"]
