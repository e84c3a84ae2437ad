"""Runs a bundle's graphs with ONNX Runtime."""

import os
import threading
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from capture_app.analysis.keyframes import denoiser_input
from capture_app.reconstruction import fusion_inputs, voxels
from capture_app.reconstruction.bundle import DEFAULT_MODEL, PICTURE, find_bundle, step_for
from capture_app.reconstruction.channels import pad
from capture_app.reconstruction.providers import CPU, Providers, create_session, default_providers

_BAND_PIXELS, _BAND_MARGIN = 320_000, 32

State = list[onnxruntime.OrtValue]  # It stays on the device that the model runs on.


@cache
def _prepare() -> Providers:
    # One arena for all graphs: with one each, every graph would keep its own peak.
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}))
    return default_providers()


def open_session(
    path: Path, threads: int = 0, offline: bool = False, tensorrt: bool = False
) -> onnxruntime.InferenceSession:
    providers = _prepare()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Waking a thread for each of a graph's many small nodes is slow, but beside a rig, idle cores belong to capture.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(offline)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A GPU has no integer convolutions here. This way, their weights are made floating-point only once.
    options.add_session_config_entry("session.disable_quant_qdq", str(int(not providers.reason)))
    return create_session(path, options, providers, tensorrt)


class Model:
    """Loads each graph when it is first needed. Except for `denoise`, takes channels that are already padded."""

    def __init__(self, name_or_folder: str = DEFAULT_MODEL, threads: int = 0, offline: bool = False) -> None:
        self._folder, self.manifest = find_bundle(name_or_folder)
        self.threads, self._offline = threads, offline
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}
        self._loading = threading.Lock()
        self.takes_voxels = self.manifest.channels["step"] == voxels.CHANNELS
        self.fuses = self.manifest.channels["step"] == fusion_inputs.CHANNELS
        self.denoises_pictures = self.manifest.channels.get("denoise") == PICTURE
        self.interpolates = "interpolate" in self.manifest.channels
        provider = self._session("step").get_providers()[0]
        self._device = "cpu" if provider == CPU else "cuda"
        self.provider = provider.removesuffix("ExecutionProvider")  # The one that really loaded.

    @property
    def provider_note(self) -> str:
        reason = _prepare().reason
        return f"Running on the CPU: {reason}." if reason else f"Running on {self.provider}."

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        """Takes an opening's denoiser input. A bundle without such a graph gets the built-in one."""
        if (names := self.manifest.channels.get("denoise", PICTURE)) == PICTURE:
            return self._built_in.denoise(channels)
        (height, width), multiple = channels.shape[1:], self.manifest.multiple
        log_intensity = np.empty((len(denoiser_input.RESULTS), height, width), np.float32)
        step = -(-height // -(-height * width // _BAND_PIXELS) // multiple) * multiple
        for top in range(0, height, step):  # Whole, a large picture would take more memory than all the rest.
            start = max(top - _BAND_MARGIN, 0)
            band = np.ascontiguousarray(pad(channels[: len(names), start : top + step + _BAND_MARGIN], multiple))
            result = self._session("denoise").run(None, {"planes": band[None]})[0]
            log_intensity[:, top : top + step] = result[0, :, top - start : min(top + step, height) - start, :width]
        return log_intensity

    def run(self, graph: str, channels: np.ndarray) -> np.ndarray:
        """For a graph that makes one picture and has no state."""
        options = onnxruntime.RunOptions()
        if graph != "mix":  # The others are large and seldom run, and their blocks would not fit the next graph.
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        return self._session(graph).run(None, {"planes": channels[None]}, options)[0][0, 0]

    def seed(self, keyframe: np.ndarray, backward: bool = False) -> tuple[np.ndarray | None, State]:
        """Returns the picture that the network makes of the keyframe, if it makes one, and the state."""
        return self._recur("seed", backward, keyframe[None], [])

    def step(self, channels: np.ndarray, state: State, backward: bool = False) -> tuple[np.ndarray, State]:
        picture, state = self._recur("step", backward, channels, state)
        assert picture is not None
        return picture, state

    def fusing_seed(self, keyframe: np.ndarray) -> np.ndarray:
        return self._outputs("seed", keyframe[None])[0]

    def fusing_step(
        self, channels: np.ndarray, context: np.ndarray, state: np.ndarray, filtered: bool = False
    ) -> list[np.ndarray]:
        """Returns the maps, the flows and the state."""
        return self._outputs(step_for(filtered, self.manifest.channels), channels, context, state)

    def fusing_mix(self, channels: np.ndarray) -> np.ndarray:
        return self._outputs("mix", channels)[0]

    def _outputs(self, graph: str, *arrays: np.ndarray) -> list[np.ndarray]:
        session = self._session(graph)
        feed = {
            slot.name: np.ascontiguousarray(array[None])
            for slot, array in zip(session.get_inputs(), arrays, strict=True)
        }
        return [output[0] for output in session.run(None, feed)]

    def _recur(self, graph: str, backward: bool, channels: np.ndarray, state: State) -> tuple[np.ndarray | None, State]:
        session = self._session(
            f"{graph}_backward" if backward and f"{graph}_backward" in self.manifest.channels else graph
        )
        binding, slots = session.io_binding(), session.get_inputs()
        batch = np.ascontiguousarray(channels[None])  # The binding only borrows it.
        binding.bind_cpu_input(slots[0].name, batch)
        for slot, value in zip(slots[1:], state, strict=True):
            binding.bind_ortvalue_input(slot.name, value)
        names = [output.name for output in session.get_outputs()]
        for name in names:
            binding.bind_output(name, "cpu" if name == "picture" else self._device)
        session.run_with_iobinding(binding)
        outputs = dict(zip(names, binding.get_outputs(), strict=True))
        return outputs.pop("picture").numpy()[0, 0] if "picture" in outputs else None, list(outputs.values())

    @cached_property
    def halved(self) -> "Model | None":
        """The same on half of its cores, for two passes at once. None if they would not gain, or not fit the memory."""
        threads = (self.threads or os.cpu_count() or 1) // 2
        return (
            Model(str(self._folder), threads, self._offline)
            if threads and self.fuses and self._device == "cpu"
            else None
        )

    @cached_property
    def _built_in(self) -> "Model":
        return Model(DEFAULT_MODEL, self.threads)

    def _session(self, graph: str) -> onnxruntime.InferenceSession:
        with self._loading:
            if graph not in self._sessions:
                tensorrt = self._offline and not self.fuses  # It takes neither unsigned integers nor ever new sizes.
                path = self._folder / f"{graph}.onnx"
                self._sessions[graph] = open_session(path, self.threads, self._offline, tensorrt)
            return self._sessions[graph]
