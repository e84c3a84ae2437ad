"""A training run's folder and loops. Cut off at any point, a run resumes to the same result."""

import csv
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from capture_app.common.image_file import write_picture
from capture_app.reconstruction.bundle import MANIFEST
from capture_app.reconstruction.frame import to_grey
from drivers.errors import UserError
from models.networks.export import check_unused
from models.training.recipe import Recipe

Track = Callable[[range, str], Iterable[int]]  # Wraps a loop in a progress display.
Film = Callable[[np.random.Generator], np.ndarray | None]

_SAVE_EVERY = 90.0  # Seconds.


class _Filming(Dataset[np.ndarray]):
    def __init__(self, film: Film, key: Sequence[int]) -> None:
        self._film, self._key = film, key

    def __getitem__(self, index: int) -> np.ndarray:
        rng = np.random.default_rng([*self._key, index])
        while (sample := self._film(rng)) is None:
            pass
        return sample


class Run:
    def __init__(self, out: Path, recipe: Recipe, origin: str, networks: nn.Module, track: Track) -> None:
        """`origin` names the inputs, so that a run is not resumed with others."""
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._folder, self._recipe, self._networks, self._track = out / "training", recipe, networks, track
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

    def film(self, name: str, number: int, film: Film) -> np.ndarray:
        """Returns the samples, which stay on disk."""
        path, filming = self._folder / "samples" / f"{name}.npy", _Filming(film, self._key(name))
        remaining = range(self._state["done"].get(name, 0) if path.exists() else 0, number)
        if not remaining.start:
            path.parent.mkdir(exist_ok=True)
            first = filming[0]
            if number * first.nbytes > shutil.disk_usage(path.parent).free:
                raise UserError(f"The {name} need {number * first.nbytes / 1e9:.1f} GB in {path.parent}. Make room.")
            np.lib.format.open_memmap(path, "w+", first.dtype, (number, *first.shape))
        samples, threads = np.load(path, "r+"), torch.get_num_threads()
        loader = DataLoader(filming, None, sampler=remaining, num_workers=threads * (threads > 1 and number > 50))
        for index, sample in zip(self._track(remaining, f"Filming {name}"), loader, strict=True):
            samples[index] = sample
            if self._advance(name, index, number):
                samples.flush()
                self._save()
        return samples

    def optimise(
        self,
        name: str,
        networks: Sequence[nn.Module],
        steps: int,
        loss: Callable[[int, np.random.Generator], Tensor],
        validate: Callable[[], Tensor],
    ) -> None:
        """`validate` returns rows of pictures, of which the last is the truth and the one before it the result."""
        remaining = range(self._state["done"].get(name, 0), steps)
        self._networks.requires_grad_(False)
        parameters = [parameter.requires_grad_() for network in networks for parameter in network.parameters()]
        optimiser = torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        if remaining and remaining.start:
            optimiser.load_state_dict(self._state["optimiser"])
        for step in self._track(remaining, f"Training the {name}"):
            cosine = 0.505 + 0.495 * np.cos(np.pi * step / steps)
            optimiser.param_groups[0]["lr"] = float(self._recipe.learning_rate * min((step + 1) / 100, cosine))
            optimiser.zero_grad()
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self._recipe.bfloat16):
                value = loss(step, np.random.default_rng([*self._key(name), step]))
            value.backward()
            if nn.utils.clip_grad_norm_(parameters, 0.2).isfinite():
                optimiser.step()
            if self._advance(name, step, steps):
                with torch.no_grad():
                    self._report(name, step + 1, validate().cpu().numpy())
                self._state["optimiser"] = optimiser.state_dict()
                self._save()

    def discard_samples(self) -> None:
        shutil.rmtree(self._folder / "samples", ignore_errors=True)

    def _key(self, name: str) -> list[int]:
        return [self._recipe.seed, crc32(name.encode())]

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
