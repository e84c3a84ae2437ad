"""`evaluate`: scores a bundle against true frames."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from capture_app.cli import options
from capture_app.cli.console import progress_bar, say
from drivers.datasets.readers import format_of
from drivers.errors import UserError, needs_torch


def evaluate(
    sources: Annotated[list[Path], Argument(help="Recordings with frames, folders of them, or simulated takes.")],
    model: options.ModelOption = "compact",
    mode: Annotated[Literal["full", "live"], Option(help="live uses only the past, as the preview does.")] = "full",
    window: Annotated[
        int | None, Option("--window", "--keyframe-every", min=1, help="Frames between keyframes; else the paper's.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the keyframes' noise.")] = 0,
    download: Annotated[bool, Option("--download", help="Fetch LPIPS's weights if they are missing.")] = False,
    as_json: options.Json = False,
    time_unit: options.TimeUnitOption = None,
    topic: options.Topic = None,
    gamma: options.Gamma = None,
) -> None:
    """Score a model with MSE, SSIM, MS-SSIM and LPIPS, by the paper's semi-real protocol."""
    from capture_app.reconstruction.method import load_method
    from capture_app.storage.source import Source
    from drivers.datasets.containers import ReadOptions

    with needs_torch("Evaluation"):
        from models.evaluation import metrics
        from models.evaluation.semi_real import semi_real_pairs
        from models.evaluation.simulated import simulated_pairs

    opened = [Source(path, options=ReadOptions(time_unit, topic, gamma)) for path in _expand(sources)]
    bundle, live = load_method(model), mode == "live"
    perceptual = metrics.load_lpips(download)
    rows: list[dict[str, Any]] = []
    for source in opened:
        with progress_bar(source.path.name) as progress:
            pairs = (
                semi_real_pairs(source, bundle, live, window, seed, progress)
                if source.dataset
                else simulated_pairs(source, bundle, live, progress)
            )
            scores = [metrics.score(*pair, perceptual) for pair in pairs]
        for note in source.file.notes:
            say(f"{source.path.name}: {note}")
        if not scores:
            raise UserError(f"{source.path} holds no iris opening, so there is nothing to score.")
        rows.append({"source": str(source.path), "frames": len(scores), **_means(scores, metrics.NAMES)})
    if perceptual is None:
        say("LPIPS is left out: add --download once, to fetch its VGG weights (550 MB) from huggingface.co.")
    mean = _means(rows, metrics.NAMES)
    if as_json:
        typer.echo(json.dumps({"model": model, "mode": mode, "sources": rows, "mean": mean}, indent=2))
        return
    typer.echo(f"{'MSE':>8}{'SSIM':>8}{'MS-SSIM':>9}{'LPIPS':>8}  Source")
    for row in [*rows, {"source": "mean", **mean}] if len(rows) > 1 else rows:
        cells = ("-" if row[name] is None else f"{row[name]:.4f}" for name in metrics.NAMES)
        typer.echo("{:>8}{:>8}{:>9}{:>8}  {}".format(*cells, row["source"]))


def _expand(paths: list[Path]) -> list[Path]:
    """A data set's folder stands for the sequences in it."""
    found = []
    for path in paths:
        entries = path.glob("[!.]*") if path.is_dir() and not format_of(path) else []
        # A data set's notes are text files too, and no table has frames to score against.
        inside = [entry for entry in entries if (kind := format_of(entry)) and (kind.magic or entry.is_dir())]
        found += sorted(inside) or [path]
    return found


def _means(rows: list[dict[str, Any]], names: tuple[str, ...]) -> dict[str, float | None]:
    known = {name: [row[name] for row in rows if row.get(name) is not None] for name in names}
    return {name: fmean(values) if len(values) == len(rows) else None for name, values in known.items()}
