"""A batch's folder from one run to the next: whether a run may use it, and which earlier results must go."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capture_app.common.hashing import file_sha256
from capture_app.export.jobs import Job, owned_output
from capture_app.schema.batch import PLAN, BatchPlan, TakeResult
from capture_app.schema.take import EVENTS
from capture_app.storage.owned_output import holds_something, name_some
from capture_app.storage.staging import clear_abandoned
from drivers.errors import UserError, explain


def result_path(out: Path, take: str, product: str) -> Path:
    return out / (take + Job(product).suffix)


class BatchFolder:
    def __init__(self, out: Path, source: Path, takes: Sequence[Path], options: dict[str, Any]) -> None:
        if out.is_file():
            raise UserError(f"{out} is a file. Choose another --out.")
        self._out, self._source, self._options = out, source, options
        self._earlier = BatchPlan.load(out / PLAN) if (out / PLAN).is_file() else None
        earlier = (self._earlier and self._earlier.results) or []
        self._results = sorted({*earlier, *((take.name, options["product"]) for take in takes)})

    def check(self, overwrite: bool) -> None:
        out, earlier = self._out, self._earlier
        if earlier and earlier.results is None:
            if any(not entry.name.startswith(".") for entry in out.iterdir()):
                raise UserError(
                    f"{out} holds a batch from release 0.1.0, which kept no record of its own files. "
                    "Choose another --out, or move that folder away."
                )
        elif overwrite:
            return
        elif earlier and not (earlier.job == self._options and self._same_takes(earlier)):
            raise UserError(
                f"{out} holds a batch with other takes or options. Choose another --out, or add --overwrite."
            )
        elif not earlier and holds_something(out):
            raise UserError(f"{out} already exists and is not empty. Choose another --out, or add --overwrite.")

    def begin(self) -> None:
        for name, product in self._results:
            clear_abandoned(result_path(self._out, name, product))
        self._save_plan()

    def prune(self, results: Sequence[TakeResult]) -> dict[str, str]:
        """Removes the results of rejected takes, and those that a newer one stands for. Returns the other earlier
        results, each with why it stays: without its take, a result may be all that is left of a recording."""
        statuses = {result.name: result.status for result in results}
        exported = {result.events_sha256 for result in results if result.status == "done"}
        leftovers, staying = {}, []
        for name, product in self._results:
            path, status = result_path(self._out, name, product), statuses.get(name)
            if status == "done" and product == self._options["product"]:
                staying.append((name, product))
                continue
            try:
                if not (events := self._events_of(name, product)):
                    continue
                if status in ("done", "rejected") or (not status and events in exported):
                    changed = [file.relative_to(self._out) for file in owned_output(product, path).remove()]
                    reason = changed and f"{name_some(changed)} changed after the app wrote it"
                else:
                    reason = "its take failed this time" if status else "its take is no longer in the folder"
            except (OSError, UserError) as error:
                reason = explain(error).rstrip(".")
            if reason and path.exists():
                leftovers[path.name] = str(reason)
                staying.append((name, product))
        self._results = staying
        self._save_plan()
        return leftovers

    def _save_plan(self) -> None:
        BatchPlan(source=str(self._source), job=self._options, results=self._results).save(self._out / PLAN)

    def _events_of(self, name: str, product: str) -> str | None:
        record = owned_output(product, result_path(self._out, name, product)).record()
        return record.provenance.inputs.get("events") if record else None

    def _same_takes(self, earlier: BatchPlan) -> bool:
        """A folder of takes that was moved or copied is known by its events."""
        return earlier.source == str(self._source) or any(
            (events := self._source / name / EVENTS).is_file() and file_sha256(events) == digest
            for name, product in earlier.results or []
            if (digest := self._events_of(name, product))
        )
