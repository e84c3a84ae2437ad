"""The control points of many pixels, in one flat order: by pixel, then by time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MIN_WEIGHT, MAX_WEIGHT = 0.05, 0.45  # How far along its segment a Bézier helper point may lie.

_RISE_PER_GAP, _LONE_GAP = 2.0, 0.04


class Pixels(NamedTuple):
    """What was measured at some pixels. Times are seconds from the start."""

    owner: np.ndarray  # By event, in time order for each pixel.
    t: np.ndarray
    on: np.ndarray
    exposures: np.ndarray  # Rows of start and end, in order, the same for every pixel.
    light: np.ndarray  # By pixel and exposure: the mean intensity.
    clipped: np.ndarray  # Likewise: whether it may have been more.
    seconds: float

    def only(self, chosen: np.ndarray) -> "Pixels":
        """Takes a mask of the pixels."""
        kept = chosen[self.owner]
        owner = (np.cumsum(chosen) - 1)[self.owner[kept]]
        return self._replace(
            owner=owner, t=self.t[kept], on=self.on[kept], light=self.light[chosen], clipped=self.clipped[chosen]
        )


@dataclass(frozen=True)
class Tracks:
    on: Tensor  # By event.
    # By control point:
    owner: Tensor
    t: Tensor
    dt: Tensor  # To the next one, or 0.
    passed: Tensor  # How many events lie at or before it, all pixels' together.
    ahead: Tensor  # How far it has got towards the next event's level.
    left_weight: Tensor  # Of the next one's helper point. A point's own right weight stays at MAX_WEIGHT.
    cell: Tensor  # Its segment's place in `light`, flattened, or one beyond the last if it lies in a gap.
    # By pixel:
    events_before: Tensor  # With one more entry for the end.
    ends: Tensor  # By exposure too: the control points at its start and end.
    light: Tensor
    clipped: Tensor
    lengths: Tensor  # By exposure.

    def grouped(self) -> "EventGroups":
        """Keeps what the exposures depend on. Between two of them, a pixel's events of one polarity all count alike."""
        inside = self.cell < self.light.numel()
        kept = torch.nonzero(inside | inside.roll(1))[:, 0]
        passed, ahead = self.passed[kept], self.ahead[kept]
        cuts = torch.zeros(len(self.on) + 2, dtype=torch.int64)
        cuts[torch.cat([self.events_before, passed, passed[ahead > 0] + 1])] = 2
        runs = cuts.cumsum(0)  # They count in twos, which leaves room for the polarity.
        keys = runs[:-2] + self.on
        sizes = torch.bincount(keys, minlength=int(runs[-1]) + 1)
        groups_before, used = (sizes > 0).cumsum(0) - (sizes > 0).long(), torch.nonzero(sizes)[:, 0]
        tracks = replace(
            self,
            **{name: getattr(self, name)[kept] for name in ("owner", "t", "dt", "left_weight", "cell")},
            on=used % 2,
            passed=groups_before[runs[passed]],
            ahead=ahead,
            events_before=groups_before[runs[self.events_before]],
            ends=torch.searchsorted(kept, self.ends.contiguous()),
        )
        return EventGroups(tracks, sizes[used].float(), groups_before[keys])

    @staticmethod
    def of(pixels: Pixels) -> "Tracks":
        count, exposures = pixels.light.shape
        marks = np.concatenate([[0], pixels.exposures.ravel(), [pixels.seconds]])
        order = np.argsort(pixels.owner, kind="stable")
        owner, times, on = pixels.owner[order], pixels.t[order], pixels.on[order]
        events_before = np.searchsorted(owner, np.arange(count + 1))
        is_event = np.zeros(len(owner) + count * len(marks), bool)
        marks_passed = np.searchsorted(marks[1:-1], times, "right") + 1
        is_event[np.arange(len(owner)) + owner * len(marks) + marks_passed] = True
        t = np.empty(len(is_event))
        t[is_event], t[~is_event] = times, np.tile(marks, count)
        point_owner, mark = np.divmod(np.cumsum(~is_event) - 1, len(marks))
        passed, dt = np.cumsum(is_event), np.maximum(np.diff(t, append=0), 0)

        # A pixel may rest for long and then change quickly. How quickly, the gap to the event after tells.
        gaps = np.where(np.diff(owner, prepend=-1) == 0, np.diff(times, prepend=0), np.inf)
        runs_on = np.append(on[1:] == on[:-1], False)
        after = np.where(runs_on, np.append(gaps[1:], np.inf), np.inf)[: len(gaps)]
        rises = np.minimum(np.minimum(gaps, times), _RISE_PER_GAP * np.where(after < np.inf, after, _LONE_GAP))
        coming = passed < events_before[point_owner + 1]
        rise = np.append(np.maximum(rises, 1e-6), 1)[passed]
        wait = np.where(coming, np.append(times, 0)[passed] - t, np.inf)
        rising = np.where(coming & (wait - dt < rise), (rise - wait + dt) / np.maximum(dt, 1e-9), 1).clip(0, 1)
        inside = (mark % 2 == 1) & (mark < len(marks) - 1)
        return Tracks(
            on=torch.from_numpy(on.astype(np.int64)),
            owner=torch.from_numpy(point_owner),
            t=torch.from_numpy(t),
            dt=torch.from_numpy(dt).float(),
            passed=torch.from_numpy(passed),
            ahead=torch.from_numpy(np.maximum(1 - wait / rise, 0)).float(),
            left_weight=torch.from_numpy(np.maximum(MAX_WEIGHT * rising / (2 - rising), MIN_WEIGHT)).float(),
            cell=torch.from_numpy(np.where(inside, point_owner * exposures + mark // 2, count * exposures)),
            events_before=torch.from_numpy(events_before),
            ends=torch.from_numpy(np.flatnonzero(~is_event).reshape(count, -1)[:, 1:-1].reshape(count, exposures, 2)),
            light=torch.from_numpy(pixels.light).float(),
            clipped=torch.from_numpy(pixels.clipped),
            lengths=torch.from_numpy(np.diff(pixels.exposures).ravel()).float(),
        )


class EventGroups(NamedTuple):
    tracks: Tracks  # Each of its events stands for a group.
    sizes: Tensor  # By group.
    members: Tensor  # By event: its group.
