"""`model`: makes and lists bundles."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from typer import Argument, Option

from capture_app.cli import options
from capture_app.cli.console import progress_bar, say
from drivers.errors import UserError, needs_torch

app = typer.Typer(help="Make and list models.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_models() -> None:
    """List the built-in models."""
    from capture_app.reconstruction.runtime.bundle import built_in_names, find_bundle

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
    photos: Annotated[Path, Option(metavar="DIR", help="Photos and videos to build the training scenes from.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the bundle goes. An unfinished run there is resumed.")],
    config: Annotated[Path | None, Option(metavar="TOML", help="Changes to the recipe.")] = None,
    seed: int | None = None,
    start: Annotated[str | None, Option("--from", metavar="MODEL", help="Train on from compact, or a bundle.")] = None,
    fine_tune: Annotated[Path | None, Option(metavar="CHECKPOINT", help="Start from the authors' networks.")] = None,
    download: Annotated[bool, Option("--download", help="Fetch VGG's weights to fine-tune, if missing.")] = False,
) -> None:
    """Train the compact model, or fine-tune the released one, on the simulator."""
    with needs_torch("Training"):
        from models.training import stages
        from models.training.recipe import read_recipe

    if start and fine_tune:
        raise UserError("Give --from or --fine-tune, not both.")
    recipe = read_recipe(config, seed, bool(fine_tune))
    if fine_tune:
        stages.fine_tune(photos, out, recipe, _track, fine_tune, download)
    else:
        stages.train(photos, out, recipe, _track, start)
    typer.echo(out)


@app.command()
def adapt(
    takes: Annotated[list[Path], Argument(help="Takes, folders of takes, or recordings with openings.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the bundle goes.")],
    start: Annotated[str, Option("--from", metavar="MODEL", help="compact, or a bundle made of it.")] = "compact",
    steps: Annotated[int, Option(min=1)] = 600,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: options.Json = False,
) -> None:
    """Fine-tune the built-in model on your own takes, and say whether that gained anything."""
    from capture_app.storage.library import is_take, take_folders

    with needs_torch("Adapting"):
        from models.training import adapt as adapting

    paths = [
        found for path in takes for found in (path.is_dir() and not is_take(path) and take_folders(path)) or [path]
    ]
    result = adapting.adapt(list(dict.fromkeys(paths)), out, start, steps, seed, _track)
    gained = result.gain >= adapting.MIN_GAIN_DB
    if as_json:
        typer.echo(
            json.dumps({"bundle": str(out), **asdict(result), "gain_db": result.gain, "gained": gained}, indent=2)
        )
        return
    typer.echo(
        f"Trained on {result.trained_cycles} cycles. The closure score of {len(result.after)} others was "
        f"{fmean(result.before):.1f} dB, and is {fmean(result.after):.1f} dB."
    )
    typer.echo(
        f"That gains {result.gain:.1f} dB: use --model {out}" if gained else f"There is no gain: keep to {start}."
    )


def _track(steps: range, label: str) -> Iterator[int]:
    if not steps:
        return
    say(label)
    with progress_bar(label) as progress:
        for step in steps:
            yield step
            progress((step + 1) / steps.stop)
