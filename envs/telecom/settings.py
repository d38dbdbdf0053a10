"""What the customer can change on their phone.

Where the phone declines, the call succeeds and says so.
"""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from .domain import telecom
from .phone import DEFAULT_APN, MODES, PERMISSIONS, Phone, changing, on
from .phone_file import ApnSettings

if TYPE_CHECKING:
    from sqlite_utils import Database

AppName = Annotated[str, Field(description="As the list of installed apps spells it.")]

action = telecom.tool(by="user", writes=True)


@action
def toggle_airplane_mode(db: "Database") -> str:
    """Switch airplane mode on if it is off, or off if it is on."""
    with changing(db, search=True) as phone:
        phone.airplane_mode = not phone.airplane_mode
        phone.wifi_connected = False
        if phone.airplane_mode:
            phone.vpn = None
    return f"Airplane mode is now {on(phone.airplane_mode)}.\n{phone.status_bar}"


@action
def toggle_data(db: "Database") -> str:
    """Switch mobile data on if it is off, or off if it is on."""
    with changing(db, search=True) as phone:
        phone.data_enabled = not phone.data_enabled
    return f"Mobile data is now {on(phone.data_enabled)}.\n{phone.status_bar}"


@action
def toggle_roaming(db: "Database") -> str:
    """Switch the phone's data roaming on if it is off, or off if it is on."""
    with changing(db, search=True) as phone:
        phone.roaming_enabled = not phone.roaming_enabled
    return f"Data roaming is now {on(phone.roaming_enabled)}.\n{phone.status_bar}"


@action
def toggle_data_saver_mode(db: "Database") -> str:
    """Switch data saver on if it is off, or off if it is on."""
    with changing(db) as phone:
        phone.data_saver = not phone.data_saver
    return f"Data saver is now {on(phone.data_saver)}.\n{phone.status_bar}"


@action
def toggle_wifi_calling(db: "Database") -> str:
    """Switch Wi-Fi calling on if it is off, or off if it is on."""
    with changing(db) as phone:
        phone.wifi_calling = not phone.wifi_calling
    return f"Wi-Fi calling is now {on(phone.wifi_calling)}.\n{phone.status_bar}"


@action
def toggle_wifi(db: "Database") -> str:
    """Switch Wi-Fi on if it is off, or off if it is on."""
    with changing(db) as phone:
        if phone.airplane_mode:
            return f"Wi-Fi cannot be switched in airplane mode.\n{phone.status_bar}"
        phone.wifi_enabled = not phone.wifi_enabled
        phone.wifi_connected &= phone.wifi_enabled
    return f"Wi-Fi is now {on(phone.wifi_enabled)}.\n{phone.status_bar}"


@action
def set_network_mode_preference(db: "Database", mode: str) -> str:
    """Choose which kinds of network the phone uses.

    Args:
        mode: One of 4g_5g_preferred, 4g_only, 3g_only and 2g_only.
    """
    if mode not in MODES:
        return f"The phone has no mode {mode}. It offers {', '.join(MODES)}."
    with changing(db, search=True) as phone:
        phone.network_mode = mode
    return f"The network mode is now {mode}.\n{phone.status_bar}"


@action
def reseat_sim_card(db: "Database") -> str:
    """Take the SIM card out and put it back in."""
    with changing(db, search=True) as phone:
        phone.sim_missing = False
    return f"The SIM card is back in.\n{phone.status_bar}"


@action
def set_apn_settings(db: "Database", apn_settings: ApnSettings) -> str:
    """Enter access point (APN) settings by hand. Those that are left out take their defaults."""
    with changing(db, search=True) as phone:
        vars(phone).update(DEFAULT_APN, **apn_settings)
    return f"The APN settings are saved.\n{phone.status_bar}"


@action
def reset_apn_settings(db: "Database") -> str:
    """Have the access point (APN) settings go back to their defaults at the next reboot."""
    with changing(db, search=True) as phone:
        phone.reset_at_reboot = True
    return f"The APN settings will be reset at the next reboot.\n{phone.status_bar}"


@action
def reboot_device(db: "Database") -> str:
    """Restart the phone."""
    with changing(db, search=True) as phone:
        if phone.reset_at_reboot:
            vars(phone).update(DEFAULT_APN)
    return f"The phone has restarted.\n{phone.status_bar}"


@action
def connect_vpn(db: "Database") -> str:
    """Connect to the VPN."""
    with changing(db) as phone:
        news = "was already" if phone.vpn else "is now"
        phone.vpn = phone.vpn or "excellent"
    return f"The VPN {news} connected.\n{phone.status_bar}"


@action
def disconnect_vpn(db: "Database") -> str:
    """Disconnect from the VPN."""
    with changing(db) as phone:
        news = "is now" if phone.vpn else "was already"
        phone.vpn = None
    return f"The VPN {news} disconnected.\n{phone.status_bar}"


@action
def grant_app_permission(db: "Database", app_name: AppName, permission: str) -> str:
    """Give an app a permission.

    Args:
        permission: One of sms, storage, phone and network.
    """
    with changing(db) as phone:
        if not phone.permit(app_name, permission, granted=True):
            apps = ", ".join(phone.permissions)
            return (
                "Nothing was granted. "
                f"The apps are {apps}, and the permissions {', '.join(PERMISSIONS)}."
            )
    return f"{app_name} now has the {permission.lower()} permission.\n{phone.status_bar}"


@action
def make_payment(db: "Database") -> str:
    """Pay the bill that the carrier has sent a payment request for."""
    bill = Phone.of(db).bill_to_pay(db)
    if not bill:
        return "There is no payment request to pay."
    db.execute("UPDATE bills SET status = 'Paid' WHERE bill_id = ?", [bill[0]])
    return f"You paid ${bill[1]:.2f} for bill {bill[0]}."
