"""Opening a model on ONNX Runtime's CPU provider or on Qualcomm's HTP."""

import functools
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

DESCRIPTIONS = {
    "cpu": "ONNX Runtime's CPU provider (no NPU or simulator)",
    "qnn": "Qualcomm's HTP through QNN (its simulator on x86), with CPU fallback off",
}
# QNN's id for each SoC, and its HTP architecture.
SOCS = {
    "SM8450": ("36", "69"),
    "SM8550": ("43", "73"),
    "SM8650": ("57", "75"),
    "SM8750": ("69", "79"),
    "SM8850": ("87", "81"),
}
ERRORS_ONLY = 3


def open_model(model: Path, backend: str, soc: str, compile_to: Path | None = None) -> Any:
    """Loading prepares the graph. With `compile_to`, the prepared form is saved there."""
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.intra_op_num_threads = 1
    providers = None
    if backend == "qnn":
        _use_htp(options, soc)
        if compile_to:
            options.add_session_config_entry("ep.context_enable", "1")
            options.add_session_config_entry("ep.context_embed_mode", "1")
            options.add_session_config_entry("ep.context_file_path", str(compile_to))
    else:
        providers = ["CPUExecutionProvider"]
        # Higher levels bake in this machine's instruction set, and another may run the model.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        if compile_to:
            options.optimized_model_filepath = str(compile_to)
    return runtime.InferenceSession(model, options, providers=providers, enable_fallback=False)


def _use_htp(options: Any, soc: str) -> None:
    if soc not in SOCS:
        sys.exit(f"error: unknown SoC {soc}; use one of {', '.join(SOCS)}, or add it to SOCS")
    plugin = _qnn_plugin()
    devices = [each for each in _runtime().get_ep_devices() if each.ep_name == plugin.get_ep_name()]
    if not devices:
        sys.exit("error: QNN offers no device on this machine, and the CPU is no substitute")
    # Otherwise a graph that the HTP refuses runs on the CPU, and the session still lists QNN.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    soc_model, htp_arch = SOCS[soc]
    settings = {
        "backend_path": plugin.get_qnn_htp_path(),
        "soc_model": soc_model,
        "htp_arch": htp_arch,
        "offload_graph_io_quantization": "0",
    }
    options.add_provider_for_devices(devices, settings)


@functools.cache
def _runtime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


@functools.cache
def _qnn_plugin() -> ModuleType:
    try:
        import onnxruntime_qnn as plugin
    except ImportError as error:
        sys.exit(
            f"error: the qnn back end is missing ({error}), and the CPU is no substitute; "
            "install rigci's `qnn` extra"
        )
    _runtime().register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    return plugin
