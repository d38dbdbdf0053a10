- id: flight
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

- id: unpaid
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
