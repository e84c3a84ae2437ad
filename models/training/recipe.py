"""Everything that decides a training run, besides the photos."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivers.errors import FormatError
from drivers.limits import MAX_SETTINGS_BYTES, check_size


class Recipe(BaseModel):
    """The defaults made the built-in model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = Field(default=0, ge=0)
    openings: int = Field(default=3500, ge=1)  # How many samples to film.
    windows: int = Field(default=2600, ge=1)
    denoiser_steps: int = Field(default=22_000, ge=0)
    pretraining_steps: int = Field(default=5000, ge=0)  # The paper starts from a trained recurrent network. So must we.
    seed_steps: int = Field(default=300, ge=0)  # The paper's first stage.
    joint_steps: int = Field(default=20_000, ge=0)  # And its second.
    learning_rate: float = Field(default=2e-3, gt=0)
    batch: int = Field(default=4, ge=1)  # Windows in each step.
    frames: int = Field(default=6, ge=2, multiple_of=2)  # From each window.
    crop: int = Field(default=96, ge=32, le=128, multiple_of=16)
    perceptual_weight: float = Field(default=0.02, ge=0)
    perceptual_every: int = Field(
        default=8, ge=1
    )  # VGG costs 200 times the compact model, so it sees one frame now and then.
    temporal_weight: float = Field(default=0.2, ge=0)
    bfloat16: bool = True


# Close to the paper's settings.
FINE_TUNING = Recipe(
    windows=1000,
    pretraining_steps=0,
    seed_steps=2500,
    joint_steps=2500,
    learning_rate=1e-5,
    frames=20,
    crop=128,
    perceptual_weight=1,
    perceptual_every=1,
    temporal_weight=1,
)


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
