"""Exposure and tone for the screen alone."""

from typing import Literal

import numpy as np

from capture_app.keyframes.tone import Tone

Curve = Literal["Automatic tone", "Gamma 2.2", "Logarithmic"]


def look_table(tone: Tone | None, stops: float, curve: Curve) -> np.ndarray:
    """Maps the grey levels that `tone` made. That curve spans the scene's whole range, so it can be undone."""
    greys = np.linspace(0, 1, 256)
    if tone and (stops or curve != "Automatic tone"):
        levels = np.interp(greys, tone.values, tone.levels) + stops * np.log(2)
        black, white = np.interp([0.01, 0.97], tone.values, tone.levels)
        curves = {"Gamma 2.2": np.exp((levels - white) / 2.2), "Logarithmic": (levels - black) / (white - black)}
        greys = curves.get(curve, tone(levels))
    return np.round(255 * greys.clip(0, 1)).astype(np.uint8)
