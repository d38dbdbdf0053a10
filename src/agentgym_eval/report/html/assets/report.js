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
const [search, cause, showAll] = ["input", "select", "#all"].map((selector) => one(selector, tasks));
const tagButtons = all("#tags button");
const tagNames = tagButtons.map((button) => one("span", button).textContent);
const rows = all(".grid > li", tasks).map((element) => ({
  element,
  name: one(".name > span", element).textContent.toLowerCase(),
  tags: [...new Set(element.dataset.tags.split(" ").filter(Boolean).map((number) => tagNames[number]))],
  causes: element.dataset.causes.split(" "),
}));
const chosenTags = new Set();
let limit = Number(tasks.dataset.atFirst);
let matching = rows;

/** A test of rows for one typed word. A tag's name means that tag, and any other word part of an id. */
function wordTest(word) {
  const tags = tagNames.filter((tag) => tag.toLowerCase() === word);
  if (tags.length) return (row) => tags.some((tag) => row.tags.includes(tag));
  return (row) => row.name.includes(word);
}

function filter() {
  const typed = search.value.trim().toLowerCase();
  const isOneTag = tagNames.some((tag) => tag.toLowerCase() === typed);
  const tests = (isOneTag ? [typed] : typed.split(/\s+/).filter(Boolean)).map(wordTest);
  for (const tag of chosenTags) tests.push((row) => row.tags.includes(tag));
  if (cause.value) tests.push((row) => row.causes.includes(cause.value));
  matching = rows.filter((row) => tests.every((test) => test(row)));

  const shown = new Set(matching.slice(0, limit));
  for (const row of rows) row.element.hidden = !shown.has(row);
  shown.forEach(showTags);
  for (const button of all(".tag", tasks)) button.setAttribute("aria-pressed", chosenTags.has(tagNames[button.value]));

  const [matches, total] = [matching.length, rows.length].map((count) => count.toLocaleString("en"));
  const status = [];
  if (tests.length) status.push(`Matching tasks: ${matches} of ${total}.`);
  if (chosenTags.size) status.push(`Tagged ${[...chosenTags].join(" and ")}.`);
  if (matching.length > limit) status.push(`Showing the first ${limit} of ${matches}.`);
  if (!matching.length && chosenTags.size) one("#all-tags").open = true; // no row is left to click
  one("[role=status]", tasks).textContent = status.join(" ");
  showAll.textContent = `Show all ${matches}`;
  showAll.hidden = matching.length <= limit;
  all("[data-arrows]").forEach((grid) => setTabStop(grid, one(":not([hidden]) > .cells > a", grid)));
}

/** A row gets its tags when it is first shown, which keeps a large page small and quick. */
function showTags(row) {
  if (!row.tags.length || one(".tags", row.element)) return;
  const button = (tag) => Object.assign(make("button.tag", tag), { value: tagNames.indexOf(tag), tabIndex: -1 });
  row.element.append(make("span.tags", row.tags.map(button)));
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
  grid.addEventListener("focusin", (event) => event.target.matches("a") && setTabStop(grid, event.target));
  grid.addEventListener("keydown", (event) => {
    if (!event.target.matches("a")) return;
    const cell = neighbour(grid, event.target, plainKey(event));
    if (cell) event.preventDefault();
    cell?.focus();
  });
}
for (const link of all("[data-cause]")) {
  link.onclick = () => {
    [search.value, cause.value] = ["", link.dataset.cause];
    chosenTags.clear();
    filter();
  };
}
tasks.onclick = (event) => {
  const button = event.target.closest(".tag");
  if (!button) return;
  const tag = tagNames[button.value];
  if (!chosenTags.delete(tag)) chosenTags.add(tag);
  filter();
  one("[role=status]", tasks).scrollIntoView({ block: "nearest" });
};
search.oninput = cause.onchange = filter;
showAll.onclick = () => {
  const last = matching[limit - 1].element;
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

function lineView(line) {
  const tag = { "-": "del", "+": "ins", " ": "samp" }[line[0]];
  return tag ? make(tag, line.slice(1) || " ") : make("small", line);
}

function requestView(call) {
  const request = [
    make("p.call", make("b", call.name), " ", call.malformed ?? layOut(call.arguments, true)),
    ...Object.entries(call.code ?? {}).map(([name, text]) => make("div.code", make("small", name), make("pre", text))),
  ];
  if (call.edit) request.push(make("div.code", make("small", "edit"), make("pre", call.edit.map(lineView))));
  return request;
}

function callView(call) {
  const request = requestView(call);
  if (call.result === undefined) return [...request, make("p.quiet", "No result")];
  const problem = call.ok ? call.failure && `Failed (${call.failure}) ` : "Error ";
  const start = call.result.length > 200 ? `${call.result.slice(0, 200)}…` : call.result;
  const result = make("details.result", make("summary", problem && make("b.flag", problem), start || "(empty)"));
  const expand = () => result.append(make("pre", call.json ? layOut(call.result) : call.result));
  result.addEventListener("toggle", expand, { once: true });
  return [...request, result];
}

const action = (text, onclick) => Object.assign(make("button.link", text), { onclick });

function showChecks() {
  one("#findings").focus({ preventScroll: true });
  one("#findings > div").scrollIntoView();
}

function showTurn(turn) {
  one("#transcript").focus({ preventScroll: true });
  turn?.scrollIntoView({ block: turn.offsetHeight > one(".panes").offsetHeight ? "start" : "center" });
}

/** Go from the transcript to the checks, or back to the marked step. */
function jump() {
  if (one("#jump").textContent === "Checks") showChecks();
  else showTurn(one(".wrong") ?? one("#transcript li"));
}

function turnView(turn, trial) {
  const isWrong = turn.by === "agent" && turn.step === trial.wrong;
  const speaker = turn.by === "agent" ? ["Agent ", make("small", `${turn.step}`)] : "User";
  const body = make(
    "div",
    isWrong && make("p.flag", "First wrong step ", action("See the checks", showChecks)),
    turn.text ? make("p.words", turn.text) : !turn.calls.length && make("p.quiet", "Said nothing"),
    turn.calls.flatMap(callView),
  );
  const view = make(`li.${turn.by}${isWrong ? ".wrong" : ""}`, make("span.speaker", speaker), body);
  if (turn.by === "agent") view.id = `step-${turn.step}`;
  return view;
}

function scoreView(score) {
  const reason = score.reason && score.reason.split("\n").map((line) => make("p.words", line));
  const step = score.step && action(`Step ${score.step}`, () => showTurn(one(`#step-${score.step}`)));
  return make("li", mark(score.outcome), make("div", make("code", score.name), " ", make("small", score.kind), " ", step, reason));
}

function changeView(change) {
  const fields = change.fields.flatMap(([name, lines]) => [make("dt", name), make("dd", lines.map(lineView))]);
  return make("div.change", make("p", make("code", change.place), " ", make("small", change.kind)), make("dl", fields));
}

function fill(trial, side) {
  const facts = [`ended by ${trial.stop}`, trial.persona && `persona ${trial.persona}`, `run ${trial.run}`, ...trial.spent];
  one("#trial-title").replaceChildren(mark(trial.outcome), `${side}Task ${trial.task}, trial ${trial.number}: ${trial.outcome}`);
  one("#trial-facts").textContent = facts.filter(Boolean).join(" · ");
  one("#transcript").replaceChildren(make("ol", trial.turns.map((turn) => turnView(turn, trial))));

  const order = ["failed", "unscored", "passed"];
  const scores = trial.scores.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
  const findings = make(
    "div",
    trial.outcome === "unscored" && make("p.notice", trial.undecided ? UNDECIDED : OUTAGE),
    trial.cause && [make("h3", "What went wrong"), make("p.words.verdict", trial.cause)],
    trial.wanted.length > 0 && [make("h3", "What the task wanted"), make("ol.wanted", trial.wanted.map((call) => make("li", requestView(call))))],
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
let opened = null; // the cell of the open trial
let origin = null; // the link to give the focus back to
let trail = []; // the cells that Previous and Next go through

async function unpack(position) {
  const size = Number(packs.dataset.size);
  const pack = packs.children[Math.floor(position / size)];
  const bytes = Uint8Array.from(atob(pack.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[position % size];
}

const namesTrial = () => location.hash.startsWith("#task=");

/** The cell that the address names, however its task was spelled on the way here. */
function addressedCell() {
  const fields = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const side = fields.has("baseline") ? "baseline" : "trial";
  const address = `#task=${encodeURIComponent(fields.get("task"))}&${side}=${fields.get(side)}`;
  if (origin?.matches("[data-at]") && origin.getAttribute("href") === address) return origin;
  const selector = `a[data-at][href="${CSS.escape(address)}"]`;
  return one(selector, tasks) ?? one(selector);
}

/** The cells around one: the moved tasks, or else those that match the filter, shown or not. */
function trailOf(cell) {
  if (cell.closest(".moved")) return all(".moved a");
  const isMatch = matching.some((row) => row.element.contains(cell));
  return (isMatch ? matching : rows).flatMap((row) => all("a", row.element));
}

async function route() {
  const address = location.hash;
  const cell = namesTrial() && addressedCell();
  one("#lost").hidden = cell !== null;
  if (cell === null) one("#lost").scrollIntoView();
  if (!cell) return leave();
  if (!dialog.open || !trail.includes(cell)) trail = trailOf(cell);
  opened = cell;
  const trial = await unpack(Number(cell.dataset.at));
  if (address !== location.hash) return;
  let side = "";
  if (one("#comparison")) side = cell.hash.includes("&baseline=") ? "Baseline · " : "This run · ";
  fill(trial, side);
  if (!dialog.open) dialog.showModal();
  one("#previous").disabled = !beside(-1);
  one("#next").disabled = !beside(1);
  if (!dialog.matches(":focus-within") || document.activeElement.disabled) one("#transcript").focus();
  all(".panes, .panes > *").forEach((pane) => pane.scrollTo(0, 0));
  one("#jump").textContent = "Checks";
  one(".wrong", dialog)?.scrollIntoView({ block: "center" });
}

function leave() {
  dialog.close();
  if (origin && matching.some((row) => row.element.hidden && row.element.contains(origin))) {
    limit = Infinity;
    filter();
  }
  origin?.focus();
  origin = null;
}

const beside = (offset) => trail[trail.indexOf(opened) + offset];

function step(offset) {
  const cell = beside(offset);
  if (!cell) return;
  origin = cell;
  history.replaceState(history.state, "", cell.hash);
  route();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#task=']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  origin = link;
  if (history.state?.opened) history.replaceState(history.state, "", link.hash); // a double click
  else history.pushState({ opened: true }, "", link.hash);
  route();
});
one("#jump").onclick = jump;
one("#findings").addEventListener("focusin", () => (one("#jump").textContent = "Transcript"));
one("#transcript").addEventListener("focusin", () => (one("#jump").textContent = "Checks"));
one("#previous").onclick = () => step(-1);
one("#next").onclick = () => step(1);
one("#close").onclick = () => dialog.close();
dialog.onmousedown = (event) => event.target === dialog && dialog.close();
dialog.onkeydown = (event) => {
  const offset = { ArrowLeft: -1, ArrowRight: 1 }[plainKey(event)];
  if (offset) step(offset);
  if (plainKey(event) === "c") jump();
};
dialog.onclose = () => {
  if (dialog.open || !namesTrial() || !one("#lost").hidden) return;
  // Closing takes back the entry that opening made, so that no Back press is left with nothing to do.
  if (history.state?.opened) return history.back();
  history.replaceState(null, "", "#");
  leave();
};
addEventListener("hashchange", route);
route();
