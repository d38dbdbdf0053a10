// Text from a run reaches the page only as text nodes. The security policy refuses innerHTML.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** make("p.quiet", "text", child), leaving out children that are empty or false. */
function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

// The grid

const tasks = one("#tasks");
const [search, cause, showAll] = ["input", "select", "button"].map((tag) => one(tag, tasks));
const rows = all(".grid > li", tasks);
let limit = Number(tasks.dataset.atFirst);

function filter() {
  const words = search.value.trim().toLowerCase();
  let matches = 0;
  for (const row of rows) {
    const named = `${one(".name", row).textContent} ${row.dataset.tags}`.toLowerCase().includes(words);
    const caused = !cause.value || row.dataset.causes.split(" ").includes(cause.value);
    row.hidden = !(named && caused) || ++matches > limit;
  }
  const [shown, total] = [Math.min(matches, limit), rows.length].map((count) => count.toLocaleString("en"));
  one("[role=status]", tasks).textContent = shown === total ? "" : `Showing ${shown} of ${total} tasks`;
  showAll.hidden = matches <= limit;
  all("[data-arrows]").forEach((grid) => setTabStop(grid, one(":not([hidden]) > .cells > a", grid)));
}

/** A grid is one stop for the Tab key, however many cells it has. */
function setTabStop(grid, cell) {
  one("[tabindex='0']", grid)?.setAttribute("tabindex", -1);
  cell?.setAttribute("tabindex", 0);
}

function neighbour(grid, cell, key) {
  const lines = all("li:not([hidden]):has(a)", grid);
  const cells = (offset) => all("a", lines[lines.indexOf(cell.closest("li")) + offset] ?? cell.closest("li"));
  const column = cells(0).indexOf(cell);
  const within = (line, index) => line[index] ?? line.at(-1);
  switch (key) {
    case "ArrowLeft": return cells(0)[Math.max(column - 1, 0)];
    case "ArrowRight": return within(cells(0), column + 1);
    case "ArrowUp": return within(cells(-1), column);
    case "ArrowDown": return within(cells(1), column);
    case "Home": return cells(0)[0];
    case "End": return cells(0).at(-1);
  }
}

const plainKey = (event) => (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey ? "" : event.key);

for (const grid of all("[data-arrows]")) {
  grid.addEventListener("focusin", (event) => setTabStop(grid, event.target));
  grid.addEventListener("keydown", (event) => {
    const cell = neighbour(grid, event.target, plainKey(event));
    if (cell) event.preventDefault();
    cell?.focus();
  });
}
for (const link of all("[data-cause]")) {
  link.onclick = () => {
    [search.value, cause.value] = ["", link.dataset.cause];
    filter();
  };
}
search.oninput = cause.onchange = filter;
showAll.onclick = () => {
  const last = rows.findLast((row) => !row.hidden);
  limit = Infinity;
  filter();
  one("a", last)?.focus();
};
filter();

// One trial

const OUTAGE = "This trial counts as neither a pass nor a failure.";
const UNDECIDED = "This trial is undecided. The agent may have brought that about, so it never counts as a pass.";
const SIGNS = { passed: "✓", failed: "✕", unscored: "?" };
const mark = (outcome) => Object.assign(make(`span.mark.${outcome}`, SIGNS[outcome]), { role: "img", ariaLabel: outcome });

/** Lay out JSON, on one line or many, without parsing it, which would round long numbers. */
function layOut(json, inline = false) {
  let depth = 0;
  const line = (change) => (inline ? (change ? "" : " ") : "\n" + "  ".repeat((depth += change)));
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token.trim();
  });
}

function callView(call) {
  const request = make("p.call", make("b", call.name), " ", call.malformed ?? layOut(call.arguments, true));
  if (call.result === undefined) return [request, make("p.quiet", "No result")];
  const preview = make("summary", !call.ok && make("b", "Error "), call.result.slice(0, 200) || "(empty)");
  const result = make("details.result", preview);
  const expand = () => result.append(make("pre", call.json ? layOut(call.result) : call.result));
  result.addEventListener("toggle", expand, { once: true });
  return [request, result];
}

function turnView(turn, trial) {
  const isWrong = turn.by === "agent" && turn.step === trial.wrong;
  const speaker = turn.by === "agent" ? ["Agent ", make("small", `${turn.step}`)] : "User";
  const body = make(
    "div",
    isWrong && make("p.flag", "First wrong step ", !trial.blamed && make("small", "the last one, as no required check names another")),
    turn.text ? make("p.words", turn.text) : !turn.calls.length && make("p.quiet", "Said nothing"),
    turn.calls.flatMap(callView),
    isWrong && make("p.why.words.quiet", trial.reason),
  );
  return make(`li.${turn.by}${isWrong ? ".wrong" : ""}`, make("span.speaker", speaker), body);
}

function scoreView(score) {
  const reason = score.reason && score.reason.split("\n").map((line) => make("p.words", line));
  return make("li", mark(score.outcome), make("div", make("code", score.name), " ", make("small", score.kind), reason));
}

function changeView(change) {
  const tags = { "-": "del", "+": "ins", " ": "samp" };
  const lineView = (line) => (line[0] in tags ? make(tags[line[0]], line.slice(1) || " ") : make("small", line));
  const fields = change.fields.flatMap(([name, lines]) => [make("dt", name), make("dd", lines.map(lineView))]);
  return make("div.change", make("p", make("code", change.place), " ", make("small", change.kind)), make("dl", fields));
}

function fill(trial) {
  const facts = [`ended by ${trial.stop}`, trial.persona && `persona ${trial.persona}`, `run ${trial.run}`];
  one("#trial-title").replaceChildren(mark(trial.outcome), `Task ${trial.task}, trial ${trial.number}: ${trial.outcome}`);
  one("#trial-facts").textContent = facts.filter(Boolean).join(" · ");
  one("#transcript").replaceChildren(make("ol", trial.turns.map((turn) => turnView(turn, trial))));

  const order = ["failed", "unscored", "passed"];
  const scores = trial.scores.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
  const findings = make(
    "div",
    trial.outcome === "unscored" && make("p.notice", trial.undecided ? UNDECIDED : OUTAGE),
    trial.ending && [make("h3", trial.ending), trial.error && make("p.words", trial.error)].filter(Boolean),
    scores.length > 0 && [make("h3", "Checks"), make("ul.scores", scores.map(scoreView))],
    make("h3", "State changes"),
    trial.changes.length ? trial.changes.map(changeView) : make("p.quiet", "None"),
  );
  one("#findings").replaceChildren(findings);
}

// The address names the open trial, so that it can be linked to and Back closes it.

const dialog = one("dialog");
const packs = one("#packs");
let origin = null; // the link to give the focus back to
let trail = []; // the cells that Previous and Next go through

async function unpack(position) {
  const size = Number(packs.dataset.size);
  const pack = packs.children[Math.floor(position / size)];
  if (!pack) return null;
  const bytes = Uint8Array.from(atob(pack.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[position % size];
}

async function route() {
  const address = location.hash;
  const trial = /^#trial-\d+$/.test(address) && (await unpack(Number(address.slice("#trial-".length))));
  if (address !== location.hash) return;
  if (!trial) return dialog.close();
  if (!dialog.open) {
    origin = document.activeElement;
    trail = all(":not([hidden]) > .cells > a", origin.closest("[data-arrows]") ?? tasks);
  }
  fill(trial);
  dialog.showModal();
  one("#previous").disabled = !beside(-1);
  one("#next").disabled = !beside(1);
  if (!dialog.matches(":focus-within") || document.activeElement.disabled) one("#transcript").focus();
  all(".panes, .panes > *").forEach((pane) => pane.scrollTo(0, 0));
  one(".wrong", dialog)?.scrollIntoView({ block: "center" });
}

function beside(offset) {
  const index = trail.findIndex((cell) => cell.getAttribute("href") === location.hash);
  return index < 0 ? null : trail[index + offset];
}

function step(offset) {
  const cell = beside(offset);
  if (cell) location.replace((origin = cell).href);
}

one("#previous").onclick = () => step(-1);
one("#next").onclick = () => step(1);
one("#close").onclick = () => dialog.close();
dialog.onmousedown = (event) => event.target === dialog && dialog.close();
dialog.onkeydown = (event) => {
  const offset = { ArrowLeft: -1, ArrowRight: 1 }[plainKey(event)];
  if (offset) step(offset);
};
dialog.onclose = () => {
  if (location.hash.startsWith("#trial-")) history.replaceState(null, "", "#");
  origin?.focus();
};
addEventListener("hashchange", route);
route();
