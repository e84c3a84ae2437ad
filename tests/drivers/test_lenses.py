import json
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from capture_app.acquisition.iris_scheduler import IrisScheduler
from capture_app.schema.schedule import Schedule
from drivers.clock import VirtualClock
from drivers.errors import DeviceError, UserError
from drivers.lenses import cp2112, lensconnect
from drivers.lenses.base import LensHealth
from drivers.lenses.grbl import GrblIris
from drivers.lenses.lensconnect import LensConnect, open_lensconnect
from drivers.lenses.manual import ManualIris
from drivers.lenses.registers import Registers
from drivers.sim.lens import EmulatedBridge, LensController
from drivers.sim.motor import Motor
from tests.stand_ins.grbl import Grbl

TRACES = {
    path.stem[:2]: json.loads(path.read_text()) for path in Path(__file__).parents[1].glob("fixtures/lens_traces/*")
}


def wait(lens, clock):
    start = clock.now()
    while lens.moving():
        clock.sleep(0.002)
    return clock.now() - start


def emulated(motor=None, **options):
    clock, motor = VirtualClock(), motor or Motor()
    bridge = EmulatedBridge(LensController(motor, clock, **options))
    lens = LensConnect(bridge, "A", clock)
    return SimpleNamespace(lens=lens, clock=clock, bridge=bridge, motor=motor)


@pytest.fixture
def grbl():
    controller = Grbl()
    yield controller
    controller.unplug()


@pytest.fixture(params=["lensconnect", "grbl", "manual"])
def rig(request):
    if request.param == "lensconnect":
        rig = emulated(initialised=False)
        rig.unplug, rig.jam = rig.bridge.close, lambda: setattr(rig.motor, "jammed", True)
    elif request.param == "grbl":
        grbl = request.getfixturevalue("grbl")
        lens = GrblIris(grbl.port, 20, grbl)
        rig = SimpleNamespace(lens=lens, clock=grbl, unplug=grbl.unplug, jam=lambda: setattr(grbl, "jammed", True))
    else:
        clock = VirtualClock()
        rig = SimpleNamespace(lens=ManualIris(clock), clock=clock)
    with closing(rig.lens):
        rig.lens.move(rig.lens.info.travel.position(0.25))
        wait(rig.lens, rig.clock)
        yield rig


MOTORISED = pytest.mark.parametrize("rig", ["lensconnect", "grbl"], indirect=True)


class TestEveryLens:
    @pytest.mark.parametrize("speed", [1.0, 0.25])
    def test_a_move_returns_at_once_and_takes_the_time_that_the_schedule_expects(self, rig, speed):
        lens, schedule = rig.lens, Schedule(speed=speed)
        lens.set_speed(schedule.pulses_per_second(lens.info))
        start = rig.clock.now()
        lens.move(lens.info.travel.closed)
        assert rig.clock.now() - start < 0.1 * schedule.ramp(lens.info) and lens.moving()
        assert wait(lens, rig.clock) == pytest.approx(schedule.ramp(lens.info), abs=0.02)

    def test_a_move_to_where_it_is_ends_at_once(self, rig):
        rig.lens.move(rig.lens.info.travel.position(0.25))
        assert not rig.lens.moving()

    def test_values_out_of_range_are_not_sent(self, rig):
        with pytest.raises(ValueError, match="outside"):
            rig.lens.move(rig.lens.info.iris_range[1] + 1)
        with pytest.raises(ValueError, match="outside"):
            rig.lens.set_speed(rig.lens.info.max_speed + 1)

    def test_it_keeps_a_schedule(self, rig):
        notes = []
        scheduler = IrisScheduler(rig.lens, rig.clock, Schedule(period=3), lambda *note: notes.append(note))
        while scheduler.openings < 4:
            rig.clock.sleep(scheduler.tick())
        times = [host_s for kind, host_s, _ in notes if kind == "opening"]
        assert times[3] - times[1] == pytest.approx(6, abs=0.005)

    def test_it_may_be_closed_twice(self, rig):
        rig.lens.close()
        rig.lens.close()

    @MOTORISED
    @pytest.mark.parametrize(("fault", "message"), [("unplug", "disconnected"), ("jam", "stalled")])
    def test_a_fault_in_mid_move_is_named(self, rig, fault, message):
        rig.jam()
        rig.lens.move(rig.lens.info.travel.closed)
        assert rig.lens.moving()
        getattr(rig, fault)()
        with pytest.raises(DeviceError, match=message):
            wait(rig.lens, rig.clock)


def transfers(number):
    """The vendor's writes as bytes, and its reads as (register, reply)."""
    found, pointer = [], None
    for event in TRACES[number]["python"]:
        if event["op"] == "i2c_write":
            pointer = bytes.fromhex(event["out"])
            found += [pointer] * (len(pointer) > 2)
        elif event["op"] == "i2c_read":
            found.append((pointer, bytes.fromhex(event["in"])))
    return found


class TracedLens:
    """Answers with the traces' replies in their order, repeating a register's last one."""

    def __init__(self, *numbers):
        self.replies, self.traffic = {}, []
        self.script(*numbers)

    def script(self, *numbers):
        fresh = {}
        for transfer in (transfer for number in numbers for transfer in transfers(number)):
            if isinstance(transfer, tuple):
                fresh.setdefault(transfer[0], []).append(transfer[1])
        self.replies |= fresh
        self.traffic.clear()

    def write(self, data):
        self.pointer = data
        self.traffic += [data] * (len(data) > 2)

    def read(self, count):
        replies = self.replies[self.pointer]  # A register that the vendor never reads fails here.
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        assert len(reply) == count
        self.traffic.append((self.pointer, reply))
        return reply


class TestLensConnect:
    @pytest.fixture
    def traced(self):
        controller, clock, reports = TracedLens("01", "02", "03"), VirtualClock(), []
        bridge = EmulatedBridge(controller)
        bridge.send_feature_report = lambda report: reports.append(report) or len(report)
        return SimpleNamespace(
            lens=LensConnect(bridge, "FAKE0001", clock), wire=controller, clock=clock, reports=reports
        )

    def test_connecting_agrees_with_the_vendor(self, traced):
        settings = next(event["report"] for event in TRACES["01"]["c"] if event["op"] == "set_feature")
        assert traced.reports == [bytes.fromhex(settings).ljust(64, b"\0")]
        assert [item for item in traced.wire.traffic if isinstance(item, bytes)] == [transfers("02")[0]]
        info = traced.lens.info
        assert (info.model, info.iris_range, info.min_speed, info.max_speed) == ("FAKE-LENS-0950", (0, 656), 100, 2000)
        assert {name: (axis.lowest, axis.highest, axis.position) for name, axis in info.axes.items()} == {
            "zoom": (100, 4000, None),
            "focus": (0, 5000, None),
        }

    def test_commands_agree_with_the_vendor(self, traced):
        lens, wire = traced.lens, traced.wire
        wire.script("04")
        lens.set_speed(1262)
        assert wire.traffic == transfers("04")[2:]  # The limits were read on connecting.
        wire.script("05")
        lens.set_backlash(False)
        assert wire.traffic == transfers("05")[1:]
        wire.script("06")
        lens.move(492)
        wait(lens, traced.clock)
        assert wire.traffic == transfers("06")
        wire.script("07")
        assert lens.health() == LensHealth(30, (-10, 50), 70_000, 1_000_000)
        assert wire.traffic[:3] == transfers("07")

    def test_a_move_ends_even_if_busy_never_rises(self, traced):
        traced.wire.script("08")
        traced.wire.replies[b"\x30\x00"] = [(656).to_bytes(2)]
        traced.lens.move(656)
        assert wait(traced.lens, traced.clock) == pytest.approx(656 / 800, abs=0.01)
        assert traced.wire.traffic[0] == transfers("08")[0]

    def test_idle_before_a_late_start_is_not_the_end(self):
        rig = emulated(Motor(delay=0.3))
        rig.lens.move(656)
        wait(rig.lens, rig.clock)
        assert rig.motor.position(rig.clock.now()) == 656

    def test_stray_reports_are_passed_over(self):
        rig = emulated()
        rig.bridge._replies.extend([bytes([cp2112.READ_DATA, 2, 2, 9, 9]), bytes([cp2112.STATUS, cp2112.IDLE])])
        assert rig.lens.health().celsius == 30

    def test_a_refused_transfer_is_retried_and_then_named(self):
        rig = emulated()
        write, refusals = rig.bridge.write, [1]

        def refusing(report):
            refused = report[0] == cp2112.WRITE and refusals and refusals.pop()
            return write(report[:1] + b"\x42" + report[2:] if refused else report)

        rig.bridge.write = refusing
        assert rig.lens.health().celsius == 30
        refusals += [1] * 10
        with pytest.raises(DeviceError, match="refused"):
            rig.lens.move(656)

    @pytest.mark.parametrize("address", [0xFF00, 0xFFAA, 0x0054, 0x3012])
    def test_the_firmware_cannot_be_written(self, address):
        with pytest.raises(ValueError, match="may be written"):
            Registers(None).write(address, 1)

    def test_zoom_is_initialised_only_when_it_is_moved(self):
        rig = emulated(initialised=False)
        assert rig.lens.info.zoom is None
        rig.lens.move_axis("zoom", 1234)
        wait(rig.lens, rig.clock)
        assert rig.lens.info.zoom == 1234 and rig.lens.info.axes["focus"].position is None

    def test_one_of_several_is_chosen_by_serial(self, monkeypatch):
        monkeypatch.setattr(lensconnect, "attached_lenses", lambda: {"A1": b"a", "B2": b"b"})
        monkeypatch.setattr(lensconnect, "open_device", lambda path: {b"b": emulated().bridge}[path])
        assert open_lensconnect("B2", VirtualClock()).info.serial == "B2"
        with pytest.raises(DeviceError, match="A1, B2"):
            open_lensconnect(None, VirtualClock())


class TestGrbl:
    @pytest.mark.parametrize(
        ("options", "unlock"), [({}, "$X"), ({"resets_on_open": False}, "$X"), ({"homing": True}, "$H")]
    )
    def test_it_waits_for_the_reset_and_ends_fully_open(self, options, unlock):
        grbl = Grbl(**options)
        with closing(GrblIris(grbl.port, -20, grbl)) as lens:
            lens.set_speed(1000)
            lens.move(750)
        grbl.unplug()
        sent = [line for line in grbl.lines if line != "$I"]
        assert sent[:6] == ["$$", unlock, "G21 G90", "G92 X0", "G1 X-15.0000 F1200.00", "G4 P0.01"]
        assert grbl.x == 0

    @pytest.mark.parametrize(
        ("line", "message"),
        [("ALARM:1", "ALARM:1"), ("error:22", "no feed rate"), ("Grbl 1.1h ['$' for help]", "a reset")],
    )
    def test_trouble_in_mid_move_is_named(self, grbl, line, message):
        with closing(GrblIris(grbl.port, 20, grbl)) as lens:
            lens.move(750)
            grbl.say(line)
            with pytest.raises(DeviceError, match=message):
                wait(lens, grbl)
            sent = len(grbl.lines)
        assert not any(line.startswith("G1") for line in grbl.lines[sent:])  # It no longer knows where the ring is.

    def test_a_build_that_can_homes_x_alone(self):
        grbl = Grbl(homing=True, build="single axis")
        GrblIris(grbl.port, 20, grbl).close()
        grbl.unplug()
        assert "$HX" in grbl.lines and "$H" not in grbl.lines

    @pytest.mark.parametrize(("settings", "message"), [({"22": 1}, "homes Z first"), ({"1": 25}, r"Send \$1=255")])
    def test_a_stock_controller_is_explained_and_nothing_moves(self, grbl, settings, message):
        grbl.build, grbl.settings = "stock", grbl.settings | settings
        with pytest.raises(DeviceError, match=message):
            GrblIris(grbl.port, 20, grbl)
        assert not any(line.startswith("G1") for line in grbl.lines)

    @pytest.mark.parametrize(("banner", "message"), [("Marlin", "No Grbl controller"), ("Grbl 0.9j", "needs Grbl 1.1")])
    def test_other_firmware_is_refused(self, banner, message):
        grbl = Grbl(banner=banner)
        with pytest.raises(UserError, match=message):
            GrblIris(grbl.port, 20, grbl)
        grbl.unplug()
