"""Read tau2's `user_db.toml`.

A key that the simulated phone has no place for is refused by name.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from agentgym_eval import Document

from .phone import PERMISSIONS, Phone

Signal = Literal["none", "poor", "fair", "good", "excellent"]

_RENAMED = {
    "sim_card_status": "sim_status",
    "sim_card_missing": "sim_missing",
    "network_signal_strength": "signal",
    "network_technology_connected": "network",
    "network_connection_status": "service",
    "network_mode_preference": "network_mode",
    "battery_level": "battery",
    "wifi_calling_enabled": "wifi_calling",
    "wifi_calling_mms_over_wifi": "mms_over_wifi",
    "data_saver_mode": "data_saver",
    "name": "owner",
    "is_abroad": "abroad",
}


class ApnSettings(TypedDict, total=False):
    apn_name: Literal["internet", "broken"]
    mms_apn: str | None
    mmsc_url: str | None
    mms_proxy: str | None
    mms_port: Annotated[int, Field(ge=0, le=65535)] | None
    reset_at_reboot: bool


class App(TypedDict):
    app_name: str
    permissions: dict[Literal["sms", "storage", "phone", "network"], bool]


class Device(TypedDict, total=False):
    sim_card_status: Literal["active", "locked_pin", "locked_puk"]
    sim_card_missing: bool
    airplane_mode: bool
    network_signal_strength: Signal
    network_technology_connected: Literal["none", "2G", "3G", "4G", "5G"]
    network_connection_status: Literal["connected", "no_service"]
    network_mode_preference: Literal["4g_5g_preferred", "4g_only", "3g_only", "2g_only"]
    battery_level: int
    data_enabled: bool
    roaming_enabled: bool
    wifi_enabled: bool
    wifi_connected: bool
    wifi_signal_strength: Signal
    wifi_calling_enabled: bool
    wifi_calling_mms_over_wifi: bool
    data_saver_mode: bool
    vpn_enabled_setting: bool
    vpn_connected: bool
    active_apn_settings: ApnSettings
    app_statuses: dict[str, App]


class Surroundings(TypedDict, total=False):
    name: str
    phone_number: str
    is_abroad: bool
    signal_strength: dict[Literal["2G", "3G", "4G", "5G"], Signal]


@with_config(ConfigDict(extra="forbid"))
class PhoneFile(TypedDict, total=False):
    device: Device
    surroundings: Surroundings


def read_phone(path: Path) -> Phone:
    file = Document(path).validate(TypeAdapter(PhoneFile))
    given: dict[str, Any] = {**file.get("device", {}), **file.get("surroundings", {})}
    given |= given.pop("active_apn_settings", {})
    given["vpn"] = "excellent" if given.get("vpn_connected") else None
    if "signal_strength" in given:
        given["coverage"] = orjson.dumps(given["signal_strength"]).decode()
    if "app_statuses" in given:
        apps = given["app_statuses"].items()
        granted = {
            name: [p for p in PERMISSIONS if app["permissions"].get(p)] for name, app in apps
        }
        given["apps"] = orjson.dumps(granted).decode()
    fields = {_RENAMED.get(key, key): value for key, value in given.items()}
    return Phone(**{name: fields[name] for name in vars(Phone()).keys() & fields})
