"""Judges a take by what is in its file."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from capture_app.acquisition.status import rig_warnings
from capture_app.analysis.analyser import Analysis
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.flicker import SOME_FLICKER, TOO_MUCH_FLICKER
from capture_app.schema.damage import CycleVerdict, summary
from capture_app.schema.drift import ADAPTIVE_TOLERANCE, DRIFT_MISMATCH, best_fit
from capture_app.schema.scores import MIN_FIRED, WELL_FIRED, OpeningScores
from capture_app.schema.take import EVENTS, THUMBNAILS, Ending, Take, Verdict
from capture_app.storage.drift_selector import conditions_in
from capture_app.storage.source import Source
from capture_app.storage.take_problems import take_problems
from drivers.formats.events import LossKind

_MAX_FLICKER = 0.5  # Seconds.
_MIN_SHARPNESS = 1 / 3  # Of what autofocus reached, in the sharpest opening.


def _save_thumbnails(analysis: Analysis) -> None:
    with suppress(OSError):  # The verdict matters more.
        for number, jpeg in enumerate(analysis.thumbnails):
            (folder := analysis.source.path / THUMBNAILS).mkdir(exist_ok=True)
            (folder / f"{number:04d}.jpg").write_bytes(jpeg)


def _data_faults(index: RecordingIndex) -> list[str]:
    faults = []
    if failed := [one for one in index.damage if one.kind == "checksum"]:
        faults.append(f"{EVENTS} has changed since it was recorded: {summary(failed)}. Restore it from a copy.")
    miscounts = sum(loss.kind is LossKind.LOST and not loss.events for loss in index.losses)
    if gaps := max(index.time_jumps + miscounts, sum(entry.kind == "gap" for entry in index.source.journal)):
        faults.append(f"Data is missing in {gaps} place(s), lost between the sensor and the disk.")
    elif index.lost_after_sensor:
        faults.append(f"{index.lost_after_sensor:,} events were lost between the sensor and the disk.")
    if index.dropped_by_sensor:
        faults.append(f"The sensor's rate control dropped {index.dropped_by_sensor:,} events.")
    return faults


def drift_mismatches(source: Source, take: Take) -> list[str]:
    tolerance = ADAPTIVE_TOLERANCE if any(entry.kind == "adaptive" for entry in source.journal) else 1.0
    mismatches = []
    for t_us in [entry.t_us for entry in source.journal if entry.kind == "opening"] or [0]:
        now = conditions_in(take, source.journal, t_us)
        if calibration := best_fit(source.calibrations, now):
            mismatches += calibration.mismatches(now, tolerance)
    return list(dict.fromkeys(mismatches))


def _has_enough_good_cycles(take: Take, index: RecordingIndex) -> bool:
    """Such a take has made up for its bad cycles, so what spoilt those is no reason to shoot it again."""
    if not take.good_cycles_wanted or any(one.kind == "checksum" for one in index.damage):
        return False
    return sum(cycle.good for cycle in index.cycle_verdicts) >= take.good_cycles_wanted


def current_verdict(index: RecordingIndex) -> Verdict | None:
    """The take's stored verdict, with what a finished index found in the file as it is now."""
    source = index.source
    if not (source.take and (stored := source.take.verdict)):
        return None
    faults, cycles = list(dict.fromkeys([*stored.faults, *_data_faults(index)])), index.cycle_verdicts
    if _has_enough_good_cycles(source.take, index):
        faults = stored.faults
    elif not faults:
        faults = [str(cycle) for cycle in cycles if not cycle.good][:1]
    now = stored.model_copy(update={"faults": faults, "damage": index.damage, "cycles": cycles})
    return with_file_problems(now, source.path)


def with_file_problems(verdict: Verdict, folder: Path) -> Verdict:
    """They are never stored: a restored copy is good again."""
    problems = take_problems(folder)
    faults = list(dict.fromkeys([*verdict.faults, *(str(one) for one in problems if one.kind == "damaged")]))
    warnings = list(dict.fromkeys([*verdict.warnings, *(str(one) for one in problems if one.kind == "unchecked")]))
    return verdict.model_copy(update={"good": not faults, "faults": faults, "warnings": warnings})


def _setup_faults(take: Take, openings: Sequence[OpeningScores], triggers: int) -> list[str]:
    """They spoil the whole take, however many good cycles it has."""
    faults = []
    sharpest = max((one.sharpness for one in openings if one.fired >= MIN_FIRED), default=None)
    if sharpest is not None and sharpest < _MIN_SHARPNESS * (take.autofocus_sharpness or 0):
        faults.append(
            f"It is out of focus: its sharpness is {sharpest:.1f}, and autofocus had measured "
            f"{take.autofocus_sharpness:.1f}. Run autofocus on this scene."
        )
    if take.camera.settings.trigger and not triggers:
        faults.append("The trigger input is on, and no edge came: check its cable, or switch it off.")
    return faults


def _shortfall(take: Take, cycles: Sequence[CycleVerdict]) -> list[str]:
    if take.good_cycles_wanted:
        got, wanted, what = sum(cycle.good for cycle in cycles), take.good_cycles_wanted, "good cycles"
    else:
        got, wanted, what = len(cycles), take.cycles_wanted or 0, "cycles"
    return [f"It has {got} of the {wanted} {what} that were asked for."] if got < wanted else []


def judge(index: Analysis, take: Take, known_faults: Sequence[str] = ()) -> Verdict:
    """Also leaves a thumbnail of each keyframe in the take."""
    _save_thumbnails(index)
    source, scores = index.source, index.openings
    fired, saturated = min((one.fired for one in scores), default=1), sum(one.saturated for one in scores)

    journalled = (entry.details["message"] for entry in source.journal if entry.kind == "fault")
    faults = list(dict.fromkeys([*known_faults, *journalled]))
    if take.ending is Ending.UNFINISHED:
        faults.append("The recording was cut off.")
    faults += _setup_faults(take, scores, index.triggers)
    of_whole_take = [*faults, TOO_MUCH_FLICKER]
    faults += _data_faults(index)
    if saturated:
        faults.append(f"{saturated} opening(s) saturated the camera: lower v_A, raise bias_diff_on, or use TRAIL.")
    flickered = defaultdict(float, index.flicker_seconds)
    if flickered[TOO_MUCH_FLICKER] > _MAX_FLICKER:
        faults.append(TOO_MUCH_FLICKER)
    if missed := index.missed_openings:
        faults.append(f"{len(missed)} commanded opening(s) never came, the first at {missed[0] / 1e6:.2f} s.")
    elif len(index.cycles) < 2:
        faults.append("It holds no whole cycle.")
    if fired < MIN_FIRED:
        faults.append(f"{1 - fired:.0%} of the pixels stayed dark in an opening: raise A_E or add light.")

    warnings = [*_shortfall(take, index.cycle_verdicts), *rig_warnings(take.camera, take.lens)]
    if _has_enough_good_cycles(take, index):
        warnings += [f"Bad cycles were made up for. {fault}" for fault in faults if fault not in of_whole_take]
        faults = [fault for fault in faults if fault in of_whole_take]
    warnings += dict.fromkeys(entry.details["message"] for entry in source.journal if entry.kind == "warning")
    if any(entry.kind == "camera" for entry in source.journal):
        warnings.append("The camera's settings changed in mid-take.")
    if TOO_MUCH_FLICKER not in faults and flickered[SOME_FLICKER] + flickered[TOO_MUCH_FLICKER] > _MAX_FLICKER:
        warnings.append(SOME_FLICKER)
    if MIN_FIRED <= fired < WELL_FIRED:
        warnings.append(f"Up to {1 - fired:.0%} of the pixels stayed dark, and come out black.")
    if (
        len(index.cycles) > sum(entry.kind == "opening" for entry in source.journal) > 0
        and take.ending is Ending.COMPLETED
    ):
        warnings.append("It has an opening that was not commanded: the light went off and on.")
    if take.ending is Ending.STOPPED:
        warnings.append("It was stopped before its last opening.")
    if mismatches := drift_mismatches(source, take):
        warnings.append(f"{DRIFT_MISMATCH}: {'; '.join(mismatches)}.")
    warnings += filter(None, [*map(str, index.passed_over), index.closure_failure])
    seconds = ((index.last_t_us or 0) - (index.first_t_us or 0)) / 1e6
    return Verdict(
        good=not faults,
        faults=faults,
        warnings=warnings,
        seconds=seconds,
        file_bytes=(source.path / EVENTS).stat().st_size,
        openings=scores,
        damage=index.damage,
        cycles=index.cycle_verdicts,
    )
