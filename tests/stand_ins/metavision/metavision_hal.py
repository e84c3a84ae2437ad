"""Stands in for OpenEB's bindings, with their awkward habits. It streams a file, at a camera's pace.

STAND_IN holds JSON: `file`, `rate` in bytes a second, `version`, `unplug_after` and `disk_full_after` in bytes,
`speed`, `absent`, `cable`: a file whose removal unplugs it, and `report`: a file that gets the final state.
"""

import atexit
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

CONFIG = json.loads(os.environ["STAND_IN"])
DATA = Path(CONFIG["file"]).read_bytes().split(b"% end\n", 1)[1]
RANGES = {
    "bias_diff_on": (-85, 140),
    "bias_diff_off": (-35, 190),
    "bias_diff": (-25, 23),
    "bias_fo": (-35, 55),
    "bias_hpf": (0, 120),
    "bias_refr": (-20, 235),
}
STATE = {"pid": os.getpid(), "masks": [[1, 1, True]] * 64, "registers": {}, "queued_at_stop": 0, "fetched": 0}
atexit.register(lambda: Path(CONFIG["report"]).write_text(json.dumps(STATE)))
print("[HAL][INFO] The bindings talk on standard output too.", flush=True)

I_ROI = SimpleNamespace(Mode=SimpleNamespace(ROI="roi"), Window=lambda *window: list(window))
I_TriggerIn = SimpleNamespace(Channel=SimpleNamespace(MAIN=object()))
I_EventTrailFilterModule = SimpleNamespace(Type=SimpleNamespace(TRAIL="trail"))


def check_cable():
    pulled = "cable" in CONFIG and not Path(CONFIG["cable"]).exists()
    if pulled or STATE["fetched"] >= CONFIG.get("unplug_after", float("inf")):
        raise RuntimeError("\n------\nMetavision HAL exception\n\nError 0: LIBUSB_TRANSFER_NO_DEVICE\n------\n")


class OpaqueBuffer:
    def __init__(self, count):
        self.size = lambda: count


class Stream:
    def __init__(self):
        self.started = self.log = None
        self.logged = 0

    def arrived(self):
        return min(int((time.monotonic() - self.started) * CONFIG["rate"]) // 2 * 2, len(DATA))

    def start(self):
        self.started = time.monotonic()

    def poll_buffer(self):
        check_cable()
        return (
            -1
            if self.started is None
            else int(self.arrived() - STATE["fetched"] >= min(512, len(DATA) - STATE["fetched"]) > 0)
        )

    def get_latest_raw_data(self):
        check_cable()
        data = DATA[STATE["fetched"] : min(self.arrived(), STATE["fetched"] + 131_072)]
        STATE["fetched"] += len(data)
        if self.log and STATE["fetched"] < CONFIG.get("disk_full_after", float("inf")):
            self.log.write(data)
        return [0] * len(data) if CONFIG.get("version") == 4 else OpaqueBuffer(len(data))

    def log_raw_data(self, path):
        if not isinstance(path, str):
            raise TypeError
        self.stop_log_raw_data()
        self.log = Path(path).open("wb", buffering=8192)  # noqa: SIM115
        self.log.write(b"% evt 3.0\n% format EVT3;height=720;width=1280\n% end\n")
        return True

    def stop_log_raw_data(self):
        if self.log:
            self.log.close()
        self.log = None

    def stop(self):
        self.stop_log_raw_data()
        check_cable()
        STATE["queued_at_stop"], self.started = self.arrived() - STATE["fetched"], None


class Switch:
    """Left on by whoever had the camera before, whatever its flag says."""

    def __init__(self, name):
        self.name, self.flag = name, False
        STATE["registers"][name] = True

    def enable(self, on):
        self.flag = STATE["registers"][self.name] = on
        return True

    def is_enabled(self):
        return self.flag

    def __getattr__(self, setter):
        if not setter.startswith("set_"):
            raise AttributeError(setter)
        return lambda value: STATE["registers"].update({f"{self.name}.{setter[4:]}": value}) or True


class Biases:
    def __init__(self):
        self.values = dict.fromkeys(RANGES, 0)
        self.get = self.values.__getitem__

    def get_all_biases(self):
        return dict(self.values)

    def get_bias_info(self, name):
        return SimpleNamespace(get_bias_range=lambda: RANGES[name])

    def set(self, name, value):
        if not isinstance(value, int):
            raise TypeError
        if not RANGES[name][0] <= value <= RANGES[name][1]:
            raise RuntimeError("out of range")
        self.values[name] = min(value, 130)  # Trim plus offset is clamped without notice.
        return True


class Trigger:
    on = False

    def enable(self, channel):
        self.on = channel is I_TriggerIn.Channel.MAIN
        return self.on

    def is_enabled(self, _):
        return self.on


def mask_slot(slot):
    return SimpleNamespace(set_mask=lambda x, y, on, /: STATE["masks"].__setitem__(slot, [x, y, on]))


def make_device():
    facilities = {
        "geometry": SimpleNamespace(get_width=lambda: 1280, get_height=lambda: 720),
        "hw_identification": SimpleNamespace(
            get_serial=lambda: "00050000",
            get_sensor_info=lambda: SimpleNamespace(name="IMX636"),
            get_current_data_encoding_format=lambda: "EVT3",
            get_system_info=lambda: {"EVK4 Speed": CONFIG.get("speed", "5000")},
        ),
        "events_stream": Stream(),
        "ll_biases": Biases(),
        "erc_module": Switch("erc"),
        "antiflicker_module": Switch("afk"),
        "event_trail_filter_module": Switch("trail"),
        "roi": Switch("roi"),
        "trigger_in": Trigger(),
        "digital_event_mask": SimpleNamespace(get_pixel_masks=lambda: [mask_slot(slot) for slot in range(64)]),
        "monitoring": SimpleNamespace(get_temperature=lambda: 41),
    }
    return SimpleNamespace(**{f"get_i_{name}": lambda found=found: found for name, found in facilities.items()})


class DeviceDiscovery:
    @staticmethod
    def list():
        return [] if CONFIG.get("absent") else ["Prophesee:hal_plugin_prophesee:00050000"]

    @staticmethod
    def open(serial):
        return make_device() if DeviceDiscovery.list() and serial in ("", "00050000") else None
