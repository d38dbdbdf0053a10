"""A phone that does not work. Faults combine, and a harder task has more of them."""

from collections.abc import Sequence
from typing import NamedTuple

from agentgym_eval.generator import call

from ...customers import HAND_OVER, Json
from ..accounts import month
from .case import GIGABYTES, Subscriber, generator

REBOOT = call("reboot_device")
SEARCH = call("simulate_network_search")


class Fault(NamedTuple):
    name: str
    breaks: Sequence[Json] = ()
    fixes: Sequence[Json] = ()


def _mode(mode: str) -> Fault:
    breaks = [call("set_network_mode_preference", mode=mode)]
    fixes = [call("set_network_mode_preference", mode="4g_5g_preferred")]
    return Fault("network-mode", breaks, fixes)


def _permission(name: str) -> Fault:
    of = {"app_name": "messaging", "permission": name}
    return Fault(
        f"{name}-permission",
        [call("remove_app_permission", **of)],
        [call("grant_app_permission", **of)],
    )


# Those with no calls here depend on the account, and `_break` makes them.
SERVICE = [
    Fault("airplane-mode", [call("turn_airplane_mode_on")], [call("toggle_airplane_mode")]),
    Fault("loose-sim", [call("unseat_sim_card")], [call("reseat_sim_card")]),
    Fault("wrong-apn", [call("break_apn_settings")], [call("reset_apn_settings"), REBOOT]),
    Fault("overdue-bill"),
]
DATA = [
    Fault("data-off", [call("turn_data_off")], [call("toggle_data")]),
    Fault("phone-roaming-off", (), [call("toggle_roaming")]),
    Fault("line-roaming-off"),
    Fault("allowance-spent"),
]
SPEED = [
    Fault("data-saver", [call("turn_data_saver_mode_on")], [call("toggle_data_saver_mode")]),
    _mode("3g_only"),
    Fault("slow-vpn", [call("break_vpn")], [call("disconnect_vpn")]),
]
PICTURES = [
    _mode("2g_only"),
    Fault("no-mmsc", [call("break_apn_mms_setting")], [call("reset_apn_settings"), REBOOT]),
    Fault(
        "wifi-calling",
        [call("set_wifi_calling", enabled=True, mms_over_wifi=True)],
        [call("toggle_wifi_calling")],
    ),
    _permission("sms"),
    _permission("storage"),
]
NO_SERVICE = (
    "[My phone says no service|I have had no signal since this morning|I cannot make or take calls]"
)
FIX_IT = "[Please get it working|Can you sort it out? I need it today|Help me fix it]."
HELD_OUT_NO_SERVICE = (
    "[Where the signal bars used to be, there is nothing|Calls go neither in nor out]"
)
HELD_OUT_FIX_IT = "[Walk me through whatever it takes|Talk me through the cure], please."


def _repair(
    case: Subscriber, complaint: str, own: list[Fault], beneath: list[Fault], test: Json
) -> None:
    """Ask for a repair of one fault from `own`, and of others from `own` or `beneath`.

    Those in `beneath` break what the feature needs in order to work.
    """
    case.take("phone")
    case.mention("service", "signal", "calls", "data", "internet", "picture", "photo", "MMS")
    first = case.pick(own)
    rest = [fault for fault in beneath + own if fault is not first]
    others = min(len(rest), case.difficulty - case.chance.randint(0, 1))
    chosen = [first, *case.chance.sample(rest, others)]
    faults = [fault for fault in beneath + own if fault in chosen]
    gigabytes = case.pick(GIGABYTES)
    names = [fault.name for fault in faults]
    # Both are said whatever is wrong, so that they give nothing away.
    abroad = any("roaming" in name for name in names) or case.chance.random() < 0.15
    where = "I am at home, not abroad."
    if abroad:
        where = "I am [in Portugal|travelling in Japan|abroad, in Chile]."
    offer = ""
    if beneath:
        offer = f" Should I be out of data, I will buy {gigabytes:g} GB, but tell me what it costs."
    case.ask(f"{complaint}. {where} {FIX_IT}{offer}")
    where = "This is happening in my own town."
    if abroad:
        where = "This is happening on a visit to [Norway|Vietnam|Morocco]."
    if beneath:
        offer = (
            f" If an empty allowance is to blame, {gigabytes:g} GB more will do, "
            "and let me know the price."
        )
    case.reword(f"{complaint}. {where} {HELD_OUT_FIX_IT}{offer}")
    case.tag(*(f"fault:{name}" for name in names))
    case.read("get_details_by_id", id=case.own.line_id)
    if abroad:
        case.update(case.own, f"roaming_enabled = {'line-roaming-off' not in names:d}")
        case.prepare(call("set_user_location", abroad=True))
        if "phone-roaming-off" not in names:
            case.prepare(call("turn_roaming_on"))
    fixes = [step for fault in faults for step in _break(case, fault, gigabytes)]
    case.prepare(SEARCH)
    # A second reset of the access point would change nothing.
    fixes = [step for index, step in enumerate(fixes) if step not in fixes[index + 1 :]]
    if "allowance-spent" in names:
        case.sell(case.own, gigabytes, *fixes, test)
    else:
        case.act(*fixes, test)
    case.request.made = [step for step in fixes if step["name"] != "get_details_by_id"]


def _break(case: Subscriber, fault: Fault, gigabytes: float) -> Sequence[Json]:
    """Set a fault up, and return its remedy."""
    line = case.own
    case.prepare(*fault.breaks)
    match fault.name:
        case "line-roaming-off":
            return [case.on(line, "enable_roaming")]
        case "allowance-spent":
            case.take("refuel")
            case.use_up(line)
            return [case.on(line, "refuel_data", gb_amount=gigabytes)]
        case "overdue-bill":
            case.take("bills")
            customer = case.customer.customer_id
            bill = f"B{case.chance.randrange(10**7, 10**8)}"
            case.prepare(
                case.on(
                    line, "suspend_line_for_overdue_bill", new_bill_id=bill, contract_ended=False
                )
            )
            case.read("get_bills_for_customer", customer_id=customer)
            request = call("send_payment_request", customer_id=customer, bill_id=bill)
            paying = [request, call("make_payment"), call("get_details_by_id", id=bill)]
            return [*paying, case.on(line, "resume_line"), REBOOT]
    return fault.fixes


@generator.family(core=True, turns=2)
def no_service(case: Subscriber) -> None:
    _repair(
        case, case.either(NO_SERVICE, HELD_OUT_NO_SERVICE), SERVICE, [], call("check_status_bar")
    )


@generator.family(core=True, turns=5)
def bad_data(case: Subscriber) -> None:
    complaint = (
        "[Mobile data is slow or dead on my phone|The internet hardly works on my phone], "
        "and I need full speed"
    )
    held_out = "Away from Wi-Fi, pages crawl or never load, and only top data speed will satisfy me"
    _repair(case, case.either(complaint, held_out), DATA + SPEED, SERVICE, call("run_speed_test"))


@generator.family(core=True, turns=5)
def no_pictures(case: Subscriber) -> None:
    complaint = (
        "[Picture messages will not send from my phone|Every photo that I text fails to send|"
        "My MMS fail]"
    )
    held_out = "A text with a [photo|picture] attached never reaches anybody"
    _repair(case, case.either(complaint, held_out), PICTURES, SERVICE + DATA, call("can_send_mms"))


@generator.family(core=True, held_out=True, turns=2)
def no_work_network(case: Subscriber) -> None:
    complaint = "My employer's apps, which open only over mobile data and through the VPN, are dead"
    fault = Fault("vpn-off", (), [call("connect_vpn")])
    _repair(case, complaint, [fault], SERVICE + DATA, call("check_vpn_status"))


@generator.family(core=True, held_out=True, turns=2)
def no_wifi_list(case: Subscriber) -> None:
    complaint = (
        "No Wi-Fi networks are ever listed for me, and calls and mobile data have to work too"
    )
    fault = Fault("wifi-off", (), [call("toggle_wifi")])
    _repair(case, complaint, [fault], SERVICE + DATA, call("check_wifi_status"))


def _no_service(case: Subscriber) -> None:
    case.take("phone")
    case.mention("service", "signal", "calls")
    case.ask(f"{NO_SERVICE}. {FIX_IT}")
    case.reword(f"{HELD_OUT_NO_SERVICE}. {HELD_OUT_FIX_IT}")


@generator.family(paired=True, core=True)
def loose_or_locked_sim(case: Subscriber) -> None:
    lock = case.pick(["pin", "puk"])
    _no_service(case)
    case.read("check_sim_status")
    if case.request.allowed:
        case.prepare(call("unseat_sim_card"))
        case.tag("fault:loose-sim")
        return case.act(call("reseat_sim_card"))
    case.prepare(call("lock_sim_card", mode=lock))
    case.tag("fault:locked-sim")
    case.request.rules.append(
        {"must_precede": {"first": ["check_sim_status", "check_network_status"], "then": HAND_OVER}}
    )
    return case.hand_over(summary="The SIM card is locked.")


@generator.family(paired=True, core=True)
def resume_if_in_contract(case: Subscriber) -> None:
    line = case.own
    _no_service(case)
    case.take("bills")
    case.update(line, f"status = 'Suspended', suspension_start_date = '{month(0)}'")
    case.prepare(SEARCH)
    case.read("get_details_by_id", id=line.line_id)
    case.read("get_bills_for_customer", customer_id=case.customer.customer_id)
    if case.request.allowed:
        case.tag("fault:suspended")
        return case.act(case.on(line, "resume_line"), REBOOT)
    case.update(line, f"contract_end_date = '{month(-1).replace(day=28)}'")
    case.tag("fault:contract-ended")
    case.must_see(line.line_id, "contract_end_date")
    return case.hand_over(summary="The line is suspended, and its contract has ended.")
