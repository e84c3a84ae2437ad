"""A model is a bundle: a folder of ONNX graphs, and a manifest that declares their inputs."""

from pathlib import Path

from pydantic import Field

from capture_app.keyframes import evidence
from capture_app.reconstruction import planes
from capture_app.stored import Stored
from drivers.errors import UserError

BUILT_IN = Path(__file__).parents[1] / "bundles"
DEFAULT_MODEL = "compact"
MANIFEST = "manifest.json"
INPUT_PLANES: dict[str, tuple[str, ...]] = {
    "denoise": evidence.PLANES,
    "seed": ("keyframe",),
    "step": planes.STEP,
    "mix": planes.MIX,
}


class Manifest(Stored):
    description: str
    multiple: int = Field(ge=1, le=64)  # Pictures are padded to a multiple of this.
    planes: dict[str, tuple[str, ...]]  # By graph. Each graph's file is its name with `.onnx`.


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob(f"*/{MANIFEST}"))


def find_bundle(name_or_folder: str) -> tuple[Path, Manifest]:
    folder = BUILT_IN / name_or_folder if name_or_folder in built_in_names() else Path(name_or_folder)
    if not (folder / MANIFEST).is_file():
        known = ", ".join(built_in_names())
        raise UserError(f"There is no model '{name_or_folder}'. Give {known}, or a folder with a {MANIFEST}.")
    manifest = Manifest.load(folder / MANIFEST)
    if manifest.planes != INPUT_PLANES:
        raise UserError(f"The model in {folder} asks for inputs that this version does not make. Upgrade the app.")
    return folder, manifest
