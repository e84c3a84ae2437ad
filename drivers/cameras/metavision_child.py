"""Owns a camera through Metavision's bindings, as a script under the Python that they were built for.

The bindings hold the GIL, hide the raw bytes and ignore write errors. So this process has them log the stream to short
spool files, reads those back and checks the count. It needs only the standard library, from Python 3.8 on.

Requests come as JSON lines on standard input; its end stops the stream. Frames go out on standard output.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import queue
import shutil
import signal
import struct
import sys
import threading
import time
from pathlib import Path
from typing import Any, BinaryIO, Callable

FRAME = struct.Struct("<cI")  # The kind, and the payload's length.
DATA, MESSAGE = b"D", b"M"

_SPOOL_BYTES = 16 << 20
_WRITE_BUFFER_BYTES = 1 << 16  # Far more than the bindings hold back before they write.
_HEADER_END = b"% end\n"
_TEMPERATURE_EVERY = 5.0
_MAX_DRAIN = 20.0


class Failure(Exception):
    pass


class Spool:
    """`folder` must be the working directory."""

    def __init__(self, stream: Any, folder: Path, send: Callable[[bytes], None]) -> None:
        self._stream, self._folder, self._send = stream, folder, send
        self._number = 0
        self._file: BinaryIO | None = None
        self._header: bytes | None = None
        self._fetched = self._read = 0
        self._switch()

    def fetch(self) -> None:
        """Fetching a buffer is what writes it to the log."""
        buffer = self._stream.get_latest_raw_data()
        self._fetched += buffer.size() if hasattr(buffer, "size") else len(buffer)
        self._forward(_WRITE_BUFFER_BYTES)
        if self._fetched >= _SPOOL_BYTES:
            self._switch()

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._stream.stop_log_raw_data()
        self._retire()

    def _switch(self) -> None:
        self._number += 1
        path = self._folder / f"{self._number}.raw"
        created = self._stream.log_raw_data(path.name)  # The folder's name may be beyond Windows' code page.
        self._retire()
        if not created:
            raise Failure(f"Cannot create a spool file in {self._folder.parent}. Free some space there.")
        self._file, self._header, self._fetched, self._read = path.open("rb", buffering=0), b"", 0, 0

    def _retire(self) -> None:
        if self._file:
            try:
                self._forward(0)
            finally:
                self._file.close()
                with contextlib.suppress(PermissionError):  # A virus scanner has it open. It goes with the folder.
                    Path(self._file.name).unlink()
                self._file = None

    def _forward(self, may_lag: int) -> None:
        assert self._file is not None
        data = self._file.read()
        if self._header is not None:
            self._header, found, data = (self._header + data).partition(_HEADER_END)
            if found:
                self._header = None
        if data:
            self._read += len(data)
            self._send(data)
        if self._fetched - self._read > may_lag:
            raise Failure(f"The camera's data cannot be spooled: {self._folder.parent} is full. Free some space there.")


class Device:
    def __init__(self, hal: Any, device: Any) -> None:
        self._hal, self._device = hal, device
        self._settings: dict[str, Any] = {"masked": [], "trail_ms": 0, "roi": None, "trigger": False}
        self._filters = {
            "rate_control": device.get_i_erc_module(),
            "trail": device.get_i_event_trail_filter_module(),
            "anti_flicker": device.get_i_antiflicker_module(),
        }
        for facility in filter(None, self._filters.values()):
            facility.enable(False)  # Opening relies on the sensor's reset for some of them.

    def describe(self) -> dict[str, Any]:
        identity, geometry = self._device.get_i_hw_identification(), self._device.get_i_geometry()
        if identity.get_current_data_encoding_format() != "EVT3":
            raise Failure(f"The camera sends {identity.get_current_data_encoding_format()}, not EVT3. Use an EVK4.")
        biases = self._device.get_i_ll_biases()
        values = biases.get_all_biases()
        speeds = [value for key, value in identity.get_system_info().items() if key.endswith(" Speed")]
        return {
            "model": identity.get_sensor_info().name,
            "serial": identity.get_serial(),
            "width": geometry.get_width(),
            "height": geometry.get_height(),
            "settings": {**self._settings, "biases": values},
            "bias_ranges": {name: biases.get_bias_info(name).get_bias_range() for name in values},
            "filters": {name: facility.is_enabled() for name, facility in self._filters.items() if facility},
            "usb3": all(float(speed) >= 5000 for speed in speeds),
        }

    def prepare(self, settings: dict[str, Any]) -> None:
        """Sets what cannot change in mid-stream."""
        hal, device = self._hal, self._device
        if settings["roi"]:
            roi, window = device.get_i_roi(), [settings["roi"][key] for key in ("x", "y", "width", "height")]
            if not (
                roi.set_mode(hal.I_ROI.Mode.ROI) and roi.set_window(hal.I_ROI.Window(*window)) and roi.enable(True)
            ):
                raise Failure("The camera refused the region of interest.")
        if settings["trigger"]:
            trigger, channel = device.get_i_trigger_in(), hal.I_TriggerIn.Channel.MAIN
            if not (trigger and trigger.enable(channel) and trigger.is_enabled(channel)):
                raise Failure("The camera's trigger input could not be switched on.")
        self._settings.update(roi=settings["roi"], trigger=settings["trigger"], masked=None)

    def configure(self, settings: dict[str, Any]) -> None:
        biases = self._device.get_i_ll_biases()
        for name, value in settings["biases"].items():
            if biases.get(name) != value:
                biases.set(name, value)
        masked = settings["masked"]
        if masked != self._settings["masked"]:
            for slot, mask in enumerate(self._device.get_i_digital_event_mask().get_pixel_masks()):
                mask.set_mask(*(masked[slot] if slot < len(masked) else (0, 0)), slot < len(masked))
        if settings["trail_ms"] != self._settings["trail_ms"]:
            trail = self._filters["trail"]
            trail.enable(False)
            if settings["trail_ms"]:
                trail.set_type(self._hal.I_EventTrailFilterModule.Type.TRAIL)
                trail.set_threshold(1000 * settings["trail_ms"])
                trail.enable(True)
        self._settings.update(masked=masked, trail_ms=settings["trail_ms"])

    def temperature(self) -> int | None:
        monitoring = self._device.get_i_monitoring()
        celsius = monitoring.get_temperature() if monitoring else -1
        return None if celsius == -1 else celsius


class Server:
    def __init__(self, out: BinaryIO, folder: Path) -> None:
        self._out, self._folder = out, folder
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def tell(self, **message: Any) -> None:
        self._send(json.dumps(message).encode(), MESSAGE)

    def run(self, serial: str) -> None:
        import metavision_hal as hal

        opened = hal.DeviceDiscovery.open(serial)
        if opened is None:
            self.tell(absent=list(hal.DeviceDiscovery.list()))
            return
        device, stream = Device(hal, opened), opened.get_i_events_stream()
        self.tell(info=device.describe())
        # Only now that the bindings and their plugins have loaded: on Windows, loading a DLL can deadlock while another
        # thread waits on standard input.
        threading.Thread(target=self._listen, daemon=True).start()
        os.chdir(self._folder)
        settings = self._requests.get()
        if settings is None:
            return
        device.prepare(settings)
        device.configure(settings)
        self.tell(info=device.describe())
        with contextlib.closing(Spool(stream, self._folder, self._send)) as spool:
            stream.start()
            try:
                self._stream(device, stream, spool)
            finally:
                with contextlib.suppress(RuntimeError):
                    stream.stop()

    def _stream(self, device: Device, stream: Any, spool: Spool) -> None:
        temperature_due = 0.0
        while True:
            state = stream.poll_buffer()
            if state < 0:
                raise Failure("The camera has stopped streaming. Check its USB cable.")
            if state > 0:
                spool.fetch()
            elif time.monotonic() > temperature_due:  # It takes several round trips, so only in a lull.
                temperature_due = time.monotonic() + _TEMPERATURE_EVERY
                self.tell(temperature=device.temperature())
            else:
                time.sleep(0.001)
            if not self._requests.empty():
                settings = self._requests.get()
                if settings is None:
                    break
                device.configure(settings)
                self.tell(info=device.describe())
        deadline = time.monotonic() + _MAX_DRAIN  # Stopping throws away whatever has not been fetched.
        while stream.poll_buffer() > 0 and time.monotonic() < deadline:
            spool.fetch()

    def _listen(self) -> None:
        try:
            with open(0, "rb", buffering=0, closefd=False) as requests:  # A buffered reader would block the exit.
                for line in requests:
                    self._requests.put(json.loads(line))
        finally:  # The stream ends, which the parent reports, rather than go on deaf to requests.
            self._requests.put(None)

    def _send(self, payload: bytes, kind: bytes = DATA) -> None:
        self._out.write(FRAME.pack(kind, len(payload)))
        self._out.write(payload)
        self._out.flush()


def main(folder: str, serial: str) -> None:
    for name in ("SIGINT", "SIGHUP", "SIGTERM"):  # The parent decides when the take is over.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if sys.platform == "win32":  # Before Python 3.11, a sleep lasts at least one tick of 15.6 ms.
        ctypes.WinDLL("winmm").timeBeginPeriod(1)
    frames = os.dup(1)
    os.dup2(2, 1)  # The bindings print too.
    try:
        with contextlib.suppress(BrokenPipeError), os.fdopen(frames, "wb") as out:
            server = Server(out, Path(folder))
            try:
                server.run(serial)
            except Failure as error:
                server.tell(error=str(error))
            except (ImportError, RuntimeError) as error:
                lines = [line.strip() for line in str(error).splitlines() if any(map(str.isalpha, line))]
                gone = "NO_DEVICE" in str(error)
                text = "The camera is disconnected. Check its USB cable." if gone else " ".join(lines)
                server.tell(error=text if gone else f"Metavision failed: {text}")
    finally:
        os.chdir(Path(folder).parent)  # Windows removes no folder that is in use.
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
