"""One hiccup does not end a take, and a fault that does keeps what was received."""

import pytest

from capture_app.acquisition import camera_reader
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import Ending
from capture_app.storage.source import Source
from drivers.errors import DeviceError
from drivers.lenses import cp2112
from tests.bench import Bench

QUICK = Schedule(period=0.8)
SMALL = {"width": 96, "height": 64}
MOVE = bytes.fromhex("1440043000")
ASK_BUSY = bytes.fromhex("1440020042")


class UnreliableBridge:
    """After the next report that begins with `trigger`, one report or reply is lost, or replies come late."""

    def __init__(self, bench, trigger, fault, skip=0):
        self.moves = []  # Targets that reached the lens, and whether it was busy.
        self._bench, self._trigger, self._fault, self._skip = bench, trigger, fault, skip
        self._silent_until, self._lose_reply = 0.0, False
        bridge = bench.rig.bridge
        self._write, self._read = bridge.write, bridge.read
        bridge.write, bridge.read = self.write, self.read

    def write(self, report):
        now = self._bench.clock.now()
        self._skip -= report.startswith(self._trigger)
        if self._skip == -1 and (fault := self._fault):
            self._fault = None
            if fault == "lost report":
                return len(report)
            self._lose_reply = fault == "lost reply"
            self._silent_until = 0.0 if self._lose_reply else now + fault
        if report.startswith(MOVE):
            self.moves.append((int.from_bytes(report[5:7]), self._bench.rig.motor.busy(now)))
        return self._write(report)

    def read(self, length, timeout_ms):
        clock = self._bench.clock
        if self._lose_reply:
            self._lose_reply = not self._read(length, 0)
        deadline = clock.now() + timeout_ms / 1000
        if self._silent_until <= deadline and (reply := self._read(length, 0)):
            clock.sleep(self._silent_until - clock.now())
            return reply
        clock.sleep(timeout_ms / 1000)
        return []


@pytest.mark.parametrize("fault", [0.06, 0.99, 1.5, "lost reply", "lost report"])
@pytest.mark.parametrize(
    ("trigger", "skip"),
    [(MOVE, 0), (MOVE, 1), (ASK_BUSY, 5), (bytes([cp2112.SEND_READ_DATA]), 0)],
    ids=["closing", "opening", "poll", "data"],
)
def test_a_slow_or_lost_lens_reply_is_journalled_and_the_take_goes_on(tmp_path, trigger, skip, fault):
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 2)
        bench.run(0.9)
        bridge = UnreliableBridge(bench, trigger, fault, skip)
        take = bench.finish_take()
        moves = list(bridge.moves)
    assert take.ending is Ending.COMPLETED and take.verdict.good and len(take.verdict.openings) == 3
    assert "slow to answer" in str(take.verdict)
    repeats = [entry.details["repeats"] for entry in Source(take.folder).journal if entry.kind == "warning"]
    assert max(repeats) == (fault not in (0.06, 0.99))
    assert len(moves) == 4 and not any(busy for _, busy in moves)  # None reached the lens twice.


def slow_down(bench, seconds):
    """Makes each read of the camera take longer. Returns a function that undoes it."""
    read = bench.rig.camera.read
    bench.rig.camera.read = lambda timeout: bench.clock.sleep(seconds) or read(timeout)
    return lambda: setattr(bench.rig.camera, "read", read)


def assert_written_up_to_the_fault(take, message):
    faults = [entry for entry in Source(take.folder).journal if entry.kind == "fault"]
    assert take.ending is Ending.FAILED and message in take.verdict.faults[0] and len(faults) == 1
    assert take.verdict.seconds == pytest.approx(faults[0].t_us / 1e6, abs=0.3) and take.verdict.seconds > 2


@pytest.mark.parametrize("silent", [True, False])
def test_a_lens_that_is_gone_keeps_the_events_that_were_on_their_way(tmp_path, silent):
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 20)
        bench.run(1)
        catch_up = slow_down(bench, 0.05)
        bench.run(2)
        UnreliableBridge(bench, b"", float("inf")) if silent else bench.rig.bridge.close()
        bench.run(until=lambda: bench.engine.status().fault)
        catch_up()
        take = bench.finish_take()
    assert_written_up_to_the_fault(take, "did not answer" if silent else "disconnected")
    assert "Whole cycles: 0 to " in str(take.verdict) and not take.verdict.bad_cycles


def test_a_backlog_is_written_out_before_it_ends_the_take(tmp_path, monkeypatch):
    monkeypatch.setattr(camera_reader, "_MAX_BACKLOG_US", 1_500_000)
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 20)
        bench.run(1)
        slow_down(bench, 0.05)
        take = bench.finish_take()
    assert_written_up_to_the_fault(take, "cannot keep up")


def test_a_backlog_too_large_for_the_memory_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(camera_reader, "_MAX_BACKLOG_US", 1_500_000)
    monkeypatch.setattr(camera_reader, "_MAX_BACKLOG_BYTES", 1000)
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 20)
        bench.run(1)
        slow_down(bench, 0.05)
        verdict = bench.finish_take().verdict
    assert "cannot keep up" in verdict.faults[0] and 1 < verdict.seconds < 2


def test_what_a_lost_camera_had_delivered_is_written(tmp_path):
    with Bench(QUICK, **SMALL) as bench:
        bench.engine.record(tmp_path, 20)
        bench.run(1)
        camera = bench.rig.camera
        queued = b"".join(camera.read(1) for _ in range(250))

        def unplugged(_):
            raise DeviceError("The camera is disconnected.")

        camera.read, camera.finish = unplugged, lambda: queued
        take = bench.finish_take()
    assert (take.folder / "events.raw").read_bytes().endswith(queued)
    assert take.ending is Ending.FAILED and "disconnected" in take.verdict.faults[0]
