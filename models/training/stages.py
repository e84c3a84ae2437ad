"""What is trained, and in which order."""

from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from torch import nn

from capture_app.analysis.keyframes.maker import Denoiser
from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP
from capture_app.reconstruction.method import Method, load_method
from drivers.errors import UserError
from models.evaluation.metrics import load_lpips
from models.networks import compact
from models.networks.export import networks_of, write_bundle
from models.networks.released.checkpoints import reconstruction_graphs
from models.training.denoiser_stage import train_denoiser
from models.training.filming import film_clip
from models.training.filter_stage import train_filter
from models.training.fine_tuning import FineTuner
from models.training.mixer_stage import train_mixer
from models.training.recipe import Recipe
from models.training.run import Run, Track
from models.training.scenes import load_photos
from models.training.videos import load_videos

_HELD_OUT = 32


@torch.no_grad()
def _denoise(network: nn.Module, channels: np.ndarray) -> np.ndarray:
    return network(torch.from_numpy(channels[None]))[0].contiguous().numpy()


@cache
def _built_in() -> Method:
    return load_method(threads=1)


def _denoise_built_in(channels: np.ndarray) -> np.ndarray:
    return _built_in().denoise(channels)


def train(folder: Path, out: Path, recipe: Recipe, track: Track, start: str | None = None) -> None:
    """Trains the compact model, afresh or on from the bundle `start`. Resumes if `out` holds an unfinished run."""
    photos, videos = load_photos(folder), load_videos(folder)
    torch.manual_seed(recipe.seed)
    graphs = compact.trained_graphs(start) if start else compact.untrained_graphs()
    if not (start or recipe.denoiser_steps):
        del graphs["denoise"]
    if not recipe.filtered_steps:
        graphs.pop(FILTERED_STEP, None)
    elif FILTERED_STEP not in graphs:
        graphs[FILTERED_STEP] = compact.untrained_graphs()[FILTERED_STEP]
    networks = networks_of(graphs)
    origin = [start, *(crc32(part.tobytes()) for part in (*photos, *(video.frames for video in videos)))]
    run = Run(out, recipe, str(origin), networks, track)
    if "denoise" in graphs and not start:
        graphs["denoise"] = graphs["denoise"].trained(train_denoiser(run, networks["denoise"], photos, videos))
    denoise: Denoiser = (
        partial(_denoise, deepcopy(networks["denoise"]).cpu()) if "denoise" in graphs else _denoise_built_in
    )
    held_out, film = min(_HELD_OUT, recipe.windows), partial(film_clip, photos, videos, denoise)
    clips = run.film_clips(held_out + recipe.windows, film)
    typical = train_filter(run, networks, clips[held_out:], clips[:held_out])
    graphs |= {"seed": graphs["seed"].trained(), "step": graphs["step"].trained(typical)}
    if recipe.filtered_steps:
        some = min(_HELD_OUT, recipe.filtered_windows)
        filtered = run.film_clips(some + recipe.filtered_windows, partial(film, filtered=True), "filtered clips")
        typical = train_filter(run, networks, filtered[some:], filtered[:some], filtered=True)
        graphs[FILTERED_STEP] = graphs[FILTERED_STEP].trained(typical)
    graphs["mix"] = graphs["mix"].trained(train_mixer(run, networks, clips[held_out:], clips[:held_out]))
    write_bundle(
        graphs, out, trainable=True, description=f"Compact AE2VID, trained on the simulator (seed {recipe.seed})"
    )
    run.discard_samples()


def fine_tune(folder: Path, out: Path, recipe: Recipe, track: Track, checkpoint: Path, download: bool = False) -> None:
    """The same for the authors' `checkpoint`."""
    photos = load_photos(folder)
    vgg = load_lpips(download) if recipe.perceptual_weight else None
    if recipe.perceptual_weight and vgg is None:
        raise UserError("LPIPS needs VGG's weights. Add --download, or set perceptual_weight = 0 in the --config.")
    torch.manual_seed(recipe.seed)
    graphs, name = reconstruction_graphs(checkpoint), f"Released AE2VID, from {checkpoint.name}, fine-tuned"
    networks = networks_of(graphs)
    run = Run(out, recipe, f"{name} {[crc32(photo.tobytes()) for photo in photos]}", networks, track)
    FineTuner(run, networks, vgg).train(photos, _denoise_built_in)
    write_bundle(graphs, out, description=f"{name} on the simulator (seed {recipe.seed})")
    run.discard_samples()
