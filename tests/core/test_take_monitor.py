"""Verdicts while a take is recorded, and going on until enough cycles are good."""

import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from capture_app.analysis.recording_index import RecordingIndex
from capture_app.core.take_control import TakeControl
from capture_app.core.take_monitor import MAX_BAD_IN_A_ROW, TakeMonitor
from capture_app.quality.live_verdicts import TakeFollower
from capture_app.quality.recovery import checked_take
from capture_app.quality.verdict import current_verdict
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import Settings
from capture_app.schema.take import Ending
from capture_app.storage.source import Source
from tests.bench import Bench, until

GOOD = Schedule(period=0.9)
DARK = replace(GOOD, aperture=0.05)


def run_until(bench, openings):
    """Stops in the hold after that many, and leaves the rest of the waiting to the caller."""
    bench.run(until=lambda: bench.engine.status().takes[-1].cycles >= openings - 1)
    bench.run(0.6)


def test_a_take_goes_on_until_enough_cycles_are_good(tmp_path):
    with Bench(GOOD, width=96, height=64) as bench:
        folder = bench.engine.record(tmp_path, 2, until_good=True)
        monitor = TakeMonitor(folder, bench.send, 2)
        with closing(TakeFollower(folder, monitor.update)):
            bench.run(until=lambda: bench.engine.status().takes[-1].cycles == 1)
            bench.engine.set_schedule(DARK)
            run_until(bench, 3)
            until(lambda: len(monitor.cycles) == 2)
            assert "stayed dark" in monitor.fault and monitor.good == 1
            bench.engine.set_schedule(GOOD)
            run_until(bench, 5)
            until(lambda: monitor.good == 2)
            assert not monitor.fault
        take = bench.finish_take()
    assert take.ending is Ending.COMPLETED and monitor.cycles == take.verdict.cycles
    assert [cycle.good for cycle in take.verdict.cycles] == [True, False, False, True]
    assert take.verdict.good and "stayed dark" in " ".join(take.verdict.warnings)
    assert checked_take(folder).verdict.good and current_verdict(RecordingIndex(Source(folder)).run()).good


def test_it_gives_up_when_no_opening_comes(tmp_path):
    with Bench(Schedule(period=0.5), scene="dark", width=64, height=48) as bench:
        folder = bench.engine.record(tmp_path, 2, until_good=True)
        monitor = TakeMonitor(folder, bench.send, 2)
        with closing(TakeFollower(folder, monitor.update)):
            bench.run(0.5 * (MAX_BAD_IN_A_ROW + 4))
            while not monitor.problem:
                bench.run(0.1)
                time.sleep(0.01)
            assert "never came" in monitor.fault and "in a row" in monitor.problem
        assert not bench.finish_take().verdict.good


def test_the_status_counts_down_to_the_closing_on_the_takes_clock(tmp_path):
    with Bench(GOOD, width=64, height=48) as bench:
        folder = bench.engine.record(tmp_path, 2)
        bench.run(until=lambda: bench.engine.status().takes[-1].cycles == 1 and bench.engine.status().until_closing)
        status = bench.engine.status()
        bench.finish_take()
    closings = [entry.t_us for entry in Source(folder).journal if entry.kind == "closing"]
    assert status.takes[-1].t_us + 1e6 * status.until_closing == pytest.approx(closings[-1], abs=20_000)


def test_a_delayed_take_starts_once_unless_it_is_called_off():
    now, sent = 0, []
    link = SimpleNamespace(take=None, folder=None, send=lambda *command: sent.append(command))
    control = TakeControl(Settings(start_delay=5), None, lambda: now)
    for call_off in (lambda: control.record_or_stop(link), lambda: control.poll(link, False), lambda: None):
        control.record_or_stop(link)
        now += 4
        control.poll(link, True)
        assert control.countdown == 1 and not sent
        call_off()
        now += 2
        control.poll(link, True)
    control.poll(link, True)
    assert len(sent) == 1 and control.countdown is None
