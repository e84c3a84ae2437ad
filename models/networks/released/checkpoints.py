"""Turns the authors' checkpoints into a bundle."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from capture_app.reconstruction.ae2vid import voxels
from capture_app.reconstruction.ae2vid.method import PAIR, VOXEL_MIX
from capture_app.reconstruction.bundle_method import PICTURE
from drivers.errors import FormatError
from models.networks.export import Graph, check_unused, write_bundle
from models.networks.released import rife, unet
from models.networks.released.mixer import Mixer

Network = TypeVar("Network", bound=nn.Module)

_RECURRENT = {"seed": "adapter_fwd", "step": "e2vid_fwd", "seed_backward": "adapter_bwd", "step_backward": "e2vid_bwd"}
_GAMMA = 1.2
_GREY_FROM_RGB = (0.299, 0.587, 0.114)


def read_weights(path: Path) -> dict[str, Tensor]:
    """Loads tensors and plain containers only: a checkpoint never gets to run code."""
    if not path.is_file():
        raise FormatError(f"{path} does not exist. Download the authors' checkpoint first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file fails in whichever way its bytes lead to.
        if "Unsupported global" in str(error):
            raise FormatError(f"{path} holds objects other than tensors, and loading those could run code.") from None
        raise FormatError(f"{path} is cut off, or is not a PyTorch checkpoint. Download it again.") from None
    if isinstance(content, dict):
        content = next((content[key] for key in ("state_dict", "model_state_dict") if key in content), content)
    if not isinstance(content, dict):
        raise FormatError(f"{path} holds no named tensors. Give the authors' checkpoint.")
    tensors = {str(name): value for name, value in content.items() if isinstance(value, Tensor)}
    return {re.sub(r"^((_orig_mod|module)\.)+", "", name): value for name, value in tensors.items()}


def _stored_name(prefix: str, name: str) -> str:
    """The checkpoint wraps the U-Net's layers in more modules than ours has."""
    name = re.sub(r"^(head|pred|decoders\.\d|encoders\.\d\.conv)\.", r"\1.conv2d.", name)
    return f"{prefix}.unetrecurrent." + name.replace(".gates.", ".recurrent_block.Gates.")


def _fill(
    network: Network, weights: dict[str, Tensor], rename: Callable[[str], str], path: Path, usual: str
) -> Network:
    wanted = {rename(name): (name, tensor.shape) for name, tensor in network.state_dict().items()}
    if missing := [name for name in wanted if name not in weights]:
        more = f" and {len(missing) - 1} more tensors" * (len(missing) > 1)
        raise FormatError(f"{path} lacks {missing[0]}{more}. Give the authors' {usual}.")
    for name, (_, shape) in wanted.items():
        if weights[name].shape != shape or not weights[name].isfinite().all():
            raise FormatError(f"In {path}, {name} is not {list(shape)} finite numbers. Give the authors' {usual}.")
    network.load_state_dict({own: weights[name] for name, (own, _) in wanted.items()})
    return network.eval()


def reconstruction_graphs(path: Path) -> dict[str, Graph]:
    weights, usual = read_weights(path), "biape2vid_best.pth.tar"
    outputs = ("picture", *(f"new_state_{index}" for index in range(len(unet.STATE))))
    graphs = {}
    state = {f"state_{index}": part for index, part in enumerate(unet.STATE)}
    for graph, prefix in _RECURRENT.items():
        network = _fill(unet.RecurrentUNet(), weights, partial(_stored_name, prefix), path, usual)
        seed = graph.startswith("seed")
        graphs[graph] = Graph(network, PICTURE if seed else voxels.CHANNELS, 8, outputs, {} if seed else state)
    return graphs | {"mix": Graph(_fill(Mixer(), weights, "mixer.{}".format, path, usual), VOXEL_MIX, 4)}


class _GreySwinIr(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, channels: Tensor) -> Tensor:
        colours = self.network(channels.repeat(1, 3, 1, 1))
        return (colours * colours.new_tensor(_GREY_FROM_RGB).view(3, 1, 1)).sum(1, keepdim=True)


def _denoiser(path: Path) -> Graph:
    from spandrel.architectures.SwinIR import SwinIRArch

    weights, architecture = read_weights(path), SwinIRArch()
    if not architecture.detect(weights):
        raise FormatError(f"{path} lacks SwinIR's tensors, such as layers.0.residual_group. Give swinir_idn.pth.")
    try:
        with warnings.catch_warnings(action="ignore"):
            network = architecture.load(weights).model
    except (KeyError, RuntimeError) as error:
        raise FormatError(f"{path} is not a whole SwinIR: {' '.join(str(error).split())[:160]}") from None
    return Graph(_GreySwinIr(network), PICTURE, 8, traced=True)


def import_checkpoints(
    checkpoint: Path,
    out: Path,
    denoiser: Path | None = None,
    interpolator: Path | None = None,
    half: bool = False,
    standardise_voxels: bool = False,
    announce: Callable[[str], None] = lambda _: None,
) -> None:
    check_unused(out)
    graphs = reconstruction_graphs(checkpoint)
    if denoiser:
        graphs["denoise"] = _denoiser(denoiser)
    if interpolator:
        network = _fill(rife.Rife(), read_weights(interpolator), str, interpolator, "flownet.pkl")
        graphs["interpolate"] = Graph(network, PAIR, rife.MULTIPLE, traced=True)
    given = {"checkpoint": checkpoint, "denoiser": denoiser, "interpolator": interpolator}
    sources = {role: path for role, path in given.items() if path}
    names = ", ".join(path.name for path in sources.values())
    description = f"Released AE2VID, from {names}{', in half precision' * half}"
    write_bundle(
        graphs,
        out,
        announce,
        half,
        sources,
        description=description,
        gamma=_GAMMA,
        standardise_voxels=standardise_voxels,
    )
