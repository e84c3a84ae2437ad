"""`model`: makes and lists bundles."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from capture_app.cli.console import progress_bar, say
from drivers.errors import needs_torch

app = typer.Typer(help="Make and list models.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_models() -> None:
    """List the built-in models."""
    from capture_app.reconstruction.bundle import built_in_names, find_bundle

    for name in built_in_names():
        typer.echo(f"{name}: {find_bundle(name)[1].description}")


@app.command("import")
def import_released(
    checkpoint: Annotated[Path, Argument(help="The authors' biape2vid_best.pth.tar.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the bundle goes.")],
    denoiser: Annotated[Path | None, Option(help="Their swinir_idn.pth.")] = None,
    rife: Annotated[Path | None, Option(help="Their flownet.pkl.")] = None,
    fp16: Annotated[bool, Option("--fp16", help="Half precision, for a GPU.")] = False,
    standardise_voxels: Annotated[bool, Option("--standardise-voxels", help="As the authors do for HQF.")] = False,
) -> None:
    """Make a bundle from the released AE2VID checkpoints."""
    with needs_torch("Importing"):
        from models.networks.released.checkpoints import import_checkpoints

        import_checkpoints(checkpoint, out, denoiser, rife, fp16, standardise_voxels, say)
    typer.echo(out)


@app.command()
def train(
    photos: Annotated[Path, Option(metavar="DIR", help="Photos to build the training scenes from.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the bundle goes. An unfinished run there is resumed.")],
    config: Annotated[Path | None, Option(metavar="TOML", help="Changes to the recipe.")] = None,
    seed: int | None = None,
    fine_tune: Annotated[Path | None, Option(metavar="CHECKPOINT", help="Start from the authors' networks.")] = None,
    download: Annotated[bool, Option("--download", help="Fetch VGG's weights for LPIPS, if missing.")] = False,
) -> None:
    """Train the compact model, or fine-tune the released one, on the simulator."""
    with needs_torch("Training"):
        from models.training import stages
        from models.training.recipe import read_recipe

    def track(steps: range, label: str) -> Iterator[int]:
        if not steps:
            return
        say(label)
        with progress_bar(label) as progress:
            for step in steps:
                yield step
                progress((step + 1) / steps.stop)

    stages.train(photos, out, read_recipe(config, seed, bool(fine_tune)), track, fine_tune, download)
    typer.echo(out)
