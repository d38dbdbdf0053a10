"""Set-up actions, with which a task breaks the phone or the account.

Neither party can call them.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from agentgym_eval import ToolError

from ..common import one
from . import accounts, settings
from .domain import telecom
from .phone import Phone, changing

if TYPE_CHECKING:
    from sqlite_utils import Database

setup = telecom.tool(by="setup", writes=True)


@setup
def set_user_info(db: "Database", name: str, phone_number: str) -> None:
    """Put the SIM card of this line in the phone."""
    one(
        db,
        "SELECT 1 FROM lines WHERE phone_number = ?",
        [phone_number],
        f"no line has the number {phone_number}",
    )
    with changing(db) as phone:
        phone.owner, phone.phone_number = name, phone_number


@setup
def set_user_location(db: "Database", abroad: bool) -> None:
    """Take the phone abroad, or home."""
    with changing(db) as phone:
        phone.abroad = abroad


@setup
def simulate_network_search(db: "Database") -> None:
    """Have the phone look for a network."""
    with changing(db, search=True):
        pass


def _turning(
    switch: str, toggle: Callable[["Database"], str], wanted: bool
) -> Callable[["Database"], None]:
    def turn(db: "Database") -> None:
        """Work a switch until it stands as wanted, with all the effects of doing so."""
        toggle(db)
        if getattr(Phone.of(db), switch) != wanted:
            toggle(db)

    return turn


for _name, _switch, _toggle, _positions in [
    ("airplane_mode", "airplane_mode", settings.toggle_airplane_mode, ["on", "off"]),
    ("roaming", "roaming_enabled", settings.toggle_roaming, ["on", "off"]),
    ("data_saver_mode", "data_saver", settings.toggle_data_saver_mode, ["on", "off"]),
    ("data", "data_enabled", settings.toggle_data, ["off"]),
]:
    for _to in _positions:
        telecom.tool(
            _turning(_switch, _toggle, _to == "on"),
            by="setup",
            writes=True,
            name=f"turn_{_name}_{_to}",
        )


@setup
def turn_data_on(db: "Database") -> None:
    """Switch mobile data on, without a search."""
    with changing(db) as phone:
        phone.data_enabled = True


@setup
def unseat_sim_card(db: "Database") -> None:
    """Loosen the SIM card."""
    with changing(db, search=True) as phone:
        phone.sim_missing = True


@setup
def lock_sim_card(db: "Database", mode: Literal["pin", "puk"]) -> None:
    """Lock the SIM card, which no tool undoes."""
    with changing(db, search=True) as phone:
        phone.sim_status = f"locked_{mode}"


@setup
def break_apn_settings(db: "Database") -> None:
    """Give the phone an access point that does not exist."""
    with changing(db, search=True) as phone:
        phone.apn_name = "broken"


@setup
def break_apn_mms_setting(db: "Database") -> None:
    """Remove the address that picture messages go through."""
    with changing(db) as phone:
        phone.mmsc_url = None


@setup
def break_vpn(db: "Database") -> None:
    """Connect to a slow VPN."""
    with changing(db) as phone:
        phone.vpn = "poor"


@setup
def set_wifi_calling(db: "Database", enabled: bool, mms_over_wifi: bool | None = None) -> None:
    """Set Wi-Fi calling, and whether picture messages use it."""
    with changing(db) as phone:
        phone.wifi_calling = enabled
        if mms_over_wifi is not None:
            phone.mms_over_wifi = mms_over_wifi


@setup
def remove_app_permission(db: "Database", app_name: str, permission: str) -> None:
    """Take a permission from an app."""
    with changing(db) as phone:
        if not phone.permit(app_name, permission, granted=False):
            raise ToolError(f"there is no app {app_name}, or no permission {permission}")


@setup
def set_data_usage(db: "Database", customer_id: str, line_id: str, data_used_gb: float) -> None:
    """Set how much data a line has used this month."""
    accounts.update_line(db, accounts.line_of(db, customer_id, line_id), data_used_gb=data_used_gb)


@setup
def suspend_line_for_overdue_bill(
    db: "Database", customer_id: str, line_id: str, new_bill_id: str, contract_ended: bool
) -> None:
    """Add an unpaid bill for last month, and suspend the line for it."""
    overdue = accounts.first_bill(db, customer_id, "Overdue")
    if overdue:
        raise ToolError(f"bill {overdue} is already overdue")
    line = accounts.suspend_line(db, customer_id, line_id, "an overdue bill")["line"]
    plan = accounts.plan_of(db, line)
    accounts.open_bill(db, new_bill_id, customer_id, "Overdue", months_ahead=-1)
    accounts.add_charge(
        db, new_bill_id, f"{plan['name']} for line {line_id}", plan["price_per_month"]
    )
    if contract_ended:
        accounts.update_line(db, line, contract_end_date=str(accounts.month(0) - timedelta(1)))
