"""`model`: makes and lists bundles."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from capture_app.cli.console import progress_bar, say
from drivers.errors import UserError

app = typer.Typer(help="Make and list models.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_models() -> None:
    """List the built-in models."""
    from capture_app.reconstruction.bundle import built_in_names, find_bundle

    for name in built_in_names():
        typer.echo(f"{name}: {find_bundle(name)[1].description}")


@app.command()
def train(
    photos: Annotated[Path, Option(metavar="DIR", help="Photos to build the training scenes from.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the bundle goes.")],
    seed: int = 0,
    effort: Annotated[float, Option(min=0.0001, max=10, help="Scales the numbers of samples and steps.")] = 1.0,
    bfloat16: Annotated[bool, Option("--bfloat16", help="Faster on a CPU that has these instructions.")] = False,
) -> None:
    """Train the compact model on the simulator."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists and is not an empty folder. Choose another --out.")
    try:
        from models import train as training
    except ImportError as error:
        raise UserError(f'Training needs {error.name}. In a checkout, run: pip install ".[models]"') from None

    def track(steps: range, label: str) -> Iterator[int]:
        say(label)
        with progress_bar(label) as progress:
            for step in steps:
                yield step
                progress((step + 1) / len(steps))

    training.train(photos, out, training.Recipe(seed, effort, bfloat16), track)
    typer.echo(out)
