"""The manual's examples, and an operator's whole job from a script."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from capture_app import api
from capture_app.schema.schedule import Schedule
from tests.bench import Bench
from tests.storage.outputs import damage_cycle

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def run_examples(page, folder):
    """As a user would: in a script without a `__main__` guard."""
    examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    result = subprocess.run(
        [sys.executable, "-"], input="\n".join(examples), cwd=folder, capture_output=True, text=True
    )
    assert examples and result.returncode == 0, result.stderr
    return result.stdout


def sequences(out):
    with (out / "index.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["sequence"]: (row["scene"], row["split"]) for row in csv.DictReader(file)}


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(MANUAL.parents[1]))
    assert "of the pixels fired" in run_examples(MANUAL, tmp_path)
    published = sequences(tmp_path / "dataset")
    assert published["Courtyard_001_001"] == ("Courtyard", "test") and "Courtyard_001_000" not in published


def test_twenty_takes_are_reviewed_and_published(tmp_path):
    takes, out = tmp_path / "takes", tmp_path / "set"

    def shoot(number, **simulation):
        with Bench(Schedule(period=0.7), width=52, height=36, seed=number, **simulation) as bench:
            return bench.record(takes, 2, scene=f"room{number % 5}").folder

    folders = [shoot(number, **({"scene": "dark"} if number in (3, 11) else {})) for number in range(20)]
    damage_cycle(folders[4], 0), damage_cycle(folders[9], 1)

    listed = api.list_takes(takes)
    assert len(listed) == 20
    for take in listed:
        take.label(choice="keep", tags="day one")
    listed[5].label(choice="reject")
    listed[6].label(choice="undecided")
    listed[7].label_cycle(1, choice="reject")
    listed[8].label_cycle(0, end_us=listed[8].cycles[0].motion_t_us + 150_000)
    assert [take.path for take in api.list_takes(takes, verdict="reshoot", tag="day one")] == [folders[3], folders[11]]
    report = api.publish(takes, out, title="Rooms", authors=["A. Uthor"], fps=10)

    wanted = {(number, cycle) for number in set(range(20)) - {3, 11, 5, 6} for cycle in (0, 1)} - {
        (4, 0),
        (9, 1),
        (7, 1),
    }
    published = sequences(out)
    assert published.keys() == {f"{folders[number].name}_{cycle:03d}" for number, cycle in wanted}
    assert {path.name for path in out.glob("sequences/*")} == published.keys()
    assert len(set(published.values())) == 5 and len({split for _, split in published.values()}) == 3
    assert report.lacking == ["licence", "citation"] and api.verify(out) and not api.verify(takes)
    assert "torch.Size([4, 5, 32, 48])" in run_examples(out / "README.md", out)

    def stamps():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.glob("sequences/*/**/*")}

    before = stamps()
    api.open_take(shoot(20)).label(choice="keep")
    assert api.publish(takes, out).written == 2 and api.verify(out)
    assert before.items() < stamps().items() and published.items() < sequences(out).items()


def test_wrong_labels_and_arguments_are_refused(take, tmp_path):
    for wrong in (
        lambda: api.open_take(take).label(choice="maybe"),
        lambda: api.open_take(take).label_cycle(2, choice="keep"),
        lambda: api.open_take(take / "events.raw").label(choice="keep"),
        lambda: api.list_takes(tmp_path / "nowhere"),
        lambda: api.export(take, tmp_path / "x", format="avi"),
        lambda: api.publish(take, tmp_path / "x", shares=(0, 0, 0)),
    ):
        with pytest.raises(api.UserError):
            wrong()
    assert not (tmp_path / "x").exists() and api.open_take(take).labels.choice == "undecided"
