"""Counts the random rooms in which each opening and closing is found, and no other.

python -m benchmarks.segmentation [FIRST_SEED [SEEDS [KIND...]]]

The segmenter's weights were fitted to seeds below 32, and its features were chosen on those and 5000 to 7015.
"""

import sys
from collections import Counter
from functools import cache
from itertools import product

import numpy as np

from benchmarks.random_rooms import KINDS, SIZE, CountedRoom, Move, counted_room
from capture_app.analysis.segmentation.commands import IrisCommands
from capture_app.analysis.segmentation.evidence import Rise
from capture_app.analysis.segmentation.segmenter import Cycle, NextOpenings, Segmenter
from capture_app.schema.damage import END_OF_TIME_US
from capture_app.schema.journal import JournalEntry

WAYS = ("with a journal", "in a bare file", "in one that begins in mid-closing", "live, without commands")


def journal(moves: list[Move]) -> IrisCommands:
    entries = [
        JournalEntry(kind=kind, host_s=t, t_us=round(t * 1e6), details={"ramp_s": move.ramp})
        for move in moves
        for kind, t in (("closing", move.closing), ("opening", move.opening))
    ]
    return IrisCommands(lambda: entries, END_OF_TIME_US)


def faults(cycles: list[Cycle], room: CountedRoom) -> list[str]:
    found, rest = [], list(cycles)
    for index, move in enumerate(room.moves):
        if not (cycle := next((one for one in rest if move.opens_at(one.open_t_us)), None)):
            found.append(f"opening {index} is missed")
            continue
        rest.remove(cycle)
        if not -0.05 - 0.3 * move.ramp < (late := cycle.motion_t_us / 1e6 - move.opening - move.ramp) < 0.2:
            found.append(f"opening {index} ends at {late:+.2f} s")
        late = (cycle.prior_close_t_us or 0) / 1e6 - move.closing
        if move.closing > room.start_us / 1e6 and not -0.05 < late < 0.06 + 0.45 * move.ramp:
            found.append(f"closing {index} " + (f"starts at {late:+.2f} s" if cycle.prior_close_t_us else "is missed"))
    return found + [f"an extra opening at {cycle.open_t_us / 1e6:.2f} s" for cycle in rest]


def segment(room: CountedRoom, commands: IrisCommands | None = None, ahead: NextOpenings | None = None) -> Segmenter:
    segmenter = Segmenter(SIZE, commands=commands, look_ahead=ahead)
    segmenter.feed_counts(room.start_us, room.counts)
    segmenter.finish()
    return segmenter


def as_file(room: CountedRoom) -> Segmenter:
    openings = cache(lambda: segment(room).openings)

    def look_ahead(t_us: int) -> list[Rise]:
        return [one for one in openings() if one.t_us > t_us + 50_000][:2]

    return segment(room, ahead=look_ahead)


def faults_by_way(kind: str, seed: int) -> list[list[str]]:
    room = counted_room(kind, seed)
    first, share = room.moves[0], np.random.default_rng([seed, KINDS.index(kind)]).random()
    late = room.since(first.opening - share * (first.opening - max(first.closing, 0)))
    passes = (
        (segment(room, journal(room.moves)), room),
        (as_file(room), room),
        (as_file(late), late),
        (segment(room), room),
    )
    return [faults(segmenter.cycles, seen) for segmenter, seen in passes]


def main(first: str = "8000", seeds: str = "3", *kinds: str) -> None:
    rooms = list(product(range(int(first), int(first) + int(seeds)), kinds or KINDS))
    miscounted, mistimed = Counter[str](), Counter[str]()
    for seed, kind in rooms:
        for way, found in zip(WAYS, faults_by_way(kind, seed), strict=True):
            if found:
                print(f"{kind} {seed}, {way}: {'; '.join(found)}", flush=True)
                (miscounted if any("missed" in one or "extra" in one for one in found) else mistimed)[way] += 1
    for way in WAYS:
        right = len(rooms) - miscounted[way]
        print(f"{way}: each found and no other in {right} of {len(rooms)}, and on time in {right - mistimed[way]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
