"""The simulated phone: what it stores, and what follows from that and from the carrier's records.

The line's status, roaming and allowance, and any payment request, are read from the carrier's
tables when they are needed, so the two sides cannot fall out of step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

if TYPE_CHECKING:
    from sqlite_utils import Database

MODES = {"4g_5g_preferred": "5G", "4g_only": "4G", "3g_only": "3G", "2g_only": "2G"}
PERMISSIONS = ("sms", "storage", "phone", "network")
DEFAULT_APN: dict[str, Any] = {
    "apn_name": "internet",
    "mms_apn": "mms",
    "mmsc_url": "http://mms.carrier.com/mms/wapenc",
    "mms_proxy": None,
    "mms_port": None,
    "reset_at_reboot": False,
}

_MBPS = {"2G": 0.25, "3G": 3, "4G": 55, "5G": 275}
_SHARE = {"poor": 0.2, "fair": 0.5, "good": 0.8, "excellent": 1}
_LABELS = {1: "very poor", 5: "poor", 25: "fair", 100: "good"}


class Line(NamedTuple):
    """What the network knows about the phone's line.

    The defaults hold until the phone has a number.
    """

    active: bool = True
    roaming_allowed: bool = False
    allowance_spent: bool = False


@dataclass
class Phone:
    """The row of the table `phone`. The defaults are those of a phone that works."""

    id: int = 1
    owner: str | None = None
    phone_number: str | None = None
    abroad: bool = False
    coverage: str = '{"2G":"poor","3G":"fair","4G":"good","5G":"excellent"}'
    # What the last search found. A resumed line stays dead, and a suspended one connected, until
    # the next.
    service: str = "connected"
    network: str = "5G"
    signal: str = "good"

    sim_status: str = "active"
    sim_missing: bool = False
    airplane_mode: bool = False
    network_mode: str = "4g_5g_preferred"
    data_enabled: bool = True
    roaming_enabled: bool = False
    data_saver: bool = False
    wifi_enabled: bool = False
    wifi_connected: bool = False
    wifi_calling: bool = False
    mms_over_wifi: bool = False
    vpn: str | None = None  # how well its connection performs, if it has one
    apn_name: str = DEFAULT_APN["apn_name"]
    mms_apn: str | None = DEFAULT_APN["mms_apn"]
    mmsc_url: str | None = DEFAULT_APN["mmsc_url"]
    mms_proxy: str | None = None
    mms_port: int | None = None
    reset_at_reboot: bool = False
    apps: str = '{"messaging":["sms","storage","phone"],"browser":["storage","network"]}'
    battery: int = 80

    @classmethod
    def of(cls, db: "Database") -> "Phone":
        return cls(*db.conn.execute("SELECT * FROM phone").fetchone())

    @property
    def permissions(self) -> dict[str, list[str]]:
        """For each app, what it has been granted."""
        granted: dict[str, list[str]] = orjson.loads(self.apps)
        return granted

    def permit(self, app: str, permission: str, granted: bool) -> bool:
        """Grant or withdraw a permission. Return False if there is no such app or permission."""
        apps = self.permissions
        permission = permission.lower()
        if app not in apps or permission not in PERMISSIONS:
            return False
        held = set(apps[app])
        if granted:
            held.add(permission)
        else:
            held.discard(permission)
        apps[app] = [name for name in PERMISSIONS if name in held]
        self.apps = orjson.dumps(apps).decode()
        return True

    def line(self, db: "Database") -> Line:
        query = """SELECT status = 'Active', roaming_enabled,
            data_used_gb >= data_limit_gb + data_refueling_gb
            FROM lines JOIN plans USING (plan_id) WHERE phone_number = ?"""
        return Line(*db.conn.execute(query, [self.phone_number]).fetchone() or ())

    def search(self, db: "Database") -> None:
        unusable = (
            self.sim_missing
            or self.sim_status != "active"
            or self.airplane_mode
            or self.apn_name == "broken"
        )
        if unusable or not self.line(db).active:
            self.service, self.network, self.signal = "no_service", "none", "none"
            return
        coverage = orjson.loads(self.coverage)
        network = MODES[self.network_mode]
        if network == "5G" and coverage.get("5G", "none") == "none":
            network = "4G"
        self.service = "connected"
        self.network = network
        self.signal = coverage.get(network, "none")

    def data_works(self, db: "Database") -> bool:
        if (
            self.airplane_mode
            or self.signal == "none"
            or self.service == "no_service"
            or not self.data_enabled
        ):
            return False
        line = self.line(db)
        if line.allowance_spent:
            return False
        return not self.abroad or bool(self.roaming_enabled and line.roaming_allowed)

    def speed(self, db: "Database") -> tuple[float | None, str]:
        """Return the speed in megabits a second, and a word for it."""
        if not self.data_works(db) or self.network not in _MBPS:
            return None, "no connection"
        slowed = 1.0
        if self.vpn == "poor":
            slowed *= 0.1
        if self.data_saver:
            slowed *= 0.2
        mbps = round(float(_MBPS[self.network] * _SHARE[self.signal] * slowed), 2)
        return mbps, next((label for limit, label in _LABELS.items() if mbps < limit), "excellent")

    def mms_works(self, db: "Database") -> bool:
        if (
            self.network == "2G"
            or (self.wifi_calling and self.mms_over_wifi)
            or self.mmsc_url is None
        ):
            return False
        granted = set(self.permissions.get("messaging", ()))
        return {"sms", "storage"} <= granted and self.data_works(db)

    def bill_to_pay(self, db: "Database") -> tuple[str, float] | None:
        """The id and amount of the bill that the carrier has asked this phone's customer to pay."""
        query = """SELECT bill_id, total_due
            FROM lines JOIN customer_lines USING (line_id) JOIN bills USING (customer_id)
            WHERE phone_number = ? AND bills.status = 'Awaiting Payment' ORDER BY bills.position"""
        bill: tuple[str, float] | None = db.conn.execute(query, [self.phone_number]).fetchone()
        return bill

    @property
    def status_bar(self) -> str:
        if self.airplane_mode:
            icons = ["airplane mode"]
        else:
            icons = ["no signal" if self.signal == "none" else f"{self.signal} signal"]
            has_network = self.network != "none"
            if has_network:
                icons.append(self.network)
            icons.append("data on" if self.data_enabled and has_network else "data off")
            if self.data_saver:
                icons.append("data saver")
        if self.wifi_enabled and self.wifi_connected:
            icons.append("Wi-Fi")
        if self.vpn:
            icons.append("VPN")
        return f"Status bar: {' | '.join(icons)} | battery {self.battery}%"


@contextmanager
def changing(db: "Database", search: bool = False) -> Iterator[Phone]:
    """Yield the phone, and save it afterwards. With `search`, it then looks for a network."""
    phone = Phone.of(db)
    before = vars(phone).copy()
    yield phone
    if search:
        phone.search(db)
    changed = dict(sorted(vars(phone).items() - before.items()))
    if changed:
        db.conn.execute(
            f"UPDATE phone SET {', '.join(f'{name} = ?' for name in changed)}",
            list(changed.values()),
        )


def on(switch: bool) -> str:
    return "on" if switch else "off"
