"""Exposure and tone for the screen alone."""

from typing import Literal

import numpy as np

from capture_app.analysis.keyframes.tone_curve import ToneCurve

Curve = Literal["Automatic tone", "Gamma 2.2", "Logarithmic"]


def display_lut(tone: ToneCurve | None, stops: float, curve: Curve) -> np.ndarray:
    """Maps the grey levels that `tone` made. That curve spans the scene's whole range, so it can be undone."""
    greys = np.linspace(0, 1, 256)
    if tone and (stops or curve != "Automatic tone"):
        log_intensity = np.interp(greys, tone.values, tone.log_intensity) + stops * np.log(2)
        black, white = np.interp([0.01, 0.97], tone.values, tone.log_intensity)
        curves = {
            "Gamma 2.2": np.exp((log_intensity - white) / 2.2),
            "Logarithmic": (log_intensity - black) / (white - black),
        }
        greys = curves.get(curve, tone(log_intensity))
    return np.round(255 * greys.clip(0, 1)).astype(np.uint8)
