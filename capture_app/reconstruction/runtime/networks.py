"""Runs a bundle's graphs with ONNX Runtime."""

import os
import threading
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from capture_app.reconstruction.runtime.bundle import Bundle
from capture_app.reconstruction.runtime.providers import CPU, Providers, create_session, default_providers

State = list[onnxruntime.OrtValue]  # It stays on the device that the model runs on.


@cache
def _prepare() -> Providers:
    # One arena for all graphs: with one each, every graph would keep its own peak.
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}))
    return default_providers()


def open_session(path: Path, threads: int = 0, offline: bool = False) -> onnxruntime.InferenceSession:
    providers = _prepare()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = path.stem != "denoise"  # It is large and seldom run, and others need that memory.
    options.add_session_config_entry("session.use_env_allocators", str(int(options.enable_cpu_mem_arena)))
    # Waking a thread for each of a graph's many small nodes is slow, but beside a rig, idle cores belong to capture.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(offline)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A GPU has no integer convolutions here. This way, their weights are made floating-point only once.
    options.add_session_config_entry("session.disable_quant_qdq", str(int(not providers.reason)))
    return create_session(path, options, providers)


class Networks:
    """Loads each graph when it is first needed. Takes channels that are already padded."""

    def __init__(self, bundle: Bundle, threads: int = 0, offline: bool = False) -> None:
        self.bundle, self.manifest, self.threads, self._offline = bundle, bundle.manifest, threads, offline
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}
        self._loading, self._shares = threading.Lock(), dict[int, Networks]()
        self.cores = threads or os.cpu_count() or 1

    @cached_property
    def provider(self) -> str:
        """The one that really loaded."""
        return self._session("step").get_providers()[0].removesuffix("ExecutionProvider")

    @property
    def on_cpu(self) -> bool:
        return CPU.startswith(self.provider)

    @property
    def provider_note(self) -> str:
        return f"Running on the CPU: {_prepare().reason}." if self.on_cpu else f"Running on {self.provider}."

    def picture(self, graph: str, channels: np.ndarray) -> np.ndarray:
        """For a graph that makes one picture and has no state."""
        options = onnxruntime.RunOptions()
        if graph == "interpolate":  # It is large and seldom run, and its blocks would not fit the next graph.
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        return self._session(graph).run(None, {"planes": channels[None]}, options)[0][0, 0]

    def seed(self, keyframe: np.ndarray, backward: bool = False) -> tuple[np.ndarray | None, State]:
        """Returns the picture that the network makes of the keyframe, if it makes one, and the state."""
        return self._recur("seed", backward, keyframe[None], [])

    def step(self, channels: np.ndarray, state: State, backward: bool = False) -> tuple[np.ndarray, State]:
        picture, state = self._recur("step", backward, channels, state)
        assert picture is not None
        return picture, state

    def run(self, graph: str, *arrays: np.ndarray) -> list[np.ndarray]:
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
            binding.bind_output(name, "cpu" if name == "picture" or self.on_cpu else "cuda")
        session.run_with_iobinding(binding)
        outputs = dict(zip(names, binding.get_outputs(), strict=True))
        return outputs.pop("picture").numpy()[0, 0] if "picture" in outputs else None, list(outputs.values())

    def shared(self, users: int) -> "Networks":
        """The same, for so many threads that each run it on their share of its cores."""
        if users > 1 and users not in self._shares:
            self._shares[users] = Networks(self.bundle, max(self.cores // users, 1), self._offline)
        return self._shares.get(users, self)

    def _session(self, graph: str) -> onnxruntime.InferenceSession:
        with self._loading:
            if graph not in self._sessions:
                self._sessions[graph] = open_session(self.bundle.graph(graph), self.threads, self._offline)
            return self._sessions[graph]
