"""A bundle is a folder of ONNX graphs, and a manifest that declares their inputs."""

from pathlib import Path
from typing import NamedTuple

from capture_app.schema.bundle import BundleManifest
from drivers.errors import UserError
from drivers.limits import MAX_GRAPH_BYTES, check_size

BUILT_IN = Path(__file__).parents[2] / "bundles"
DEFAULT_MODEL = "compact"
MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"  # The weights are only for training on.


class Bundle(NamedTuple):
    folder: Path
    manifest: BundleManifest

    def graph(self, name: str) -> Path:
        return self.folder / f"{name}.onnx"

    @property
    def files(self) -> list[Path]:
        """All that decide its pictures."""
        return [self.folder / MANIFEST, *map(self.graph, self.manifest.channels)]


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob(f"*/{MANIFEST}"))


def find_bundle(name_or_folder: str) -> Bundle:
    folder = BUILT_IN / name_or_folder if name_or_folder in built_in_names() else Path(name_or_folder)
    if not (folder / MANIFEST).is_file():
        known = ", ".join(built_in_names())
        raise UserError(f"There is no model '{name_or_folder}'. Give {known}, or a folder with a {MANIFEST}.")
    bundle = Bundle(folder, BundleManifest.load(folder / MANIFEST))
    for path in map(bundle.graph, bundle.manifest.channels):
        if not path.is_file():
            raise UserError(f"The model in {folder} lacks {path.name}. Make the bundle again.")
        check_size(path, MAX_GRAPH_BYTES)
    return bundle
