app:
  start: uvicorn shop.server:app --port $PORT
  database: seed.sql
  chat: {post: /chat, json: {id: $conversation, message: $text}, reply: reply}
  writes: [issue_refund]
user: scripted
