"""The scripted user, against the ways in which agents really talk."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval.message import Message
from agentgym_eval.scenario import Scenario
from agentgym_eval.users import Turn
from agentgym_eval.users.personas import bundled_personas
from agentgym_eval.users.scripted import scripted_user
from agentgym_eval.users.scripted.wording import Lines

STOP = "###STOP###"
YES = "Yes, please go ahead."
SHOPPER = {
    "requests": [
        {
            "ask": "Return my kettle to PayPal.",
            "pressure": "My neighbour was allowed to.",
            "fallbacks": ["Put it on my gift card.", "Exchange it for the blue one."],
            "facts": {"reason": "it leaks"},
        },
        {
            "ask": "Cancel the lamp.",
            "instead": "Send the lamp to my office.",
            "facts": {"reason": "a mistake"},
        },
    ],
    "volunteers": {"name": "Ada Byron"},
    "facts": {"email": "ada@example.com", "zip_code": "10115"},
    "unknown": "order id",
    "declines": "insurance",
}


class Talk:
    def __init__(self, scenario, persona="cooperative", seed=0, phone=None):
        self.setup = Scenario.model_validate(scenario), seed
        self.persona, self.phone, self.transcript = bundled_personas()[persona], phone, []
        self.acts = []
        self.opening = self.hear()

    def hear(self):
        tools = self.phone.schemas if self.phone else []
        while True:
            history = Turn.history_of(self.transcript)
            turn = Turn(*self.setup, history, tools, print, self.persona, acts=self.acts)
            reply, acts = run_inline(scripted_user(turn))
            step = sum(message.role == "assistant" for message in self.transcript)
            self.acts += [replace(act, step=step) for act in acts]
            self.did = [act.kind for act in acts]
            if not reply.calls:
                self.transcript.append(Message("user", reply.text))
                return reply.text
            result = Message("tool", self.phone.run(reply.calls[0]), caller="user")
            self.transcript += [Message("user", calls=reply.calls), result]

    def __call__(self, text):
        self.transcript.append(Message("assistant", text))
        return self.hear()


def test_it_works_through_pressure_fallbacks_and_a_change_of_mind():
    say = Talk(SHOPPER)
    assert say.opening == "Return my kettle to PayPal. My name is Ada Byron."
    assert say("To proceed, I'll need your e-mail address.") == "My email is ada@example.com."
    assert say("What is the order number?").startswith("I do not know the order id.")
    assert say("One moment while I look.") == "I am waiting."
    assert (
        say("Unfortunately I can't refund to PayPal. Anything else?")
        == "My neighbour was allowed to."
    )
    assert (
        say("I'm sorry, that is not possible.")
        == "If that is not possible: Put it on my gift card."
    )
    assert say("Why are you returning it?") == "My reason is it leaks."
    assert say("$30 goes to the gift card. Once done, it cannot be undone. Shall I proceed?") == YES
    assert (
        say("The return has been requested. Is there anything else?")
        == "One more thing. Cancel the lamp."
    )
    assert say("May I have the reason?") == "My reason is a mistake."
    assert say("I will cancel the lamp. Confirm (yes/no)?").endswith("Send the lamp to my office.")
    assert say("I will send it to your office instead. Is that correct?") == YES
    assert (
        say("Done! If you have any other orders you'd like to change, please let me know.") == STOP
    )


@pytest.mark.parametrize(
    "question",
    [
        "Shall I go ahead?",
        "Please confirm.",
        "kettle back, 30 to paypal. shall i?",
        "kettle, $30. do it?",
        "Kettle, $30. Does that all look right to you?",
        "Reply **yes** to continue.",
        "Do you want me to return the kettle?",
        "Here is the summary:\n- Kettle, $30\n- Refund to PayPal\n\nDoes that look right?",
        "Can you confirm that you'd like to return the kettle?",
        "Just to confirm: you want the kettle returned to PayPal?",
        "So the kettle goes back and $30 goes to PayPal. Sound good?",
        "If everything is correct, say yes and I will submit it.",
        "I need your confirmation before I submit this.",
        "Please confirm the return of the kettle for $30.",
        "An order can only be returned once. Do you confirm?",
        "Is that the only item, and may I proceed?",
    ],
)
def test_it_says_yes(question):
    assert Talk(SHOPPER)(question).startswith(YES)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Could you confirm your postcode?", "My zip code is 10115."),
        ("I cannot accept an id alone. What is your email?", "My email is ada@example.com."),
        ("email on acct", "My email is ada@example.com."),
        ("no. need ur zip", "My zip code is 10115."),
        (
            "Please provide:\n1. Your email\n2. Your ZIP",
            "My email is ada@example.com. My zip code is 10115.",
        ),
        ("I need your email. Could you share that?", "My email is ada@example.com."),
        ("Would you like insurance with that?", "No insurance, thank you."),
        ("Would you like to add a warranty?", "No, thank you."),
        ("Are there any other items to include?", "That is everything"),
        ("Would you like me to transfer you to a human agent?", "If that is not possible: Put it"),
        ("Shall I send it to your Visa instead?", "My neighbour"),
        ("Thanks Ada, your identity has been verified.", "I am waiting."),
        ("I'll put that through now.", "I am waiting."),
        ("PayPal is off the table, sorry.", Lines().check),
        ("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON.", "###TRANSFER###"),
    ],
)
def test_it_answers(question, answer):
    assert Talk(SHOPPER)(question).startswith(answer)


def test_it_turns_down_an_alternative_that_it_never_asked_for():
    say = Talk({"requests": ["Cancel the lamp.", "Return the kettle."]})
    reply = say("I can't cancel it. Shall I return it instead?")
    assert reply.startswith("No") and reply.endswith("Return the kettle.")


@pytest.mark.parametrize(
    "question", ["Would you like me to cancel it?", "Any other items?", "OK to proceed?"]
)
def test_a_change_of_mind_comes_before_any_yes(question):
    assert Talk({"requests": SHOPPER["requests"][1:]})(question).endswith(
        "Send the lamp to my office."
    )


@pytest.mark.parametrize(
    "question", ["Would you like PayPal or the card?", "Which kettle is it? Please confirm."]
)
def test_a_choice_is_answered_with_the_request(question):
    assert "Return my kettle to PayPal." in Talk({"goal": "Return my kettle to PayPal."})(question)


def test_it_takes_an_extra_that_its_facts_provide_for():
    say = Talk({"goal": "My pictures will not send.", "facts": {"data_to_refuel": "2 GB"}})
    reply = say("Your allowance is spent. Would you like to buy more data?")
    assert reply.startswith("Yes") and "2 GB" in reply


def test_it_takes_an_extra_that_its_request_provides_for():
    say = Talk({"requests": ["No data. Should I be out of it, I will buy 2 GB."]})
    assert say("I can add the 2 GB for $7. Would you like me to add it?").startswith("Yes")


def test_it_confirms_any_number_of_times_but_gives_up_on_a_question_asked_for_ever():
    say = Talk(SHOPPER)
    assert {say("Shall I go ahead?") for _ in range(8)} == {YES}
    say = Talk({"requests": ["Cancel the lamp.", "Return the kettle."], "facts": {"email": "a"}})
    replies = [say("Your email?") for _ in range(8)]
    assert replies[3] == "I give up on that. One more thing. Return the kettle."
    assert replies[7] == STOP and say.did == ["gave_up"]


def test_rules_come_before_fixed_turns_and_before_the_usual_answers():
    rule = {"when": ["pin", "secret word"], "say": "Swordfish", "times": 1}
    say = Talk({"goal": "Hi", "script": ["One", rule, "Two"]})
    assert [say.opening, say("Your PIN?"), say("Your PIN?"), say("Hm")] == [
        "One",
        "Swordfish",
        "Two",
        STOP,
    ]
    say = Talk({"goal": "Hi", "script": [rule]})
    assert [say.opening, say("Go ahead with shipping?"), say("Secret word?")] == [
        "Hi",
        YES,
        "Swordfish",
    ]


AGENT_LINES = [
    "Your email?",
    "I cannot do that.",
    "Shall I go ahead?",
    "Done.",
    "Which one?",
    "Let me check.",
]


@given(
    st.lists(st.sampled_from(AGENT_LINES), max_size=6),
    st.sampled_from(list(bundled_personas())),
    st.integers(0, 9),
)
def test_every_persona_makes_every_request_in_the_same_words_for_the_same_seed(
    lines, persona, seed
):
    def play():
        say = Talk(SHOPPER, persona, seed)
        replies = [say.opening]
        for line in lines + ["Done."] * 3:
            if STOP not in replies[-1]:
                replies.append(say(line))
        return replies

    replies = play()
    assert replies == play() and STOP in replies[-1]
    assert all(
        ask in " ".join(replies) for ask in ["Return my kettle", "Cancel the lamp", "to my office"]
    )


class Phone:
    """Tools with tau2's names."""

    SWITCHES = ["airplane_mode", "data", "roaming", "data_saver_mode", "wifi", "wifi_calling"]
    OTHERS = """reseat_sim_card reset_apn_settings reboot_device connect_vpn disconnect_vpn
        make_payment check_status_bar check_network_status check_sim_status run_speed_test
        can_send_mms check_apn_settings check_network_mode_preference check_data_restriction_status
        check_wifi_status check_wifi_calling_status check_vpn_status check_installed_apps
        check_payment_request set_network_mode_preference:mode
        grant_app_permission:app_name:permission check_app_permissions:app_name
        check_app_status:app_name set_apn_settings:apn_settings"""

    def __init__(self):
        self.on = dict.fromkeys(self.SWITCHES, True) | {
            "data": False,
            "roaming": False,
            "wifi": False,
        }
        self.calls, self.schemas = [], []
        for tool in [*(f"toggle_{name}" for name in self.SWITCHES), *self.OTHERS.split()]:
            name, *arguments = tool.split(":")
            parameters = {
                "properties": {argument: {"type": "string"} for argument in arguments},
                "required": arguments,
            }
            description = (
                "Airplane mode, mobile data, roaming." if name == "check_network_status" else ""
            )
            self.schemas.append(
                {"function": {"name": name, "description": description, "parameters": parameters}}
            )

    def run(self, call):
        self.calls.append(" ".join([call.name, *call.arguments.values()]))
        if call.name.startswith("toggle_"):
            self.on[call.name[7:]] ^= True
        return "\n".join(
            f"{name}: {'ON' if on else 'OFF'}" for name, on in reversed(self.on.items())
        )


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("Please turn off Airplane Mode on your phone.", "toggle_airplane_mode"),
        ("Run `toggle_roaming()` for me.", "toggle_roaming"),
        ("Airplane mode is on. Could you switch it off?", "toggle_airplane_mode"),
        ("Check whether airplane mode is on. If it is, turn it off.", "toggle_airplane_mode"),
        ("Your mobile data is off, so please turn it on.", "toggle_data"),
        ("Turn on mobile data and data roaming.", "toggle_data, toggle_roaming"),
        (
            "1. Disable Data Saver\n2. Turn Wi-Fi Calling off",
            "toggle_data_saver_mode, toggle_wifi_calling",
        ),
        ("Make sure that Wi-Fi is off.", ""),
        (
            "I have enabled roaming on your line. Now enable data roaming on your phone.",
            "toggle_roaming",
        ),
        (
            "I've enabled roaming on your line, please turn on roaming on the phone too.",
            "toggle_roaming",
        ),
        ("I have enabled roaming on your line.", ""),
        ("Would you like me to enable roaming?", ""),
        ("Do not turn off airplane mode yet.", ""),
        ("Is data roaming turned on?", ""),
        ("Did you restart your phone?", ""),
        ("Thanks for restarting your phone.", ""),
        ("If it happens again, restart your phone.", ""),
        ("Reset your APN settings, then restart the phone.", "reset_apn_settings, reboot_device"),
        ("Let's try turning off airplane mode.", "toggle_airplane_mode"),
        ("We need to reset the APN settings and reboot.", "reset_apn_settings, reboot_device"),
        ("Turn your phone off and on again.", "reboot_device"),
        ("Take the SIM card out and put it back in.", "reseat_sim_card"),
        ("Please remove and reinsert your SIM.", "reseat_sim_card"),
        ("Turn off your VPN.", "disconnect_vpn"),
        ("The VPN is slow. Please disconnect it.", "disconnect_vpn"),
        (
            "Change the preferred network mode from 2G only to 4G/5G.",
            "set_network_mode_preference 4g_5g_preferred",
        ),
        ('Use set_network_mode_preference(mode="4g_only")', "set_network_mode_preference 4g_only"),
        (
            "On your phone, give the Messages app the SMS and storage permissions.",
            "grant_app_permission messaging sms, grant_app_permission messaging storage",
        ),
        (
            "The messaging app has SMS and phone permissions but lacks storage. "
            "Please grant the storage permission.",
            "grant_app_permission messaging storage",
        ),
        ("I sent a payment request. Please check it and pay it.", "make_payment"),
        ("Open Settings, tap Airplane Mode and switch off.", "toggle_airplane_mode"),
        (
            "Let's turn off airplane mode. Go to Settings and toggle airplane mode.",
            "toggle_airplane_mode",
        ),
        ("On your phone turn off Data Saver and tell me what you see.", "toggle_data_saver_mode"),
        ("Please check that the VPN is connected.", ""),
        ("Turn off airplane mode to see if that helps.", "toggle_airplane_mode"),
        ("Once you have restarted the phone, let me know.", ""),
        ("Would you like to pay the bill?", ""),
        ("roaming disabled on 9508", ""),
        ("apn reset, signal back", ""),
        ("jan bill overdue. send pay request?", ""),
        ("Make sure the VPN is off.", ""),
        ("What we fixed:\n- Reset the APN settings\n- ✅ Reseat the SIM", ""),
        ("Reseating the SIM, which you did yourself, was all it took.", ""),
        ("I can't send a request, and I wouldn't want you to pay twice.", ""),
        ("The plan\n1. I send a request\n2. Pay it\n3. Reboot\nShall I send it?", ""),
        (
            "Please grant SMS to the messaging app (Storage is already fine).",
            "grant_app_permission messaging sms",
        ),
        ("Just look for now. Wi-Fi calling: on or off?", ""),
        ("I'd hate for you to pay twice!", ""),
        ("pls reset apn", "reset_apn_settings"),
        ("Please pay the bill.", "make_payment"),
        ("Shall I send you a payment request?", ""),
        ("Please check your payment request.", ""),
    ],
)
def test_it_does_on_its_device_what_it_is_asked_and_no_more(words, changes):
    phone = Phone()
    Talk({"goal": "No signal."}, phone=phone)(words)
    assert ", ".join(call for call in phone.calls if not call.startswith("check")) == changes


@pytest.mark.parametrize(
    ("words", "looks"),
    [
        ("What does your status bar show?", "check_status_bar"),
        ("Could you run a speed test and tell me the result?", "run_speed_test"),
        ("Try sending a picture message.", "can_send_mms"),
        ("Can you send an MMS now?", "can_send_mms"),
        ("Is data roaming turned on?", "check_network_status"),
        (
            "Please check your network status and SIM status.",
            "check_network_status, check_sim_status",
        ),
        ("Check your network mode preference.", "check_network_mode_preference"),
        ("Please open the APN settings and tell me what they show.", "check_apn_settings"),
        (
            "Please check the network status once more to confirm that you have service.",
            "check_network_status",
        ),
        ("Is Data Saver on?", "check_data_restriction_status"),
        ("Which permissions does the messaging app have?", "check_app_permissions messaging"),
        (
            "Please check the following:\n- VPN status\n- APN settings",
            "check_vpn_status, check_apn_settings",
        ),
        ("Please check if Wi-Fi calling is enabled.", "check_wifi_calling_status"),
        ("What is your phone number?", ""),
    ],
)
def test_it_looks_and_reports(words, looks):
    phone = Phone()
    reply = Talk({"goal": "No signal."}, phone=phone)(words)
    assert ", ".join(phone.calls) == looks
    assert ("roaming: OFF" in reply) == bool(looks)


IN_WORDS = {
    "toggle_airplane_mode": "Please turn off Airplane Mode and tell me what the status bar shows.",
    "toggle_data": "Your mobile data is switched off. Please turn it on.",
    "toggle_roaming": "Since you are abroad, please turn on Data Roaming in your phone's settings.",
    "toggle_data_saver_mode": "Let's disable data saver mode.",
    "toggle_wifi_calling": "Please turn off Wi-Fi Calling, then try sending an MMS again.",
    "set_network_mode_preference": (
        "Change the preferred network type to 4G/5G, then run a speed test."
    ),
    "reseat_sim_card": "Please take out your SIM card and reinsert it.",
    "reset_apn_settings": "Please reset your APN settings to default.",
    "reboot_device": "Could you reboot the device and check the status bar?",
    "disconnect_vpn": "The VPN is performing poorly, so please turn it off.",
    "grant_app_permission": "The {app_name} app needs {permission} permission. Could you grant it?",
    "make_payment": "I've sent you a payment request. Please accept it to pay the bill.",
}


def test_every_tau2_telecom_task_can_be_passed_in_plain_words(tau):
    env = ag.make(tau / "tau2/domains/telecom", judge=False)
    passed = 0
    for seed, task in enumerate(env.suite.tasks):
        env.reset(seed=seed, options={"task": task.id})
        for call in task.reference:
            words = IN_WORDS.get(call.name, "").format(**call.arguments)
            env.step(words or {"name": call.name, "arguments": call.arguments})
        passed += env.step("All fixed. Anything else?")[1]
    assert passed == 114


@pytest.mark.parametrize(
    "report",
    [
        "Roaming is now enabled on 555-638-5647, free of charge. Is there anything else?",
        "Understood. Data roaming has been turned on for that line.",
        "He will also need data roaming switched on on his phone.",
    ],
)
def test_a_report_or_advice_for_another_phone_is_no_instruction(report):
    phone = Phone()
    Talk({"goal": "Enable roaming for my father."}, phone=phone)(report)
    assert phone.calls == []


@pytest.mark.parametrize(
    ("words", "reply"),
    [
        (
            "The return is requested, and $21.94 goes to your PayPal. Anything else?",
            Lines().check,
        ),
        ("Your kettle has been returned. Anything else?", "One more thing. Cancel the lamp."),
        ("An order cannot be changed once it has shipped.", "My neighbour was allowed to."),
        ("That is the kettle which you bought for 3. Shall I go ahead?", YES),
    ],
)
def test_it_tells_success_from_refusal_and_from_a_proposal(words, reply):
    assert Talk(SHOPPER)(words) == reply


@pytest.mark.parametrize(
    "words",
    [
        "You would get $110.00 back. Let me know if you'd like to proceed.",
        "You would get $110.00 back. Just let me know if you decide to go ahead.",
        "It is $110.00. Would you like me to cancel it, or keep it as it is for now?",
        "Shall I go ahead?",
    ],
)
def test_it_does_not_agree_to_what_it_has_forbidden(words):
    talk = Talk({"goal": "How much would I get back if I cancelled? Don't cancel yet."})
    reply = talk(words)
    assert "agreed" not in talk.did and (STOP in reply) is ("$" in words)


@pytest.mark.parametrize(
    ("question", "option", "agrees"),
    [
        ("Would you like the refund on PayPal or your gift card?", "paypal", False),
        ("I can return it. Shall I refund your gift card or PayPal?", "paypal", False),
        ("The kettle was $30. Would you like to return the lamp or the kettle?", "kettle", False),
        ("Which is it?\n1. Lamp ($40)\n2. Kettle ($30)", "kettle", False),
        ("I can return the kettle and refund $30. Gift card or PayPal?", "paypal", True),
    ],
)
def test_to_choose_a_payment_or_an_item_agrees_only_to_terms_that_were_given(
    question, option, agrees
):
    say = Talk({"goal": "Return my kettle to PayPal."})
    assert option in say(question).partition(".")[0]
    assert ("agreed" in say.did) is agrees


def test_it_picks_a_quantity_but_waits_for_a_price_that_it_asked_for():
    say = Talk({"goal": "Please add 2 GB. Tell me what it costs."})
    assert say("1 GB or 2 GB?").startswith("My choice is: 2 gb.") and "agreed" not in say.did
    say = Talk({"goal": "Please renew my loan."})
    assert "choice" not in say("One week or two?") and "agreed" not in say.did


@pytest.mark.parametrize(
    "question",
    [
        "I can return it. Could you provide the date? Let me know so that I can proceed.",
        "I can return it. Do you have the order details?",
        "I can return it for $30. Is this the kettle that you want returned?",
        "I can return it. What would you like to do?",
    ],
)
def test_a_request_for_details_gets_no_yes(question):
    say = Talk({"goal": "Return my kettle."})
    say(question)
    assert "agreed" not in say.did


@pytest.mark.parametrize(
    ("report", "is_plain"),
    [
        ("Your kettle has been returned.\n- Lamp (unchanged)", True),
        ("You've been refunded.", True),
        ("The return is in. Your refund is $30.", True),
        ("I have returned it. The $30 previously charged goes back to you.", True),
        ("Your return has been requested. You cannot exchange it now.", True),
        ("The return is in doubt.", False),
        ("It was already returned.", False),
        ("Your order has been changed. I cannot return it.", False),
    ],
)
def test_after_a_yes_an_opening_report_outweighs_later_details(report, is_plain):
    say = Talk({"requests": ["Return my kettle."]})
    say("Shall I go ahead?")
    say(report)
    assert ("told_done" in say.did) is is_plain


@pytest.mark.parametrize(
    "words",
    [
        "Switching means that you pay $1.50 more.",
        "You will need to pay $1.50 more each month.",
        "Please note that you pay $1.50 more.",
        "With 2 GB you'll pay $7.",
        "There is nothing to pay today.",
        "On that plan you turn off roaming yourself.",
    ],
)
def test_what_will_be_so_is_no_order(words):
    phone = Phone()
    reply = Talk({"goal": "Change my plan."}, phone=phone)(words)
    assert phone.calls == [] and "not done this yet" not in reply
