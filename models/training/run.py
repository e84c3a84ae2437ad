"""A training run's folder and loops. Cut off at any point, a run resumes to the same result."""

import csv
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from capture_app.common.image_file import write_picture
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.runtime.bundle import MANIFEST
from drivers.errors import UserError
from models.networks.export import check_unused
from models.training.clips import Clip
from models.training.optimisers import Optimiser, has_bfloat16
from models.training.recipe import Recipe

Track = Callable[[range, str], Iterable[int]]  # Wraps a loop in a progress display.
Sample = TypeVar("Sample")
Film = Callable[[np.random.Generator], Sample | None]

_SAVE_EVERY = 90.0  # Seconds.
_CLIP_BYTES = 6_000_000


class _Filming(Dataset[Sample]):
    def __init__(self, film: Film[Sample], key: Sequence[int]) -> None:
        self._film, self._key = film, key

    def __getitem__(self, index: int) -> Sample:
        attempts = (self._film(np.random.default_rng([*self._key, index, attempt])) for attempt in count())
        return next(sample for sample in attempts if sample is not None)


class Run:
    def __init__(self, out: Path, recipe: Recipe, origin: str, networks: nn.Module, track: Track) -> None:
        """`origin` names the inputs, so that a run is not resumed with others."""
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._folder, self.recipe, self._networks, self._track = out / "training", recipe, networks, track
        self._state: dict = {"recipe": recipe.model_dump(), "origin": origin, "done": {}, "optimiser": None}
        self._saved_at = time.monotonic()
        if (self._folder / "checkpoint.pt").exists() and not (out / MANIFEST).exists():
            stored = torch.load(self._folder / "checkpoint.pt", "cpu", weights_only=True)
            if any(stored[key] != self._state[key] for key in ("recipe", "origin")):
                raise UserError(f"{out} holds a run with another recipe or other inputs. Choose another --out.")
            networks.load_state_dict(stored.pop("weights"))
            self._state = stored
        else:
            check_unused(out)
            self._folder.mkdir(parents=True)
            self._save()
        networks.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def film(self, name: str, number: int, film: Film[np.ndarray], parallel: bool = True) -> np.ndarray:
        """Returns the samples, which stay on disk."""
        path, filming = self._folder / "samples" / f"{name}.npy", _Filming(film, self._key(name))
        if not (path.exists() and self._state["done"].get(name)):
            first, self._state["done"][name] = filming[0], 0
            self._check_room(name, number * first.nbytes)
            np.lib.format.open_memmap(path, "w+", first.dtype, (number, *first.shape))
        samples = np.load(path, "r+")
        for index, sample in self._filmed(name, number, filming, parallel, samples.flush):
            samples[index] = sample
        return samples

    def film_clips(self, number: int, film: Film[Clip], name: str = "clips") -> list[Path]:
        paths = [self._folder / "samples" / f"{name} {index:05d}.npz" for index in range(number)]
        if not paths[0].exists():
            self._state["done"][name] = 0
            self._check_room(name, number * _CLIP_BYTES)
        for index, clip in self._filmed(name, number, _Filming(film, self._key(name)), True, lambda: None):
            clip.save(paths[index])
        return paths

    def optimise(
        self,
        name: str,
        networks: Sequence[nn.Module],
        steps: int,
        loss: Callable[[int, np.random.Generator], Tensor],
        validate: Callable[[], Tensor],
        muon: bool = True,
        round_steps: int = 1,
    ) -> None:
        """`validate` returns rows of pictures, of which the last is the truth and the one before it the result.

        The run can be resumed only after whole rounds of steps.
        """
        remaining = range(self._state["done"].get(name, 0), steps)
        self._networks.requires_grad_(False)
        parameters = [parameter.requires_grad_() for network in networks for parameter in network.parameters()]
        bfloat16 = self.recipe.bfloat16 and (self.device.type == "cuda" or has_bfloat16())
        optimiser = Optimiser(parameters, self.recipe.learning_rate, steps, muon, bfloat16)
        if remaining and remaining.start:
            for part, state in zip(optimiser.parts, self._state["optimiser"], strict=True):
                part.load_state_dict(state)
        for step in self._track(remaining, f"Training the {name}"):
            optimiser.step(step, partial(loss, step, np.random.default_rng([*self._key(name), step])))
            if ((step + 1) % round_steps == 0 or step + 1 == steps) and self._advance(name, step, steps):
                with torch.no_grad():
                    self._report(name, step + 1, validate().cpu().numpy())
                self._state["optimiser"] = [part.state_dict() for part in optimiser.parts]
                self._save()

    def batch(self, samples: np.ndarray, number: int, side: int, rng: np.random.Generator) -> Tensor:
        """Random crops, mirrored and turned alike."""
        chosen = rng.integers(len(samples), size=number)
        corners = rng.integers(samples.shape[-1] - side + 1, size=(number, 2))
        crops = [samples[i, ..., y : y + side, x : x + side] for i, (y, x) in zip(chosen, corners, strict=True)]
        batch = self.tensor(np.stack(crops)).flip([axis for axis in (-2, -1) if rng.random() < 0.5])
        batch = batch.mT if rng.random() < 0.5 else batch
        return batch.contiguous(memory_format=torch.channels_last) if batch.dim() == 4 else batch

    def tensor(self, samples: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(samples)).to(self.device).float()

    def discard_samples(self) -> None:
        shutil.rmtree(self._folder / "samples", ignore_errors=True)

    def _check_room(self, name: str, size: int) -> None:
        (folder := self._folder / "samples").mkdir(exist_ok=True)
        if size > shutil.disk_usage(folder).free:
            raise UserError(f"The {name} need {size / 1e9:.1f} GB in {folder}. Make room.")

    def _filmed(
        self, name: str, number: int, filming: _Filming[Sample], parallel: bool, flush: Callable[[], None]
    ) -> Iterator[tuple[int, Sample]]:
        remaining, threads = range(self._state["done"][name], number), torch.get_num_threads()
        workers = threads * (parallel and threads > 1 and number > 50)
        loader = DataLoader(filming, None, sampler=remaining, num_workers=workers)
        for index, sample in zip(self._track(remaining, f"Filming {name}"), loader, strict=True):
            yield index, sample
            if self._advance(name, index, number):
                flush()
                self._save()

    def _key(self, name: str) -> list[int]:
        return [self.recipe.seed, crc32(name.encode())]

    def _advance(self, name: str, index: int, number: int) -> bool:
        """Returns whether it is time to save."""
        self._state["done"][name] = index + 1
        return index + 1 == number or time.monotonic() > self._saved_at + _SAVE_EVERY

    def _save(self) -> None:
        torch.save(self._state | {"weights": self._networks.state_dict()}, self._folder / "checkpoint.new")
        (self._folder / "checkpoint.new").replace(self._folder / "checkpoint.pt")
        self._saved_at = time.monotonic()

    def _report(self, name: str, step: int, rows: np.ndarray) -> None:
        sheet = to_grey(np.vstack([np.hstack(row[:10]) for row in rows]))
        write_picture(self._folder / f"{name} {step:06d}.png", sheet)
        scores = -10 * np.log10(np.square(rows[:-1] - rows[-1]).mean((2, 3)) + 1e-9).mean(1)
        with (self._folder / "progress.csv").open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow([name, step, *(f"{score:.2f}" for score in scores)])
