"""What the customer can see on their phone."""

from typing import TYPE_CHECKING

from .domain import telecom
from .phone import Phone, on
from .settings import AppName

if TYPE_CHECKING:
    from sqlite_utils import Database

screen = telecom.tool(by="user")

_SIM = {
    "active": "active",
    "missing": "missing",
    "locked_pin": "locked with a PIN",
    "locked_puk": "locked with a PUK",
}


@screen
def check_status_bar(db: "Database") -> str:
    """Look at the icons at the top of the screen: signal, network, data, VPN and battery."""
    return Phone.of(db).status_bar


@screen
def check_network_status(db: "Database") -> str:
    """Open the network overview: airplane mode, SIM, service, signal, mobile data, \
roaming and Wi-Fi."""
    phone = Phone.of(db)
    return (
        f"Airplane mode is {on(phone.airplane_mode)}. {check_sim_status(db)}\n"
        f"Service: {phone.service.replace('_', ' ')}. Signal: {phone.signal}. "
        f"Network: {phone.network}.\n"
        f"Mobile data is {on(phone.data_enabled)}. Data roaming is {on(phone.roaming_enabled)}.\n"
        f"{check_wifi_status(db)}"
    )


@screen
def check_sim_status(db: "Database") -> str:
    """See whether the SIM card is active, missing or locked."""
    phone = Phone.of(db)
    return f"The SIM card is {_SIM['missing' if phone.sim_missing else phone.sim_status]}."


@screen
def run_speed_test(db: "Database") -> str:
    """Measure the speed of mobile data."""
    mbps, label = Phone.of(db).speed(db)
    if mbps is None:
        return f"The speed test failed: {label}."
    return f"The speed is {mbps:.2f} Mbps ({label})."


@screen
def can_send_mms(db: "Database") -> str:
    """Try whether a picture message (MMS) can be sent."""
    return f"The phone {'can' if Phone.of(db).mms_works(db) else 'cannot'} send MMS."


@screen
def check_apn_settings(db: "Database") -> str:
    """See the access point (APN) name, and the MMSC address that picture messages go through."""
    phone = Phone.of(db)
    return f"APN name: {phone.apn_name}. MMSC URL: {phone.mmsc_url or 'not set'}."


@screen
def check_network_mode_preference(db: "Database") -> str:
    """See which kinds of network the phone is set to use."""
    return f"The network mode is {Phone.of(db).network_mode}."


@screen
def check_data_restriction_status(db: "Database") -> str:
    """See whether data saver is on."""
    return f"Data saver is {on(Phone.of(db).data_saver)}."


@screen
def check_wifi_status(db: "Database") -> str:
    """See whether Wi-Fi is on and connected."""
    phone = Phone.of(db)
    if not phone.wifi_enabled:
        return "Wi-Fi is off."
    return f"Wi-Fi is on, and {'connected' if phone.wifi_connected else 'not connected'}."


@screen
def check_wifi_calling_status(db: "Database") -> str:
    """See whether Wi-Fi calling is on."""
    return f"Wi-Fi calling is {on(Phone.of(db).wifi_calling)}."


@screen
def check_vpn_status(db: "Database") -> str:
    """See whether a VPN is connected, and how well it performs."""
    vpn = Phone.of(db).vpn
    if not vpn:
        return "The VPN is off."
    return f"The VPN is connected to vpn.example.com over OpenVPN, with {vpn} performance."


@screen
def check_installed_apps(db: "Database") -> str:
    """List the apps on the phone."""
    return f"Installed apps: {', '.join(Phone.of(db).permissions)}."


@screen
def check_app_status(db: "Database", app_name: AppName) -> str:
    """Open an app's page in the settings."""
    return check_app_permissions(db, app_name)


@screen
def check_app_permissions(db: "Database", app_name: AppName) -> str:
    """See which permissions an app has."""
    granted = Phone.of(db).permissions.get(app_name)
    if granted is None:
        return f"There is no app {app_name}. {check_installed_apps(db)}"
    return f"Permissions of {app_name}: {', '.join(granted) or 'none'}."


@screen
def check_payment_request(db: "Database") -> str:
    """See whether the carrier has asked for a bill to be paid."""
    bill = Phone.of(db).bill_to_pay(db)
    if not bill:
        return "There is no payment request."
    return f"You are asked to pay ${bill[1]:.2f} for bill {bill[0]}."
