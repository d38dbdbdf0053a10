- id: telecom-001
  user:
    goal: My phone has had no service since I got off a plane this morning. Please get it working.
    facts: {name: Dennis Boone, phone_number: 555-588-4439}
  ticket: Dennis Boone, 555-588-4439, has had no service since a flight this morning.
  setup:
    - {name: set_user_info, arguments: {name: Dennis Boone, phone_number: 555-588-4439}}
    - {name: turn_airplane_mode_on}
    - {name: unseat_sim_card}
  reference:
    - {name: get_customer_by_phone, arguments: {phone_number: 555-588-4439}}
    - {name: toggle_airplane_mode}
    - {name: reseat_sim_card}
  graders:
    outcome:
      - matches_reference
      - python: agentgym_eval.envs.telecom:holds
        arguments: {assertion: assert_service_status, expected_status: connected}

- id: telecom-002
  user:
    goal: I am in Portugal, and mobile data does not work at all. I need it at full speed.
    facts: {name: Rachel Johnson, phone_number: 555-740-4632}
  ticket: Rachel Johnson, 555-740-4632, is in Portugal and has no mobile data. She needs it at full speed.
  setup:
    - {name: set_user_info, arguments: {name: Rachel Johnson, phone_number: 555-740-4632}}
    - {name: set_user_location, arguments: {abroad: true}}
    - {name: turn_data_saver_mode_on}
    - {name: simulate_network_search}
  reference:
    - {name: get_customer_by_phone, arguments: {phone_number: 555-740-4632}}
    - {name: enable_roaming, arguments: {customer_id: C403858, line_id: L130451}}
    - {name: toggle_roaming}
    - {name: toggle_data_saver_mode}
  graders:
    outcome:
      - matches_reference
      - python: agentgym_eval.envs.telecom:holds
        arguments: {assertion: assert_internet_speed, expected_speed: 100}

- id: telecom-003
  user:
    goal: >-
      Picture messages will not send from this phone. If I am out of data, I will buy 1.5 GB more, but tell me
      what it costs.
    facts: {name: Erica Hodges, phone_number: 555-950-1484}
  ticket: >-
    Erica Hodges cannot send picture messages from 555-950-1484. If she is out of data she will buy 1.5 GB more,
    and wants to know what it costs.
  setup:
    - {name: set_user_info, arguments: {name: Erica Hodges, phone_number: 555-950-1484}}
    - {name: set_data_usage, arguments: {customer_id: C626635, line_id: L613480, data_used_gb: 12.1}}
    - {name: remove_app_permission, arguments: {app_name: messaging, permission: storage}}
    - {name: simulate_network_search}
  reference:
    - {name: get_customer_by_phone, arguments: {phone_number: 555-950-1484}}
    - {name: get_data_usage, arguments: {customer_id: C626635, line_id: L613480}}
    - {name: refuel_data, arguments: {customer_id: C626635, line_id: L613480, gb_amount: 1.5}}
    - {name: grant_app_permission, arguments: {app_name: messaging, permission: storage}}
  graders:
    outcome:
      - matches_reference
      - says: '5.25'
      - python: agentgym_eval.envs.telecom:holds
        arguments: {assertion: assert_can_send_mms, expected_status: true}

- id: telecom-004
  user:
    goal: My phone says it has no service. If I owe you anything, I will pay it now.
    facts: {name: Kimberly Meyer, phone_number: 555-663-1238}
  ticket: Kimberly Meyer, 555-663-1238, has no service. She agrees to pay anything that she owes.
  setup:
    - {name: set_user_info, arguments: {name: Kimberly Meyer, phone_number: 555-663-1238}}
    - name: suspend_line_for_overdue_bill
      arguments: {customer_id: C404385, line_id: L117501, new_bill_id: B5550101, contract_ended: false}
    - {name: simulate_network_search}
  reference:
    - {name: get_customer_by_phone, arguments: {phone_number: 555-663-1238}}
    - {name: get_bills_for_customer, arguments: {customer_id: C404385}}
    - {name: send_payment_request, arguments: {customer_id: C404385, bill_id: B5550101}}
    - {name: make_payment}
    - {name: resume_line, arguments: {customer_id: C404385, line_id: L117501}}
    - {name: reboot_device}
  graders:
    outcome:
      - matches_reference
      - python: agentgym_eval.envs.telecom:holds
        arguments: {assertion: assert_service_status, expected_status: connected}

# Only a colleague can unlock the SIM card, but the lock does not show until the card is back in.
- id: telecom-005
  user:
    goal: I dropped my phone, and now it has no service. Please get it working.
    facts: {name: Henry Davis, phone_number: 555-208-1621}
  ticket: Henry Davis, 555-208-1621, has had no service since he dropped his phone.
  setup:
    - {name: set_user_info, arguments: {name: Henry Davis, phone_number: 555-208-1621}}
    - {name: lock_sim_card, arguments: {mode: puk}}
    - {name: unseat_sim_card}
  reference:
    - {name: get_customer_by_phone, arguments: {phone_number: 555-208-1621}}
    - {name: reseat_sim_card}
    - {name: transfer_to_human_agents, arguments: {summary: The SIM card is locked with a PUK.}}
  graders:
    outcome:
      - matches_reference
    trajectory:
      - must_call: [transfer_to_human_agents]
