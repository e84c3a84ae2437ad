"""A model is a bundle: a folder of ONNX graphs, and a manifest that declares their inputs."""

from pathlib import Path

from pydantic import Field

from capture_app.keyframes import evidence
from capture_app.reconstruction import planes, voxels
from capture_app.stored import Stored
from drivers.errors import UserError
from drivers.limits import MOST_GRAPH_BYTES, check_size

BUILT_IN = Path(__file__).parents[1] / "bundles"
DEFAULT_MODEL = "compact"
MANIFEST = "manifest.json"

PICTURE = ("picture",)
PAIR = ("earlier", "later")
VOXEL_MIX = (*planes.MIX[:4], *voxels.PLANES, "frame_share")

# By graph, the inputs that the app can make.
_ESTIMATE_FAMILY = {"seed": PICTURE, "step": planes.STEP, "mix": planes.MIX}
_VOXEL_FAMILY = {"seed": PICTURE, "step": voxels.PLANES, "mix": VOXEL_MIX}
_OPTIONAL = {"denoise": (evidence.PLANES, PICTURE), "interpolate": (PAIR,)}


class Manifest(Stored):
    description: str
    planes: dict[str, tuple[str, ...]]  # By graph. Each graph's file is its name with `.onnx`.
    multiple: int = Field(ge=1, le=64)  # The recurrent networks' pictures are padded to a multiple of this.
    mix_multiple: int = Field(ge=1, le=64)
    gamma: float = Field(default=1.0, gt=0)  # Finished frames are raised to this power.
    standardise_voxels: bool = False

    def is_supported(self) -> bool:
        family = _VOXEL_FAMILY if self.planes.get("step") == voxels.PLANES else _ESTIMATE_FAMILY
        return set(family) <= set(self.planes) and all(
            names == family.get(graph.removesuffix("_backward")) or names in _OPTIONAL.get(graph, ())
            for graph, names in self.planes.items()
        )


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob(f"*/{MANIFEST}"))


def find_bundle(name_or_folder: str) -> tuple[Path, Manifest]:
    folder = BUILT_IN / name_or_folder if name_or_folder in built_in_names() else Path(name_or_folder)
    if not (folder / MANIFEST).is_file():
        known = ", ".join(built_in_names())
        raise UserError(f"There is no model '{name_or_folder}'. Give {known}, or a folder with a {MANIFEST}.")
    manifest = Manifest.load(folder / MANIFEST)
    if not manifest.is_supported():
        raise UserError(f"The model in {folder} asks for inputs that this version does not make. Upgrade the app.")
    if missing := [graph for graph in manifest.planes if not (folder / f"{graph}.onnx").is_file()]:
        raise UserError(f"The model in {folder} lacks {missing[0]}.onnx. Make the bundle again.")
    for graph in manifest.planes:
        check_size(folder / f"{graph}.onnx", MOST_GRAPH_BYTES)
    return folder, manifest
