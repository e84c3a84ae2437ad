"""A model is a bundle: a folder of ONNX graphs, and a manifest that declares their inputs."""

from collections.abc import Container
from pathlib import Path

from capture_app.analysis.keyframes import denoiser_input
from capture_app.reconstruction import channels, fusion_inputs, voxels
from capture_app.schema.bundle import BundleManifest
from drivers.errors import UserError
from drivers.limits import MAX_GRAPH_BYTES, check_size

BUILT_IN = Path(__file__).parents[1] / "bundles"
DEFAULT_MODEL = "compact"
MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"  # The weights are only for training on.

PICTURE = ("picture",)
PAIR = ("earlier", "later")
VOXEL_MIX = (*channels.MIX[:4], *voxels.CHANNELS, "frame_share")

# By graph, the inputs that the app can make.
_FAMILIES = (
    {"seed": PICTURE, "step": fusion_inputs.CHANNELS, "mix": channels.FUSED_MIX},
    {"seed": PICTURE, "step": channels.STEP, "mix": channels.MIX},  # Corrects the summed events, as 0.1.0's did.
    {"seed": PICTURE, "step": voxels.CHANNELS, "mix": VOXEL_MIX},
)
FILTERED_STEP = "step_filtered"  # Takes the step's place for events that have passed the TRAIL filter.
_OPTIONAL = {
    "denoise": (denoiser_input.CHANNELS, denoiser_input.FIRST_CHANNELS, PICTURE),
    "interpolate": (PAIR,),
    FILTERED_STEP: (fusion_inputs.CHANNELS,),
}


def step_for(filtered: bool, graphs: Container[str]) -> str:
    return FILTERED_STEP if filtered and FILTERED_STEP in graphs else "step"


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob(f"*/{MANIFEST}"))


def find_bundle(name_or_folder: str) -> tuple[Path, BundleManifest]:
    folder = BUILT_IN / name_or_folder if name_or_folder in built_in_names() else Path(name_or_folder)
    if not (folder / MANIFEST).is_file():
        known = ", ".join(built_in_names())
        raise UserError(f"There is no model '{name_or_folder}'. Give {known}, or a folder with a {MANIFEST}.")
    manifest = BundleManifest.load(folder / MANIFEST)
    if not _is_supported(manifest):
        raise UserError(f"The model in {folder} asks for inputs that this version does not make. Upgrade the app.")
    if missing := [graph for graph in manifest.channels if not (folder / f"{graph}.onnx").is_file()]:
        raise UserError(f"The model in {folder} lacks {missing[0]}.onnx. Make the bundle again.")
    for graph in manifest.channels:
        check_size(folder / f"{graph}.onnx", MAX_GRAPH_BYTES)
    return folder, manifest


def _is_supported(manifest: BundleManifest) -> bool:
    family = next((family for family in _FAMILIES if family["step"] == manifest.channels.get("step")), _FAMILIES[0])
    return set(family) <= set(manifest.channels) and all(
        names == family.get(graph.removesuffix("_backward")) or names in _OPTIONAL.get(graph, ())
        for graph, names in manifest.channels.items()
    )
