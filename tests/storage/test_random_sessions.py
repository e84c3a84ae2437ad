"""Random sequences of what users do. No source or user's file changes, and what is called done equals a fresh run."""

import hashlib
import random
from contextlib import suppress

import pytest

from capture_app.export.batch import run_batch
from capture_app.export.jobs import Job
from capture_app.schema.labels import Labels
from capture_app.storage.library import relabel
from drivers.errors import UserError
from tests.storage.outputs import contents, manifest, put_take

JOBS = [Job(product, fps=fps) for product, fps in (("amed", 3), ("amed", 5), ("h5", 3), ("frames", 3), ("mp4", 3))]
USERS_NAMES = ["notes.txt", "best.png", "000000.png", "000009.png", "frame_0.png", "timestamps.txt", "a.h5", "frames"]


def ignore(_):
    pass


@pytest.fixture(scope="module")
def fresh(originals, tmp_path_factory):
    made = {}

    def run(original, job):
        if (original, job) not in made:
            folder = tmp_path_factory.mktemp("fresh")
            job.run(originals[original], folder / f"NAME{job.suffix}", False, ignore, ignore, threads=1)
            made[original, job] = contents(folder, hidden=False)
        return made[original, job]

    return run


class Session:
    def __init__(self, seed, folder, originals, fresh):
        self.random, self.originals, self.fresh = random.Random(seed), originals, fresh
        self.takes, self.out = folder / "takes", folder / "out"
        self.placed, self.users, self.job, self.done = {}, {}, self.random.choice(JOBS), 0
        self.out.mkdir()
        for name in "abc":
            self.replace_take(name)

    def replace_take(self, name=None):
        name = name or self.random.choice("abc")
        self.placed[name] = self.random.choice(sorted(self.originals))
        put_take(self.originals[self.placed[name]], self.takes / name)

    def relabel(self):
        relabel(self.takes / self.random.choice("abc"), choice=self.random.choice(["keep", "reject"]))

    def add_file(self):
        folders = [self.out, *sorted(path for path in self.out.rglob("*") if path.is_dir())]
        folders = [folder for folder in folders if ".unfinished" not in str(folder)]
        if not (path := self.random.choice(folders) / self.random.choice(USERS_NAMES)).is_dir():
            self._write(path)

    def edit_file(self):
        if names := sorted(contents(self.out, hidden=False)):
            self._write(self.out / self.random.choice(names))

    def delete_file(self):
        """Half the time one of the user's own, which may have been in the way."""
        if paths := sorted(
            self.users if self.random.random() < 0.5 else map(self.out.joinpath, contents(self.out, hidden=False))
        ):
            self.users.pop(path := self.random.choice(paths), None)
            path.unlink()

    def make_one(self):
        """Into a take's place in the batch, or beside it. The source may be an earlier export."""
        job, name = self.random.choice(JOBS), self.random.choice("abc")
        target = self.out / (self.random.choice([name, "single"]) + job.suffix)
        source = self.takes / name
        if (sequences := sorted(self.out.glob("*/sequence_0"))) and self.random.random() < 0.3:
            job, source = JOBS[3], self.random.choice(sequences)
            target = self.random.choice([source, source.parent])
        before = contents(source)
        with suppress(UserError, KeyboardInterrupt):
            job.run(source, target, self.random.random() < 0.7, self._progress(), ignore, threads=1)
        assert contents(source) == before

    def batch(self):
        overwrite = self.random.random() < 0.3 or not (self.out / ".manifest.json.ae2vid.json").exists()
        job = self.random.choice(JOBS) if overwrite and self.random.random() < 0.5 else self.job
        before = contents(self.out, hidden=False)
        try:
            run_batch(job, self.takes, self.out, self._progress(), ignore, overwrite=overwrite, workers=2)
        except KeyboardInterrupt:
            assert contents(self.out, hidden=False) == before
        except UserError as error:
            assert self.out / "manifest.json" in self.users, error
        else:
            self.job = job
            self._check_manifest()

    def _check_manifest(self):
        found = contents(self.out, hidden=False)
        for result in manifest(self.out)["takes"]:
            name = result["name"]
            fresh = self.fresh(self.placed[name], self.job)
            files = {
                path.replace(f"NAME{self.job.suffix}", result["result"] or name + self.job.suffix): content
                for path, content in fresh.items()
            }
            assert (result["status"] == "rejected") == (Labels.of(self.takes / name).choice == "reject")
            if result["status"] == "done":
                self.done += 1
                assert files.items() <= found.items()
                assert result["sha256"] == {
                    path: hashlib.sha256(content).hexdigest() for path, content in files.items()
                }
                assert (
                    result["events_sha256"]
                    == hashlib.sha256((self.takes / name / "events.raw").read_bytes()).hexdigest()
                )
            elif result["status"] == "failed":  # Over a file of the user's, or to keep a better result.
                causes = [path.name for path in self.users] + ["events have changed"] * (self.placed[name] == "flawed")
                assert any(cause in result["error"] for cause in causes), result["error"]
            else:  # What stays of another take may have its name.
                leftovers = manifest(self.out)["leftovers"]
                assert name + self.job.suffix in leftovers or all(
                    self.out / path in self.users for path in files.keys() & found.keys()
                )

    def _progress(self):
        stop = self.random.random() if self.random.random() < 0.25 else 2

        def progress(share):
            if share > stop:
                raise KeyboardInterrupt

        return progress

    def _write(self, path):
        path.write_bytes(self.users.setdefault(path, self.random.randbytes(20)))


@pytest.mark.parametrize("seed", range(6))
def test_nothing_of_the_users_changes_and_done_means_fresh(seed, originals, fresh, tmp_path):
    session = Session(seed, tmp_path, originals, fresh)
    by_user = [session.replace_take, session.relabel, session.add_file, session.edit_file, session.delete_file]
    by_app = [session.batch, session.batch, session.batch, session.make_one, session.make_one]
    for step in [*session.random.choices(by_user + by_app, k=40), session.batch]:
        sources = contents(session.takes)
        step()
        assert step in by_user or contents(session.takes) == sources
        assert {path: path.read_bytes() for path in session.users} == session.users
        assert not list(tmp_path.rglob(".unfinished-[!u]*"))
    assert session.done
