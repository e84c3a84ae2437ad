"""A library's random life, with a batch and a set that follow it.

No only copy is lost, no scene changes its split, and whatever verifies as whole equals a fresh run.
"""

import json
import random
import shutil
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import pytest

from capture_app import api
from capture_app.core.trash import move_to_trash
from capture_app.schema.take import Take
from capture_app.storage.library import label_cycle, new_folder, relabel
from drivers.errors import UserError
from tests.storage.outputs import HARMS, contents, full_disk, manifest

SCENES = "yard", "hall", "roof", "shed"


@dataclass
class Recording:
    original: Path
    folder: Path | None
    harm: str = ""
    ruled_out: bool = False  # By the operator, as far as the app can know.
    rejected_cycle: bool = False
    copies: dict = field(default_factory=dict)  # By output, what was last made of it while it was whole.


def run(kind, takes, out, fps, **options):
    if kind == "batch":
        api.export(takes, out, fps=fps, overwrite=True, **options)
    else:
        api.publish(takes, out, fps=fps, **options)


def delivered(kind, out):
    """The files of each take that the listing has, by its events' hash, and without its name."""
    files = contents(out, hidden=False)
    if kind == "batch":
        takes = (take for take in manifest(out)["takes"] if take["status"] == "done")
        return {
            take["events_sha256"]: {name.partition("/")[2]: files[name] for name in take["sha256"]} for take in takes
        }
    return {
        take["events_sha256"]: {
            name.replace(take["name"], "", 1): content
            for name, content in files.items()
            if "/" in name and take["name"] in (name.split("/")[1], name.split("/")[1][:-4])
        }
        for take in json.loads(files["dataset.json"])["takes"]
    }


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    made = {}

    def of(kind, recording, fps):
        if (key := (kind, recording.original, recording.harm, recording.rejected_cycle, fps)) not in made:
            folder = tmp_path_factory.mktemp("fresh")
            shutil.copytree(recording.folder, folder / "takes/x")
            run(kind, folder / "takes", folder / "out", fps)
            (made[key],) = delivered(kind, folder / "out").items()
        return made[key]

    return of


class Library:
    def __init__(self, seed, folder, originals, fresh):
        self.random, self.folder, self.unused, self.fresh = random.Random(seed), folder, list(originals), fresh
        self.takes, self.recordings, self.splits, self.compared = folder / "takes", [], {}, 0
        self.fps = {"batch": 3, "set": 3}
        self.takes.mkdir()

    def some(self, condition=lambda _: True):
        present = [one for one in self.recordings if one.folder and condition(one)]
        return self.random.sample(present, min(len(present), 1))

    def record(self):
        if self.unused:
            folder = new_folder(self.takes, datetime.now(), self.random.choice(SCENES[:2]))
            shutil.copytree(original := self.unused.pop(), folder, dirs_exist_ok=True)
            relabel(folder, scene=self.random.choice(SCENES))
            self.recordings.append(Recording(original, folder))

    def delete(self):
        for one in self.some() if sum(bool(one.folder) for one in self.recordings) > 1 else ():
            move_to_trash(one.folder)
            one.folder = None
            self.record()

    def rename(self):
        for one in self.some():
            if not (folder := self.takes / f"{self.random.choice(SCENES[:2])}_00{self.random.randint(1, 3)}").exists():
                one.folder = one.folder.rename(folder)

    def damage(self):
        for one in self.some(lambda one: not one.harm):
            one.harm = self.random.choice(sorted(HARMS))
            HARMS[one.harm](one.folder)

    def restore(self):
        for one in self.some(lambda one: one.harm):
            shutil.copytree(one.original, one.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("labels.json"))
            one.harm = ""

    def label(self):
        for one in self.some():
            if self.random.random() < 0.6:
                relabel(one.folder, choice="keep" if one.ruled_out else "reject")
                one.ruled_out = not one.ruled_out
            elif not one.harm:
                one.rejected_cycle, one.copies = not one.rejected_cycle, {}
                cycle = Take.of(one.folder).verdict.cycles[0]
                label_cycle(one.folder, cycle, choice="reject" if one.rejected_cycle else "undecided")

    def update(self, kind=None, trouble=True):
        kind = kind or self.random.choice(["batch", "set"])
        out, fps = self.folder / kind, self.random.choice([self.fps[kind], 3, 8])
        stop = self.random.random() if trouble and self.random.random() < 0.2 else 2
        room = self.random.randint(500, 30_000) if trouble and self.random.random() < 0.2 else None
        before, sources, finished = contents(out, hidden=False), contents(self.takes, hidden=False), True

        def progress(share):
            if share > stop:
                raise KeyboardInterrupt

        try:
            with full_disk(room) if room else nullcontext():
                run(kind, self.takes, out, fps, progress=progress, jobs=2)
        except (KeyboardInterrupt, UserError) as error:
            finished = "take(s) failed" in str(error)
        assert contents(self.takes, hidden=False) == sources
        if finished:
            self.fps[kind] = fps
            self._check(kind, out, fps, bool(room))
        else:
            assert contents(out, hidden=False) == before

    def _check(self, kind, out, fps, short_of_room):
        listed, stored = delivered(kind, out), set(contents(out, hidden=False).values())
        accounted = set()
        for one in self.recordings:
            if one.ruled_out:
                one.copies.pop(kind, None)
            elif one.folder and not one.harm:
                events, files = self.fresh(kind, one, fps)
                if events in listed or not short_of_room:
                    assert listed[events] == files
                    one.copies[kind], self.compared = (events, files), self.compared + 1
                accounted.add(events)
            elif kind in one.copies:
                events, files = one.copies[kind]
                assert set(files.values()) <= stored and listed.get(events, files) == files
                accounted.add(events)
        if all(kind in one.copies or one.ruled_out for one in self.recordings):
            assert listed.keys() <= accounted
            if kind == "set" or not any(one.harm for one in self.recordings):
                assert api.verify(out)
        if api.verify(out):
            for one in self.recordings:
                if one.folder and one.harm and not one.ruled_out and kind not in one.copies:
                    with suppress(UserError):  # It gives nothing.
                        events, files = self.fresh(kind, one, fps)
                        assert one.harm == "changed bit" or events not in listed
        if kind == "set":
            for scene, split in json.loads((out / "dataset.json").read_bytes())["splits"].items():
                assert self.splits.setdefault(scene, split) == split


@pytest.mark.parametrize("seed", range(4))
def test_a_random_library(seed, recordings, fresh, tmp_path, trash):
    library = Library(seed, tmp_path, recordings, fresh)
    library.record(), library.record()
    library.update("batch", trouble=False), library.update("set", trouble=False)
    steps = [library.record, library.delete, library.rename, library.damage, library.restore, *[library.label] * 2]
    for step in library.random.choices(steps + [library.update] * 5, k=36):
        step()
    library.update("batch", trouble=False), library.update("set", trouble=False)
    assert library.compared > 4
