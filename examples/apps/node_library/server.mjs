// A library's assistant, which streams its replies. It needs only Node 18 and psql.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const { DATABASE_URL, OPENAI_API_KEY, PORT = 3000 } = process.env;
const { OPENAI_BASE_URL = "https://api.openai.com/v1" } = process.env;
const PROMPT = "You renew library loans. Look the loan up, and get a yes before you renew it.";

// Runs one statement, in which :'id' is the loan's id, and returns its first row.
function query(sql, id) {
  const input = `WITH found AS (${sql}) SELECT to_json(found) FROM found`;
  const options = ["-XAt", "-v", "ON_ERROR_STOP=1", "-v", `id=${id}`, DATABASE_URL];
  return JSON.parse(execFileSync("psql", options, { input }).toString() || "null");
}

const tools = {
  get_loan({ loan_id }) {
    return query("SELECT * FROM loans WHERE id = :'id'", loan_id) ?? { error: "no such loan" };
  },
  renew_loan({ loan_id }) {
    const loan = tools.get_loan({ loan_id });
    if (loan.error) return loan;
    if (loan.reserved) return { error: "another reader has reserved it" };
    const renew = "UPDATE loans SET due = due + 14, renewals = renewals + 1 WHERE id = :'id'";
    return query(`${renew} RETURNING id, due`, loan_id);
  },
};
const parameters = { type: "object", properties: { loan_id: { type: "string" } } };
const schemas = Object.keys(tools).map((name) => ({
  type: "function",
  function: { name, parameters },
}));

async function* events(body) {
  let rest = "";
  for await (const text of body.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + text).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

async function ask(messages, onText) {
  const response = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-6-luna", messages, tools: schemas, stream: true }),
  });
  if (!response.ok) throw new Error(await response.text());
  const reply = { role: "assistant", content: "" };
  for await (const { choices } of events(response.body)) {
    const { content, tool_calls } = choices[0]?.delta ?? {};
    if (content) {
      reply.content += content;
      onText(content);
    }
    for (const { index, id, function: part } of tool_calls ?? []) {
      reply.tool_calls ??= [];
      reply.tool_calls[index] ??= { id, type: "function", function: { ...part, arguments: "" } };
      reply.tool_calls[index].function.arguments += part.arguments ?? "";
    }
  }
  return reply;
}

const threads = new Map();

createServer(async (request, response) => {
  if (request.url !== "/api/chat") return response.writeHead(404).end();
  const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
  try {
    const body = await json(request);
    const thread = body.thread ?? randomUUID();
    if (!threads.has(thread)) threads.set(thread, [{ role: "system", content: PROMPT }]);
    const messages = threads.get(thread);
    messages.push({ role: "user", content: body.text });
    response.writeHead(200, { "content-type": "text/event-stream" });
    send({ type: "start", thread });
    while (true) {
      const reply = await ask(messages, (delta) => send({ type: "text", delta }));
      messages.push(reply);
      if (!reply.tool_calls) break;
      for (const { id, function: call } of reply.tool_calls) {
        const result = tools[call.name](JSON.parse(call.arguments));
        messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(result) });
      }
    }
  } catch (error) {
    console.error(error);
    send({ type: "error", error: error.message });
  }
  response.end();
}).listen(PORT, "localhost");
