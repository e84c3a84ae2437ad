"""Judges a take by what is in its file."""

from collections.abc import Sequence

from capture_app.capture.schedule import Schedule
from capture_app.keyframes.drift import Conditions
from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Pipeline
from capture_app.sources import Source
from capture_app.survey import Survey
from capture_app.takes.take import Ending, Take, Verdict

_LEAST_FIRED = 0.6


def judge(source: Source, take: Take, known_faults: Sequence[str] = ()) -> Verdict:
    survey = Survey(source)
    pipeline = Pipeline(source.size, 1, KeyframeMaker())
    fired = [item.fired for item in pipeline.run(survey.batches()) if isinstance(item, Keyframe)]
    survey.cycles = pipeline.segmenter.cycles

    journalled = (entry.details["message"] for entry in source.journal if entry.kind == "fault")
    faults = list(dict.fromkeys([*known_faults, *journalled]))
    if take.ending is Ending.UNFINISHED:
        faults.append("The recording was cut off.")
    if survey.time_jumps:
        faults.append(f"Data is missing in {survey.time_jumps} place(s).")
    if missed := survey.missed_openings:
        faults.append(f"{len(missed)} commanded opening(s) never came, the first at {missed[0] / 1e6:.2f} s.")
    elif len(survey.cycles) < 2:
        faults.append("It holds no whole cycle.")
    if fired and min(fired) < _LEAST_FIRED:
        faults.append(f"{1 - min(fired):.0%} of the pixels stayed dark in an opening: raise A_E or add light.")

    warnings = []
    if take.ending is Ending.STOPPED:
        warnings.append("It was stopped before its last opening.")
    if not take.lens.travel.calibrated:
        warnings.append("The iris is uncalibrated.")
    if source.calibration:
        changes = (Schedule(**entry.details) for entry in source.journal if entry.kind == "schedule")
        conditions = (Conditions.of(take.camera, take.lens, s.aperture, s.speed) for s in (take.schedule, *changes))
        if mismatches := dict.fromkeys(text for now in conditions for text in source.calibration.mismatches(now)):
            warnings.append(f"The drift calibration does not match: {'; '.join(mismatches)}.")
    return Verdict(good=not faults, faults=faults, warnings=warnings)
