"""Everything that decides a training run, besides the photos."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivers.errors import FormatError
from drivers.limits import MAX_SETTINGS_BYTES, check_size


class Recipe(BaseModel):
    """The defaults are about those of the built-in model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = Field(default=0, ge=0)
    openings: int = Field(default=4400, ge=1)  # How many samples to film.
    windows: int = Field(default=1100, ge=1)
    denoiser_steps: int = Field(default=36_000, ge=0)  # With none, the bundle uses the built-in denoiser.
    joint_steps: int = Field(default=50_000, ge=0)  # Of the seed and the recurrent step.
    filtered_windows: int = Field(default=400, ge=1)
    filtered_steps: int = Field(default=12_000, ge=0)  # Of the step for the TRAIL filter. With none, there is none.
    learning_rate: float = Field(default=1.3e-3, gt=0)
    batch: int = Field(default=16, ge=1)  # Windows in each step.
    crop: int = Field(default=96, ge=32, le=128, multiple_of=16)
    frames: int = Field(default=8, ge=2, multiple_of=2)  # From each window, for the mixer.
    mixer_windows: int = Field(default=480, ge=1)
    mixer_steps: int = Field(default=2500, ge=0)
    bfloat16: bool = True  # Where the device has instructions for it.
    compile: bool = False  # A fifth faster, and needs a C++ compiler.
    # Only for the released networks, which are trained by the paper's stages and loss.
    pretraining_steps: int = Field(default=0, ge=0)
    seed_steps: int = Field(default=2500, ge=0)
    perceptual_weight: float = Field(default=1, ge=0)
    perceptual_every: int = Field(default=1, ge=1)
    temporal_weight: float = Field(default=1, ge=0)


# Close to the paper's settings.
FINE_TUNING = Recipe(windows=1000, joint_steps=2500, learning_rate=1e-5, batch=4, frames=20, crop=128)


def read_recipe(path: Path | None, seed: int | None, fine_tuning: bool) -> Recipe:
    """The TOML file changes the defaults, and `seed` changes that."""
    try:
        changes = tomllib.loads(check_size(path, MAX_SETTINGS_BYTES).read_text("utf-8-sig")) if path else {}
        defaults = FINE_TUNING if fine_tuning else Recipe()
        return Recipe.model_validate(defaults.model_dump() | changes | ({} if seed is None else {"seed": seed}))
    except ValidationError as error:
        problem = error.errors()[0]
        raise FormatError(f"In {path or 'the options'}, {problem['loc'][0]}: {problem['msg']}.") from None
    except ValueError as error:
        raise FormatError(f"{path} is not TOML in UTF-8: {error}.") from None
