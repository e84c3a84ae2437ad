"""Only the iris makes cycles, whatever the room's light does."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import rooms
from benchmarks.random_rooms import counted_room
from benchmarks.segmentation import as_file, faults, segment
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline, FrameRequest
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.commands import IrisCommands
from capture_app.analysis.segmentation.segmenter import Phase, Segmenter
from capture_app.quality.scoring import analysed
from capture_app.schema.journal import JournalEntry
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.formats.events import EventPacket, Events, Size
from drivers.sim.optics import Optics
from drivers.sim.room import ROOMS, Room, SceneInRoom
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot, write_raw
from tests.bench import Bench, assert_same

SIZE = Size(80, 48)
OPENINGS, RAMP = [0.45, 2.45], 0.13
FADE = Room(((1.0, 1), (1.2, 0.45)))


def film(room, iris=None, openings=OPENINGS, ramp=RAMP, pace=1, sensor=None, **optics):
    iris = iris or iris_curve(openings, ramp)
    scene = SceneInRoom(open_scene("demo", SIZE, pace), room, iris)
    return list(shoot(SIZE, scene, iris, openings[-1] + ramp + 0.4, sensor, Optics(leak=room.leak, **optics)))


def journal(openings=OPENINGS, ramp=RAMP, late=0.0):
    moves = [(kind, t + shift + late) for t in openings for kind, shift in (("closing", -ramp), ("opening", 0))]
    entries = [JournalEntry(kind=kind, host_s=t, t_us=round(t * 1e6), details={"ramp_s": ramp}) for kind, t in moves]
    return IrisCommands(lambda: entries, 1 << 60)


def run(packets, commands=None):
    pipeline = AperturePipeline(SIZE, 50, KeyframeMaker(), Segmenter(SIZE, commands=commands))
    return list(pipeline.run(packets)), pipeline.segmenter.cycles


def assert_true_cycles(cycles, openings=OPENINGS, ramp=RAMP):
    assert [cycle.open_t_us / 1e6 for cycle in cycles] == pytest.approx(openings, abs=0.045 + 0.12 * ramp)
    assert [cycle.motion_t_us / 1e6 for cycle in cycles] == pytest.approx(np.add(openings, ramp + 0.06), abs=0.11)
    assert cycles[0].close_t_us / 1e6 == pytest.approx(openings[1] - ramp, abs=0.04 + 0.3 * ramp)
    assert cycles[1].close_t_us is None


def held_seconds(items, start=0.8, end=2.2):
    requests = (item for item in items if isinstance(item, FrameRequest) and start < item.t_us / 1e6 < end)
    return sum(request.phase is not Phase.MOTION for request in requests) / 50


@pytest.mark.parametrize(
    "sensor", [SensorModel(), SensorModel(0.18, 0.2, lowpass=True)], ids=["integrating", "lowpass"]
)
@pytest.mark.parametrize(
    ("room", "optics", "most_held"),
    [
        pytest.param(FADE, {}, 0.35, id="fade"),
        pytest.param(Room(((1.0, 1), (1.2, 0.45), (1.6, 0.45), (1.8, 1))), {}, 0.7, id="fade and return"),
        pytest.param(Room(((1.0, 0.45), (1.2, 1))), {}, 0.35, id="a cloud lifts"),
        pytest.param(Room(((0.9, 1), (2.9, 0.4))), {}, 0.1, id="a slow cloud runs into the closing"),
        pytest.param(Room(((1.0, 1), (1.15, 0.4), (1.3, 1))), {}, 0.5, id="dip"),
        pytest.param(Room(((1.0, 1), (1.15, 0.35), (1.3, 0.35), (1.45, 1)), crossing=0.3), {}, 0.8, id="passer-by"),
        pytest.param(Room(((1.0, 1), (1.002, 0.2))), {}, 0.25, id="lamp off"),
        pytest.param(Room(((1.0, 1), (1.002, 0.03), (1.5, 0.03), (1.502, 1))), {}, 0.6, id="lamp off and on"),
        pytest.param(ROOMS["night"], {}, 0, id="night"),
        pytest.param(Room(leak=0.08), {}, 0, id="leak"),
        pytest.param(Room(shake=0.015), {}, 0, id="shake"),
        pytest.param(Room(), {"flicker": 0.7}, 0.05, id="50 Hz mains"),
        pytest.param(Room(), {"flicker": 0.4, "flicker_hz": 120}, 0.05, id="60 Hz mains"),
    ],
)
def test_each_opening_and_closing_is_found_and_no_other(room, optics, most_held, sensor):
    packets = film(room, sensor=sensor, **optics)
    for commands, limit in ((None, most_held), (journal(), 0)):
        items, cycles = run(packets, commands)
        assert_true_cycles(cycles)
        assert held_seconds(items) <= limit


@pytest.mark.parametrize("ramp", [0.6, 1.2])
def test_a_slow_iris_under_a_cloud(ramp):
    openings = [ramp + 0.3, 3 * ramp + 1.5]
    packets = film(Room(((2 * ramp + 0.6, 1), (2 * ramp + 0.8, 0.45))), openings=openings, ramp=ramp)
    for commands in (None, journal(openings, ramp)):
        assert_true_cycles(run(packets, commands)[1], openings, ramp)


def test_only_the_journal_can_tell_a_dimmer_that_copies_the_iris():
    packets = film(Room(), iris_curve([OPENINGS[0], 1.4, OPENINGS[1]]))
    assert len(run(packets)[1]) == 3
    assert_true_cycles(run(packets, journal())[1])


def cycles_in_file(packets, folder):
    """As `info` and `reconstruct` find them."""
    source = Source(write_raw(folder / "room.raw", SIZE, packets))
    cycles = RecordingIndex(source).run().cycles
    assert analysed(source).cycles == cycles
    return cycles


@pytest.mark.parametrize(
    ("changes", "trail_us", "found_live"),
    [
        pytest.param(((0.3, 1), (0.42, 0.35), (0.54, 1)), 0, 4, id="a dip as quick as the iris comes first"),
        pytest.param(((0.3, 1), (0.36, 0.05), (0.6, 0.05), (0.66, 1)), 0, 4, id="a lamp is switched off and on first"),
        pytest.param(((0.3, 0.12), (0.4, 1)), 0, 4, id="a lamp comes on first"),
        pytest.param(((1.8, 0.45), (1.93, 1)), 100_000, 3, id="a cloud lifts under the TRAIL filter"),
    ],
)
def test_later_openings_refute_a_doubtful_one(changes, trail_us, found_live, tmp_path):
    openings = [1.3, 2.8, 4.3]
    packets = film(Room(changes), openings=openings, sensor=SensorModel(trail_us=trail_us))
    assert len(run(packets)[1]) == found_live
    assert [cycle.open_t_us / 1e6 for cycle in cycles_in_file(packets, tmp_path)] == pytest.approx(openings, abs=0.06)


def test_a_rise_that_is_passed_over_is_named(tmp_path):
    packets = film(Room(((1.0, 1), (1.2, 0.3), (1.6, 0.3), (1.8, 1))))
    index = RecordingIndex(Source(write_raw(tmp_path / "room.raw", SIZE, packets))).run()
    assert_true_cycles(index.cycles)
    (note,) = index.notes
    assert index.passed_over[0].t_us == pytest.approx(1.6e6, abs=30_000)
    assert f"at {index.passed_over[0].t_us / 1e6:.3f} s" in note and "the room's light" in note


def test_an_opening_in_other_light_is_kept(tmp_path):
    packets = film(Room(((1.0, 0.04), (1.002, 1))), openings=[0.45, 1.65, 2.85])
    assert len(cycles_in_file(packets, tmp_path)) == 3


def test_openings_by_hand_are_kept_though_no_two_are_alike(tmp_path):
    moves = [iris_curve([t], ramp, dwell) for t, ramp, dwell in ((1.2, 0.3, 0.6), (2.4, 0.2, 0.2), (4.3, 0.4, 0.4))]
    packets = film(Room(), lambda t: min(move(t) for move in moves), [4.6])
    assert [cycle.open_t_us / 1e6 for cycle in cycles_in_file(packets, tmp_path)] == pytest.approx(
        [1.2, 2.4, 4.3], abs=0.1
    )


def test_slow_pixels_do_not_drag_an_opening_out():
    packets = film(Room(((0, 0.015),)), sensor=SensorModel(lowpass=True))
    ends = [cycle.motion_t_us / 1e6 for cycle in run(packets)[1]]
    assert ends == pytest.approx(np.add(OPENINGS, RAMP), abs=0.2)


def test_a_lamp_before_the_first_command_is_no_opening():
    openings = [1.3, 2.8]
    packets = film(Room(((0.3, 1), (0.36, 0.05), (0.6, 0.05), (0.66, 1))), openings=openings)
    assert len(run(packets)[1]) == 3
    assert_true_cycles(run(packets, journal(openings))[1], openings)


def test_openings_that_are_each_too_weak_bear_each_other_out():
    room = counted_room("quick", 6012)
    assert len(segment(room).cycles) == 2 and len(segment(room).passed_over) == 1
    assert not faults(as_file(room).cycles, room)


def test_a_journal_on_the_wrong_clock_loses_no_opening():
    assert_true_cycles(run(film(FADE), journal(late=0.9))[1])


def test_a_room_that_dimmed_stays_dimmer_at_the_next_keyframe():
    first, second = (item for item in run(film(FADE, pace=0))[0] if isinstance(item, Keyframe))
    assert np.median(second.light() / first.light()) == pytest.approx(0.45, abs=0.15)
    assert second.thresholds[:2] == pytest.approx(first.thresholds[:2], rel=0.25)


@pytest.mark.parametrize("hz", [100.07, 120])
def test_flicker_leaves_a_still_scene_still(hz):
    items, cycles = run(packets := film(Room(), pace=0, flicker=0.6, flicker_hz=hz))
    first, second = (index for index, item in enumerate(items) if isinstance(item, Keyframe))
    filtered, raw = EventCountImage(SIZE), EventCountImage(SIZE)
    filtered.add(Events.join([item for item in items[first:second] if isinstance(item, Events)]))
    raw.add(Events.join([one.events for one in packets]).split(cycles[0].motion_t_us)[1].split(cycles[0].close_t_us)[0])
    left, drift = (np.abs(summed.counts[1] - summed.counts[0]).mean() for summed in (filtered, raw))
    assert left < drift / 5


def test_filtered_flicker_does_not_depend_on_the_packets():
    packets = film(FADE, flicker=0.6)
    whole = Events.join([packet.events for packet in packets])
    cuts = range(0, len(whole), 7777)
    others = [EventPacket(whole[start : start + 7777], None, 0) for start in cuts]
    results = [run(stream)[0] for stream in (packets, [*others, replace(packets[-1], events=whole[:0])])]
    assert_same(*(Events.join([item for item in items if isinstance(item, Events)]) for items in results))


def test_openings_after_stale_events_are_found(tmp_path):
    with Bench(Schedule(period=0.8), width=96, height=64) as bench:
        take = bench.record(tmp_path, 2).folder
    expected = RecordingIndex(Source(take)).run().cycles
    header, _, words = (take / "events.raw").read_bytes().partition(b"% end\n")
    stale = np.array([0x8000 | 3000, 0x6000 | 5, 7, *(0x2800 | x for x in range(20))] * 40, "<u2")
    (take / "events.raw").write_bytes(header + b"% end\n" + stale.tobytes() + words)
    (take / "events.crc32").unlink()
    assert len(expected) == 3
    for path in (take, take / "events.raw"):
        index = RecordingIndex(Source(path)).run()
        assert index.cycles == expected and not index.missed_openings


def test_a_false_alarm_before_the_flicker_is_known_does_not_stop_the_filter_learning(model):
    """The stream begins on the ripple's way down, which passes for a closing."""
    words = rooms.measure(*rooms.CASES["flicker-60-100"], model, SensorModel(readout_hz=2000))
    assert float(words.split("live ")[1].split()[0]) > 25, words  # 22.3 if it stops.
