from datetime import date

import cv2
import numpy as np
import pytest
import torch

from capture_app.reconstruction.ae2vid import swinir
from capture_app.reconstruction.ae2vid.voxels import voxel_grid
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.runtime.networks import open_session
from capture_app.schema.bundle import BundleManifest
from capture_app.storage.source import Source
from drivers.datasets.containers import make_events
from drivers.errors import FormatError
from drivers.formats.events import Size
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw
from models.networks.compact import untrained_graphs
from models.networks.export import write_bundle
from models.networks.released.checkpoints import import_checkpoints, read_weights
from tests.bench import RELEASED

with np.load(RELEASED / "golden.npz") as arrays:
    GOLDEN = dict(arrays)
FRAMES = GOLDEN["frame_0"], GOLDEN["frame_1"]


def assert_golden(actual, name):
    np.testing.assert_allclose(actual, GOLDEN[name], atol=1e-3, rtol=0)


def frames_in(folder):
    return np.array([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.iterdir())], int)


def without(bundle, folder, *graphs):
    manifest = BundleManifest.load(bundle / "manifest.json")
    manifest.channels = {graph: names for graph, names in manifest.channels.items() if graph not in graphs}
    manifest.save(folder / "manifest.json")
    for graph in manifest.channels:
        (folder / f"{graph}.onnx").hardlink_to(bundle / f"{graph}.onnx")
    return load_method(str(folder))


@pytest.fixture(scope="module")
def whole(released):
    """SwinIR's graph takes seconds to load."""
    return load_method(str(released))


def test_voxels():
    slices = (make_events(*GOLDEN[f"events_{index}"].T) for index in range(4))
    assert_golden([voxel_grid([events[:700], events[700:]], FRAMES[0].shape) for events in slices], "voxels")


def test_recurrent_networks_and_mixer(whole):
    model, grids = whole.networks, GOLDEN["voxels"]
    runs = []
    for backward in (False, True):
        pseudo_frame, state = model.seed(FRAMES[backward], backward)
        assert_golden(pseudo_frame, f"pseudo_{int(backward)}")
        runs.append([FRAMES[backward]])
        for grid in -grids[::-1, ::-1] if backward else grids:
            picture, state = model.step(grid, state, backward)
            runs[-1].append(picture)
    forward, backward = runs[0], runs[1][::-1]
    assert_golden(forward, "forward")
    assert_golden(backward, "backward")
    inputs = ([forward[k], backward[k], *FRAMES, *grids[k], np.full_like(FRAMES[0], k / 4)] for k in (1, 2, 3))
    assert_golden([FRAMES[0], *(model.picture("mix", np.stack(channels)) for channels in inputs), FRAMES[1]], "fused")


def test_swinir_and_rife(whole):
    model = whole.networks
    assert_golden(swinir.denoise_picture(model, FRAMES[0]), "idn")
    assert_golden(model.picture("interpolate", np.pad(FRAMES, [(0, 0), (0, 24), (0, 8)]))[:40, :56], "rife")


def test_tiles_join_without_a_seam(monkeypatch):
    class Enlarger:
        def picture(self, _, channels):
            return cv2.resize(channels[0], None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)

    picture = cv2.blur(np.random.default_rng(0).random((403, 777), np.float32), (5, 5))
    tiled = swinir.denoise_picture(Enlarger(), picture)
    monkeypatch.setattr(swinir, "_WHOLE_PIXELS", picture.size)
    np.testing.assert_allclose(tiled, swinir.denoise_picture(Enlarger(), picture), atol=1e-5)


def test_a_sequence_matches_the_authors_program(released, tmp_path):
    reconstruct(Source(RELEASED / "sequence"), tmp_path / "out", without(released, tmp_path / "bundle", "denoise"))
    assert np.abs(frames_in(tmp_path / "out/frames") - frames_in(RELEASED / "sequence/expected")).max() <= 2
    np.testing.assert_array_equal(frames_in(tmp_path / "out/keyframes"), frames_in(RELEASED / "sequence/frames"))


def test_a_denoiser_in_the_bundle_is_used(whole, tmp_path):
    model, pictures = whole, frames_in(RELEASED / "sequence/frames")
    reconstruct(Source(RELEASED / "sequence"), tmp_path, model)
    expected = [255 * swinir.denoise_picture(model.networks, np.float32(picture / 255)) for picture in pictures]
    assert np.abs(frames_in(tmp_path / "keyframes") - expected).max() < 0.6


@pytest.mark.parametrize(("live", "left_out"), [(True, []), (False, ["denoise"]), (False, ["denoise", "interpolate"])])
def test_it_runs_on_openings_at_an_odd_size(released, tmp_path, live, left_out):
    size = Size(45, 35)
    path = write_raw(tmp_path / "a.raw", size, shoot(size, open_scene("demo", size), iris_curve([0.2, 0.8]), 1.1))
    reconstruct(Source(path), tmp_path / "out", without(released, tmp_path / "bundle", *left_out), 20, live)
    assert frames_in(tmp_path / "out/frames").shape[1:] == size.shape
    assert np.loadtxt(tmp_path / "out/timestamps.txt").tolist() == list(range(350_000, 1_100_000, 50_000))


def test_wrong_checkpoints_are_named(checkpoints, tmp_path):
    main, swinir, rife = checkpoints
    (cut := tmp_path / "cut.pth").write_bytes(rife.read_bytes()[:100_000])
    torch.save({"state_dict": {"when": date(2020, 1, 1)}}, objects := tmp_path / "objects.pth")
    weights = read_weights(rife)
    torch.save(weights | {"unet.conv.bias": torch.zeros(7)}, misshapen := tmp_path / "misshapen.pth")
    cases = [
        ({"checkpoint": rife}, "lacks adapter_fwd.unetrecurrent.head.conv2d.weight and"),
        ({"checkpoint": cut}, "cut off"),
        ({"checkpoint": objects}, "could run code"),
        ({"checkpoint": main, "denoiser": rife}, "lacks SwinIR's tensors"),
        ({"checkpoint": main, "interpolator": swinir}, "lacks block0"),
        ({"checkpoint": main, "interpolator": misshapen}, r"unet.conv.bias is not \[3\]"),
    ]
    for files, message in cases:
        with pytest.raises(FormatError, match=message):
            import_checkpoints(out=tmp_path / "out", **files)
    assert not (tmp_path / "out").exists()


def test_half_precision_keeps_single_precision_at_its_edges(tmp_path):
    graphs = {name: graph for name, graph in untrained_graphs().items() if name in ("seed", "step", "mix")}
    write_bundle(graphs, tmp_path, half=True, description="")
    single = sum(parameter.nbytes for parameter in graphs["step"].network.parameters())
    assert (tmp_path / "step.onnx").stat().st_size < 0.7 * single
    assert {slot.type for slot in open_session(tmp_path / "step.onnx").get_inputs()} == {"tensor(float)"}
