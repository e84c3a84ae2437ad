"""What is wrong with a recording, when, and which cycles that spoils."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise

from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.schema.damage import END_OF_TIME_US, CycleVerdict, Damage
from capture_app.storage.damage_marks import CUT_OUT
from drivers.formats.events import Loss, LossKind

_MERGE_US = 100_000  # Losses of one kind that are closer than this are told as one.


def add_loss(losses: list[Loss], loss: Loss) -> None:
    """Merges it with the latest of its kind, if they are close."""
    for index in range(len(losses) - 1, max(len(losses) - 2 * len(LossKind), -1), -1):
        old = losses[index]
        if old.kind is loss.kind and old.start_us - _MERGE_US <= loss.start_us <= old.end_us + _MERGE_US:
            span = min(old.start_us, loss.start_us), max(old.end_us, loss.end_us)
            losses[index] = Loss(loss.kind, *span, old.events + loss.events)
            return
    losses.append(loss)


def damage_of(loss: Loss, last_t_us: int) -> Damage:
    """A header says how all that follows is to be read, so its damage lasts until `last_t_us`."""
    reasons = {
        LossKind.GAP: "data is missing",
        LossKind.DROPPED: f"the sensor's rate control dropped {loss.events:,} events",
        LossKind.LOST: f"{loss.events:,} events were lost" if loss.events else "the events defy the sensor's count",
        LossKind.UNREADABLE: "the rest of the file cannot be read",
        LossKind.DISORDER: "the events' times step back",
        LossKind.CUT: CUT_OUT,
        LossKind.INHERITED: "the take had damage",
        LossKind.CHECKSUM: "the events fail their checksum",
        LossKind.HEADER: "the header fails its checksum, which puts in doubt the events",
    }
    return Damage(
        kind="checksum" if loss.kind in (LossKind.CHECKSUM, LossKind.HEADER) else "lost_data",
        start_us=loss.start_us,
        end_us=last_t_us if loss.kind is LossKind.HEADER else loss.end_us,
        reason=reasons[loss.kind],
    )


class KeyframeSpans:
    """A keyframe is made from its opening and from the closing before that."""

    def __init__(self, openings: Sequence[Cycle]) -> None:
        self.starts = [cycle.blind_since_us for cycle in openings]
        self.ends = [cycle.motion_t_us for cycle in openings]

    def around(self, damage: Damage) -> tuple[int, int]:
        """The last keyframe before the damage and the first after it. Either may be beyond the list's ends."""
        return bisect_right(self.ends, damage.start_us) - 1, bisect_left(self.starts, damage.end_us)

    def spoiled_by(self, damage: Damage) -> range:
        before, after = self.around(damage)
        return range(before + 1, after)


def judge_cycles(openings: Sequence[Cycle], damage: Iterable[Damage]) -> list[CycleVerdict]:
    keyframes = KeyframeSpans(openings)
    verdicts = [
        CycleVerdict(index=index, start_us=one.open_t_us, end_us=later.motion_t_us)
        for index, (one, later) in enumerate(pairwise(openings))
    ]
    for one in damage:
        before, after = keyframes.around(one)
        for verdict in verdicts[max(before, 0) : after]:
            verdict.damage.append(one)
    return verdicts


def affected_spans(openings: Sequence[Cycle], damage: Iterable[Damage], causal: bool) -> list[tuple[int, int, Damage]]:
    """The times of the frames that each damage reaches, without the end: up to the next sound keyframe, or
    `END_OF_TIME_US`. Unless the reconstruction is `causal`, it also reaches back to the one before."""
    keyframes, spans = KeyframeSpans(openings), []
    for one in damage:
        before, after = keyframes.around(one)
        if after or not openings:
            start_us = one.start_us if causal or before < 0 else keyframes.ends[before]
            spans.append((start_us, keyframes.ends[after] if after < len(openings) else END_OF_TIME_US, one))
    return spans
