"""A manual iris ring, turned by a stepper on the X axis of a Grbl 1.1 controller.

Grbl cannot tell where the ring is. It must be fully open when the port opens, or homing must take it there, and
closing the driver returns it there.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from drivers.clock import Clock
from drivers.errors import DeviceError, UserError
from drivers.lenses.base import IrisTravel, Lens, LensInfo, move_timeout
from drivers.lenses.grbl_port import GrblFault, GrblPort, GrblSilent

STOCK_HOMING = "A stock build's $H homes Z first, and fails on a rig that has only X."
HOMING_REMEDY = "Build Grbl with HOMING_SINGLE_AXIS_COMMANDS, or send $22=0 and open the ring by hand each time."

_STEPS = 1000  # Positions count from 0, open, to this.
_HOMING_TIME = 60.0
_IDLE_DELAY, _HOMING, _TOP_RATE, _ACCELERATION = 1, 22, 110, 120  # The numbers of Grbl's settings.
_ALWAYS_HOLD = 255


def check_options(port: str | None, travel: float | None) -> tuple[str, float]:
    if not (port and travel):
        raise UserError("A Grbl iris needs --port, and --travel: the distance from open to closed in Grbl's units.")
    if not 0.1 <= abs(travel) <= 10_000:
        raise UserError(f"The iris's travel must be 0.1 to 10000 of Grbl's units, not {travel:g}.")
    return port, travel


def check_settings(grbl: GrblPort) -> None:
    """They are the user's, and live in EEPROM, so the driver never writes them."""
    if not (grbl.settings.get(_TOP_RATE) and grbl.settings.get(_ACCELERATION)):
        raise DeviceError("Grbl has no top rate or acceleration for X. Set $110 and $120.")
    if (delay := grbl.settings.get(_IDLE_DELAY, _ALWAYS_HOLD)) != _ALWAYS_HOLD:
        raise DeviceError(
            f"With $1={delay:g} Grbl lets go of the motor between moves, so the ring can slip unnoticed. "
            "Send $1=255 once, from a serial terminal."
        )


def start_command(grbl: GrblPort) -> str:
    """Returns the one that homes X or, without homing, unlocks."""
    if not grbl.settings.get(_HOMING):
        return "$X"
    return "$HX" if "H" in grbl.build_options() else "$H"


class GrblIris(Lens):
    def __init__(self, port: str, travel: float, clock: Clock) -> None:
        """`travel` is the distance from open to closed in Grbl's units, negative if it closes towards -X."""
        check_options(port, travel)
        self._clock, self._unit = clock, travel / _STEPS
        self._position = 0
        self._lost: DeviceError | None = None  # After this, a move could run the ring into its stop.
        self._deadline: float | None = None
        try:
            self._grbl = GrblPort(port, clock)
        except (OSError, ValueError) as error:
            raise DeviceError(f"Cannot open {port} ({error}). Run `ae2vid-capture doctor --port {port}`.") from None
        try:
            self._start()
        except BaseException:
            self._grbl.close()
            raise
        self._acceleration = self._grbl.settings[_ACCELERATION] / abs(self._unit)
        self._speed = fastest = max(int(self._grbl.settings[_TOP_RATE] / 60 / abs(self._unit)), 1)
        ramps = min(fastest / self._acceleration, 2 * (_STEPS / 4 / self._acceleration) ** 0.5)
        iris = IrisTravel(closed=_STEPS, first_light=_STEPS, open=0, overhead=ramps)
        self.info = LensInfo("grbl", self._grbl.version, port, iris, (0, _STEPS), max(fastest // 50, 1), fastest)

    def moving(self) -> bool:
        if self._deadline is None:
            return False
        deadline, self._deadline = self._deadline, None
        with self._watched():
            if "ok" in self._grbl.lines():
                return False
            if self._clock.now() > deadline:
                raise GrblFault("The iris stalled: Grbl did not finish its move.")
        self._deadline = deadline
        return True

    def close(self) -> None:
        if not self._grbl.is_open:
            return
        with closing(self._grbl), suppress(DeviceError):
            self.park(0, self._clock)

    def _move(self, position: int) -> None:
        if self._lost:
            raise self._lost
        if position == self._position:
            return
        with self._watched():
            self._grbl.command(f"G1 X{position * self._unit + 0:.4f} F{self._speed * abs(self._unit) * 60:.2f}")
        self._grbl.write(b"G4 P0.01\n")  # The move's own `ok` means queued. This one's means stopped.
        duration = abs(position - self._position) / self._speed + self._speed / self._acceleration
        self._position, self._deadline = position, self._clock.now() + move_timeout(duration)

    def _start(self) -> None:
        check_settings(self._grbl)
        command = start_command(self._grbl)
        try:
            self._grbl.command(command, _HOMING_TIME)
        except (GrblFault, GrblSilent) as error:
            if command == "$X":
                raise
            self._grbl.reset()  # Ends a search that is still going on.
            advice = f"{STOCK_HOMING} {HOMING_REMEDY}" if command == "$H" else "Check X's switch and $23."
            cause = error if isinstance(error, GrblFault) else f"No switch was found in {_HOMING_TIME:.0f} s."
            raise DeviceError(f"Homing failed. {cause} {advice}") from None
        self._grbl.command("G21 G90")
        self._grbl.command("G92 X0")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except GrblFault as error:
            self._lost = DeviceError(f"{error} Open the ring fully and reconnect.")
            raise self._lost from None
