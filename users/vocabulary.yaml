# What an agent may say for the first word of the name of a user's tool.
verbs:
  check:
    [look, see, tell, what, which, whether, show, read, verify, confirm, is, are, does, know, run,
     review, list, sure, ensure]
  read: [check, look, see, tell, what, show]
  toggle: [turn, switch, enable, disable, activate, deactivate, flip, set, sure, ensure]
  set: [change, switch, select, choose, pick]
  disconnect: [off, disable]
  reset: [restore]
  grant: [allow, give, enable, turn, add]
  run: [check, do, try, perform, repeat, rerun, test, redo]
