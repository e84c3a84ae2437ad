"""A model bundle's `manifest.json`."""

from pydantic import ConfigDict, Field

from capture_app.schema.json_file import VersionedJson


class BundleManifest(VersionedJson):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    description: str
    # By graph. Each graph's file is its name with `.onnx`.
    channels: dict[str, tuple[str, ...]] = Field(validation_alias="planes", serialization_alias="planes")
    multiple: int = Field(ge=1, le=64)  # The recurrent networks' pictures are padded to a multiple of this.
    mix_multiple: int = Field(ge=1, le=64)
    gamma: float = Field(default=1.0, gt=0)  # Finished frames are raised to this power.
    standardise_voxels: bool = False
