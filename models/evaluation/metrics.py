"""The paper's four scores, for pictures from 0 to 1."""

import warnings
from pathlib import Path

import lpips
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from pytorch_msssim import ms_ssim
from safetensors.torch import load_file
from skimage.metrics import structural_similarity

from drivers.errors import UserError

NAMES = ("mse", "ssim", "ms_ssim", "lpips")

_VGG = "timm/vgg16.tv_in1k"
_MS_SSIM_SIDE = 161  # Five scales of an 11-pixel window need this much.
_LPIPS_SIDE = 32


def load_lpips(download: bool) -> torch.nn.Module | None:
    """LPIPS on VGG. Returns None if its weights are not on this computer and may not be fetched."""
    try:
        weights = load_file(hf_hub_download(_VGG, "model.safetensors", local_files_only=not download))
    except Exception as error:  # The hub's errors, and those of the HTTP library beneath it.
        if download:
            raise UserError(f"Cannot download {_VGG} from huggingface.co ({type(error).__name__}).") from None
        return None
    with warnings.catch_warnings(action="ignore"):
        network = lpips.LPIPS(net="vgg", pnet_rand=True, pretrained=False, verbose=False)
    # Its own layers come with the package, in a format that newer PyTorch reads only from a source that is trusted.
    own = torch.load(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth", "cpu", weights_only=False)
    network.load_state_dict(own, strict=False)
    # LPIPS cuts VGG into slices, and keeps each layer's number.
    network.net.load_state_dict(
        {name: weights[f"features.{name.split('.', 1)[1]}"] for name in network.net.state_dict()}
    )
    return network.eval()


@torch.no_grad()
def score(picture: np.ndarray, truth: np.ndarray, perceptual: torch.nn.Module | None) -> dict[str, float]:
    """Leaves out a score that the picture is too small for."""
    ours, theirs = (torch.from_numpy(image).float()[None, None] for image in (picture, truth))
    similarity = structural_similarity(truth, picture, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    scores = {"mse": float(np.mean((picture - truth) ** 2)), "ssim": float(similarity)}
    if min(truth.shape) >= _MS_SSIM_SIDE:
        scores["ms_ssim"] = float(ms_ssim(ours, theirs, data_range=1))
    if perceptual and min(truth.shape) >= _LPIPS_SIDE:
        scores["lpips"] = float(perceptual(ours.expand(-1, 3, -1, -1), theirs.expand(-1, 3, -1, -1), normalize=True))
    return scores
