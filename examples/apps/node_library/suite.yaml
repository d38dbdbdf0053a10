app:
  start: node server.mjs
  database: seed.sql
  chat:
    post: /api/chat
    json: {thread: $conversation, text: $text}
    conversation: thread
    reply: delta
  writes: [renew_loan]
user: scripted
