"""Fine-tunes the compact model on a user's own recordings, where each keyframe is the truth for the cycle before it.

The backward pass carries that truth into the cycle. So the target is both passes, weighed by the errors that they
forecast: towards a cycle's end, where the live picture is worst, that is the next keyframe.

Such targets are poor on moving things, and alone would teach the network to lose them. So most of the clips are
simulated, from the recordings' own keyframes, noise and thresholds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from torch import nn

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.pipeline import PipelineItem
from capture_app.quality.closure import closures
from capture_app.quality.scoring import analysed
from capture_app.reconstruction.flow_filter.filter_pass import step_for
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.method import Method, load_method
from capture_app.schema.labels import Labels
from capture_app.storage.source import Source
from drivers.errors import UserError
from models.networks import compact
from models.networks.export import check_unused, networks_of, write_bundle
from models.networks.quantise import Feeds
from models.training.clip_pass import ClipPass, PassOptions, finished_frames, typical_inputs, with_step
from models.training.clips import Clip, WindowItems, measured_parts, window_items
from models.training.filming import film_clip
from models.training.filter_loss import estimates
from models.training.filter_stage import FilterStage
from models.training.optimisers import Optimiser, has_bfloat16
from models.training.recorded_rig import RecordedRig
from models.training.run import Track

_FPS, _MIN_FRAMES = 30, 10
_MIN_CYCLES, _MAX_CYCLES, _HELD_OUT_EVERY = 3, 80, 4
_TILES, _TILE, _CROP, _SIMULATED = 120, 128, 96, 60
_BATCH, _RATE, _SIMULATED_SHARE = 12, 3e-4, 0.75
_ERROR_GAIN = 12  # With it, the passes are weighed by the inverse of their variances.
MIN_GAIN_DB = 0.1


@dataclass(frozen=True)
class Adaptation:
    trained_cycles: int
    before: list[float]  # The closure score of each cycle that was held out.
    after: list[float]

    @property
    def gain(self) -> float:
        return float(np.mean(self.after) - np.mean(self.before))


def adapt(paths: Sequence[Path], out: Path, start: str, steps: int, seed: int, track: Track) -> Adaptation:
    check_unused(out)
    graphs, model, rng = compact.trained_graphs(start), load_method(start), np.random.default_rng(seed)
    networks = networks_of(graphs).to(memory_format=torch.channels_last)
    cycles = [(paths[at], cycle) for at in track(range(len(paths)), "Reading") for cycle in _usable_cycles(paths[at])]
    if len(cycles) < _MIN_CYCLES:
        raise UserError(f"Adapting needs {_MIN_CYCLES} good cycles or more, and there are {len(cycles)}. Add takes.")
    cycles = [cycles[at] for at in np.sort(rng.permutation(len(cycles))[:_MAX_CYCLES])]
    held_out = cycles[_MIN_CYCLES - 1 :: _HELD_OUT_EVERY]
    trained = [cycle for cycle in cycles if cycle not in held_out]
    analysis_of = lru_cache(1)(lambda path: Analysis(Source(path), model).made())

    def items(path: Path, cycle: int) -> Iterator[PipelineItem]:
        return analysis_of(path).items(analysis_of(path).frame_times(_FPS), range(cycle, cycle + 1))

    with TemporaryDirectory() as scratch:
        clips, rigs = defaultdict[str, list[Path]](list), defaultdict[str, RecordedRig](RecordedRig)  # By step.
        paths_left = (Path(scratch) / f"{number}.npz" for number in count())

        def stored(clip: Clip) -> Path:
            clip.save(path := next(paths_left))
            return path

        preparing = track(range(len(trained)), "Preparing cycles")
        for window in (window for at in preparing for window in window_items(items(*trained[at]))):
            graph = step_for(window.first.filtered, graphs)
            rigs[graph].add(window)
            for clip in _clips(window, with_step(networks, graph), -(-_TILES // len(trained)), rng):
                clips[graph].append(stored(clip))
        if not clips:
            raise UserError(
                f"Adapting needs holds of {_MIN_FRAMES / _FPS:.1f} s or more. Raise τ, or --keyframe-every."
            )
        for graph, recorded in clips.items():
            rig, attempts = rigs[graph], track(range(min(_SIMULATED, steps)), "Simulating the rig")
            filmed = (film_clip(rig.photos, [], model.denoise, rng, rig.sensor(rng)) for _ in attempts)
            sets = [recorded, [stored(clip) for clip in filmed if clip] or recorded]
            graphs[graph] = graphs[graph].trained(_train(with_step(networks, graph), sets, steps, rng, track))
    description = f"Compact AE2VID, adapted to {len(trained)} recorded cycles"
    write_bundle(graphs, out, trainable=True, description=description)
    scores: dict[Method, list[float]] = {model: [], load_method(str(out)): []}
    for at in track(range(len(held_out)), "Scoring"):
        for method, own in scores.items():
            own += (closure.db for closure in closures(items(*held_out[at]), method))
    return Adaptation(len(trained), *scores.values())


def _usable_cycles(path: Path) -> list[int]:
    source = Source(path)
    index, labels = analysed(source), Labels.of(path) if source.take else Labels()
    if source.dataset:
        raise UserError(f"{path} has no iris cycles. Give takes, or recordings with openings.")
    return [
        cycle.index
        for cycle in index.cycle_verdicts
        if cycle.good and "reject" not in (labels.choice, labels.cycle(cycle).choice)
        if not labels.cycle(cycle).trimmed  # Its targets come from a pass over the whole hold.
    ]


def _clips(window: WindowItems, networks: nn.ModuleDict, number: int, rng: np.random.Generator) -> list[Clip]:
    """Cuts out up to `number` tiles, of the busier ones, and gives them their targets."""
    if len(window.requests) < _MIN_FRAMES:
        return []
    parts = measured_parts(window)
    frames, (height, width) = len(window.requests), parts["keyframes"].shape[2:]
    whole = Clip(
        **parts,
        earlier=to_grey(window.first.tone.picture(parts["keyframes"][0, 0])),
        truth=np.broadcast_to(np.uint8(0), (frames, 2, height, width)),
        code_table=np.array([end.tone.inverse(np.linspace(0, 1, 256)) for end in (window.first, window.last)]),
        flow=np.zeros((frames, 2, 2, height // CELL, width // CELL), np.float32),
    )
    side = min(_TILE, height, width)
    number = min(number, -(-height * width // side**2))
    tiles = sorted((whole.cropped(side, rng) for _ in range(2 * number)), key=lambda tile: -len(tile.stamps))
    return _with_targets(tiles[:number], networks)


def _with_targets(clips: list[Clip], networks: nn.ModuleDict) -> list[Clip]:
    pairs = [[ClipPass(clip, PassOptions(backward, True)) for backward in (False, True)] for clip in clips]
    results: dict[ClipPass, list] = {one: [] for pair in pairs for one in pair}
    for one in finished_frames(networks, list(results)):
        pictures = one.start.tone.grey(estimates([one])[0].numpy() + one.filter.white)
        results[one].append((pictures, one.filter.errors[0].copy(), one.filter.velocity))
    labelled = []
    for clip, (forward, backward) in zip(clips, pairs, strict=True):
        truth, velocities = [], []
        for ahead, back in zip(results[forward], results[backward][::-1], strict=True):
            share = 1 / (1 + np.exp(_ERROR_GAIN * (back[1] - ahead[1])))  # Of the backward pass.
            truth.append(ahead[0] + cv2.resize(share, None, fx=2, fy=2) * np.subtract(back[0], ahead[0], dtype=float))
            velocities.append((ahead[2] - back[2]) / 2)
        intervals = np.diff(clip.times_us)[:, None, None, None]
        flow = np.stack([velocities * intervals[:-1], velocities * -intervals[1:]], 1)
        labelled.append(replace(clip, truth=np.round(truth).astype(np.uint8), flow=flow.astype(np.float32)))
    return labelled


def _train(
    networks: nn.ModuleDict, sets: list[list[Path]], steps: int, rng: np.random.Generator, track: Track
) -> Feeds:
    """Returns some of the step's inputs."""
    side = min(_CROP, *(len(Clip.load(path).earlier) for path in sets[0]))

    def draw(rng: np.random.Generator) -> ClipPass:
        options = PassOptions.random(rng)._replace(keyed=True, gain=1.0, asymmetry=0.0)
        clips = sets[int(rng.random() < _SIMULATED_SHARE)]
        return ClipPass(Clip.load(clips[rng.integers(len(clips))]).cropped(side, rng), options)

    stage = FilterStage(networks, draw, _BATCH, compile_it=False)
    optimiser = Optimiser([*networks["step"].parameters()], _RATE, steps, True, has_bfloat16())
    networks["seed"].requires_grad_(False)
    for step in track(range(steps), "Training"):
        optimiser.step(step, partial(stage.loss, step, rng))
    return list(typical_inputs(networks, [draw(rng) for _ in range(2 * _BATCH)]))
