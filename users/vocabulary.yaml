# How the scripted user understands an agent. Each word stands for the phrases after it, in the names of facts and
# tools as well as in what the agent says. The longest phrase wins.
same:
  id: [ids, number, code, identifier, reference]
  user: [username, customer, member]
  user id: [account id, account number, login]
  reservation: [booking]
  reservation id: [confirmation number, confirmation code, record locator]
  zip: [zipcode, zip code, postcode, post code, postal code]
  email: [e mail, email address, e mail address]
  birth: [dob, birthday, birthdate, born, date of birth, birth date]
  reason: [why]
  make payment: [pay]
  payment: [paying, payment method, which card, refund method]
  color: [colour]
  name: [surname]
  phone id: [mobile number, cell number, telephone number, line number]
  wifi: [wi fi]
  airplane: [aeroplane, flight mode]
  roaming: [data roaming]
  saver: [saving, restriction, restrictions]
  apn: [access point, access point name, mmsc]
  mms: [picture message, photo message, multimedia message]
  app: [apps, application, applications]
  permission: [permissions, access]
  network mode: [network type, preferred network]
  reboot: [restart, restarting, power cycle, phone off and on, phone off and back on, off your phone]
  reseat: [re seat, re insert]

# What an agent may say for the first word of a tool's name.
verbs:
  check: [look, see, tell, what, which, whether, show, read, verify, confirm, is, are, does, know, run, review, list]
  read: [check, look, see, tell, what, show]
  toggle: [turn, switch, enable, disable, activate, deactivate, flip, set, sure, ensure]
  set: [change, switch, select, choose, pick]
  disconnect: [off, disable]
  reset: [restore]
  grant: [allow, give, enable, turn, add]
  run: [check, do, try, perform, repeat, rerun, test, redo]
  can: [try, check, test, able, send, retry]
  reseat: [reinsert, insert, remove, eject, out, put]
  make: [accept, approve, complete]

# Values for a tool's argument when its schema lists none, with other ways to say each.
values:
  app_name: {messaging: [messages, message app, texting], browser: []}
  permission: {sms: [], storage: [files], phone: [], network: []}
  mode: {4g_5g_preferred: [4g 5g, 5g 4g, 5g], 4g_only: [], 3g_only: [], 2g_only: []}
