"""Times one full frame of the released networks, in ONNX Runtime and in eager PyTorch, each in a fresh process.

python -m benchmarks.released CHECKPOINT BUNDLE [WIDTH HEIGHT]
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, run

from benchmarks.memory import in_new_process, peak_bytes

_FRAMES = 3

Frame = Callable[[], object]
Side = Annotated[int, Argument()]


def onnx_frame(bundle: str, channels: np.ndarray) -> Frame:
    from capture_app.reconstruction.runtime.bundle import find_bundle
    from capture_app.reconstruction.runtime.networks import Networks

    model = Networks(find_bundle(bundle))
    states = [model.seed(channels[0], backward)[1] for backward in (False, True)]

    def frame() -> None:
        for backward in (False, True):
            states[backward] = model.step(channels[4:9], states[backward], backward)[1]
        model.picture("mix", channels)

    return frame


def torch_frame(checkpoint: str, channels: np.ndarray) -> Frame:
    import torch

    from models.networks.released.checkpoints import reconstruction_graphs

    torch.set_grad_enabled(False)
    networks = {name: graph.network for name, graph in reconstruction_graphs(Path(checkpoint)).items()}
    batch = torch.from_numpy(channels)[None]
    states = {end: list(networks[f"seed{end}"](batch[:, :1])[1:]) for end in ("", "_backward")}

    def frame() -> None:
        for end in states:
            states[end] = list(networks[f"step{end}"](batch[:, 4:9], states[end])[1:])
        networks["mix"](batch)

    return frame


def measure(prepare: Callable[[str, np.ndarray], Frame], path: str, width: int, height: int) -> tuple[float, float]:
    """Returns the median seconds a frame, and the peak memory in GB."""
    frame = prepare(path, np.random.default_rng(0).random((10, height, width), np.float32))
    seconds = []
    for _ in range(_FRAMES):
        start = time.perf_counter()
        frame()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), peak_bytes() / 1e9


def main(checkpoint: str, bundle: str, width: Side = 1280, height: Side = 720) -> None:
    times = []
    for name, prepare, path in (("ONNX Runtime", onnx_frame, bundle), ("PyTorch", torch_frame, checkpoint)):
        seconds, memory = in_new_process(measure, prepare, path, width, height)
        times.append(seconds)
        print(f"{name:<13} {seconds:6.2f} s a frame, {memory:.2f} GB at the peak")
    print(f"ONNX Runtime is {times[1] / times[0]:.2f} times as fast.")


if __name__ == "__main__":
    run(main)
