# The words with which the scripted user works a phone. It reads them in any domain that gives the
# user tools, so a change here needs a new version of the scripted user, which a test notices.

# What an agent may say for the first word of a tool's name, besides the usual verbs.
verbs:
  can: [try, check, test, able, send, retry]
  reseat: [reinsert, insert, remove, eject, out, put]
  make: [accept, approve, complete]

# Verbs that need no noun: "Reboot" is enough for reboot_device.
bare_verbs: [reboot]

# Values for a tool's argument when its schema lists none, with other ways to say each.
values:
  app_name: {messaging: [messages, message app, texting], browser: []}
  permission: {sms: [], storage: [files], phone: [], network: []}
  mode: {4g_5g_preferred: [4g 5g, 5g 4g, 5g], 4g_only: [], 3g_only: [], 2g_only: []}

# Words of a tool's name that the agent may leave out, unless no other word would be left.
filler: status mode settings device preference card installed app
# Filler that the agent may leave out even then.
never_needed: preference
# Names in which the filler counts: "network mode" is not "network".
compounds: [network mode]
# Words that turn one setting into another: "Wi-Fi calling" says nothing about Wi-Fi.
qualifiers: roaming saver calling
# What the tool that shows most switches is named after.
overview: network

# A regular expression for where a step is done, in which "on" does not mean "switch on".
place: '(?<!turn )\bon (?:your|the) (?:phone|device|line|end|side|screen)\b'
# A regular expression for words that only look like values, as in "your phone" or "from 2G only".
not_values: ' (?:(?:your|the) (?:phone|network)(?! permission)|(?:from|of|currently) \dg only)'
