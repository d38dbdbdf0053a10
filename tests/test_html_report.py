"""The HTML report, as a reader meets it in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import yaml
from helpers import ANSWER, LIBRARY, RENEW, ROOT, good_agent
from playwright.sync_api import expect, sync_playwright

import agentgym_eval as ag
from agentgym_eval.envs.coding.workspace import first_few
from agentgym_eval.report.html import write_html
from agentgym_eval.runs.ledger import Ledger
from agentgym_eval.runs.run import Run
from agentgym_eval.runs.spec import GateInfo
from agentgym_eval.trial import Change, Request

MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\"><b id=injected>{{ 7*7 }}&amp;"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def read(tab):
    """Open a run's report. An error in the page, or a request for anything else, fails the test."""
    problems, expected = [], []
    listeners = {
        "pageerror": lambda error: problems.append(error.message),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: (
            request.url.endswith("/report.html") or problems.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(run, **options):
        if run:  # otherwise the test has written the page
            write_html(run, "report.html", **options)
        tab.goto("about:blank")
        tab.set_viewport_size({"width": 1280, "height": 800})
        tab.goto(Path("report.html").resolve().as_uri())
        return tab

    open_report.expected = expected
    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [problem for problem in problems if not any(text in problem for text in expected)] == []


def evaluate(suite, agent, **options):
    return ag.evaluate(
        suite, agent, **{"user": "scripted", "quiet": True, "concurrency": 1} | options
    )


def with_tasks(library, **fields_by_id):
    """Copies of the library's task."""
    task = yaml.safe_load((library / "renew.yaml").read_text())
    (library / "renew.yaml").write_text(
        yaml.dump([task | {"id": id} | own for id, own in fields_by_id.items()])
    )
    return library


def playing(moves):
    """An agent with a letter per trial: p passes, w renews wrongly, c crashes, u has an outage."""
    pending = iter(moves.replace(" ", ""))

    async def agent(chat):
        move = next(pending)
        if move in "cu":
            raise RuntimeError("a bug") if move == "c" else ag.Unscored("the model is down")
        await chat.call("no_such_tool", {"id": 2**63 - 1})
        await chat.call(RENEW["name"], RENEW["arguments"] | ({"weeks": 1} if move == "w" else {}))
        await chat.say(ANSWER)

    return agent


@pytest.fixture
def mixed(library):
    suite = with_tasks(
        library, steady={"tags": ["easy"]}, shaky={"tags": ["easy", "hard"]}, broken={}, cloudy={}
    )
    return evaluate(suite, playing("ppwp pwwu ppcp"), trials=3, persona="terse")


def spec_with_tasks(spec, tasks, **facts):
    """The spec of a run of one task, with these tasks in its place."""
    (own,) = spec.task_facts.values()
    versions, facts = dict.fromkeys(tasks, "1"), dict.fromkeys(tasks, own._replace(**facts))
    return replace(spec, tasks=tasks, task_versions=versions, task_facts=facts)


def stored(ledger, spec, trials):
    id = ledger.add_run(spec)
    for trial in trials:
        ledger.add_trial(id, trial, spec)
    return Run(ledger, id)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def cell(page, task, number):
    return page.locator("#tasks li", has_text=task).locator("a").nth(number - 1)


def test_the_page_gives_the_verdict_the_curves_the_grid_and_the_causes(read, mixed):
    page = read(mixed)
    assert texts(page, "h1") == ["Incomplete: 11 of 12 trials were scored"]
    assert texts(page, ".lead") == [
        "1 task passed every time. 1 task passed only sometimes. 1 task never passed. "
        "1 task had no failure, but too few scored trials to tell."
    ]
    assert texts(page, ".big") == ["67%", "33%", "67%", "12"]
    assert "on 3 of 4 tasks" in texts(page, ".figures > div")[1]
    assert texts(page, "#tasks li") == [
        "broken ✕ ✕ ✕ 0/3",
        "shaky ✓ ✕ ✓ 2/3 easy hard",
        "cloudy ✓ ? ✓ 2/2",
        "steady ✓ ✓ ✓ 3/3 easy",
    ]
    assert texts(page, "#causes :is(h2, summary)") == [
        "Why trials failed",
        "✕ called renew with wrong weeks 3 trials in 2 tasks",
        "✕ broke off with an error 1 trial in 1 task",
        "Why trials went unscored",
        "? Outage 1 trial in 1 task",
    ]
    for name, estimates in [("every", mixed.pass_hat), ("any", mixed.pass_at)]:
        line, band = (
            [
                1 - float(point.split(",")[1]) / 100
                for point in page.get_attribute(f"g.{name} {shape}", "points").split()
            ]
            for shape in ["polyline", "polygon"]
        )
        values = list(estimates.values())
        assert line == pytest.approx([e.value for e in values], abs=1e-3)
        assert band == pytest.approx(
            [e.high for e in values] + [e.low for e in values[::-1]], abs=1e-3
        )
    assert {"terse 67% 4", "hard 67% 1", "easy 83% 2"} <= set(texts(page, "#splits tr"))


def test_outcomes_differ_without_colour(read, mixed):
    page = read(mixed)
    looks = (
        "e => [e.textContent, getComputedStyle(e).borderStyle, getComputedStyle(e).borderRadius]"
    )
    passed, failed, unscored = (
        page.locator(f"#tasks a.{outcome}").first.evaluate(looks)
        for outcome in ["passed", "failed", "unscored"]
    )
    assert passed[0] != failed[0]
    assert all(own not in others for own, *others in zip(unscored, passed, failed, strict=True))
    page.get_by_role("link", name="Trial 2, unscored").click()
    expect(page.locator("#findings")).to_contain_text(
        re.compile("neither a pass nor a failure.*the model is down")
    )
    assert page.locator(".wrong").count() == 0


def test_one_click_shows_the_first_wrong_step_and_the_state_diff(read, mixed):
    page = read(mixed)
    cell(page, "shaky", 2).click()
    expect(page.locator("#trial-title")).to_contain_text("Task shaky, trial 2: failed")
    assert texts(page, ".wrong :is(.speaker, .flag, .call)") == [
        "Agent 2",
        "First wrong step See the checks",
        'renew {"loan_id": "L7", "weeks": 1}',
    ]
    assert texts(page, ".verdict") == ["called renew(L7) with weeks 1, not 2"]
    assert texts(page, ".wanted li")[-1] == 'renew {"loan_id": "L7", "weeks": 2}'
    assert str(2**63 - 1) in texts(page, ".call")[0]
    assert texts(page, ".result")[0].startswith("Error")
    assert (texts(page, "del"), texts(page, "ins")) == (["3", "0"], ["4", "1"])
    page.reload()  # the address is a link to the trial
    expect(page.locator("#trial-title")).to_contain_text("Task shaky, trial 2: failed")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_a_long_text_shows_only_its_edits(read):
    source = evaluate(LIBRARY, good_agent)
    old = "".join(f"line {number}\n" for number in range(100))
    change = Change(
        "files", {"path": "a.py"}, {"text": old}, {"text": old.replace("line 50", "- edited")}
    )
    page = read(stored(source.ledger, source.spec, [replace(source.trials[0], changes=(change,))]))
    page.click("#tasks a")
    expect(page.locator("del")).to_have_text(["line 50"])
    assert texts(page, "ins") == ["- edited"]
    assert texts(page, "samp") == [f"line {number}" for number in [47, 48, 49, 51, 52, 53]]


def test_the_keyboard_is_enough(read, mixed):
    page = read(mixed)
    page.locator("#tags button").last.focus()
    for key in ["Tab", "ArrowDown", "End", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#trial-title")).to_contain_text("shaky, trial 3")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#trial-title")).to_contain_text("cloudy, trial 1")
    page.keyboard.press("Escape")
    expect(cell(page, "cloudy", 1)).to_be_focused()
    assert page.locator("#tasks a[tabindex='0']").count() == 1
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_be_visible()


def test_the_grid_filters_by_name_tag_and_cause(read, mixed):
    page = read(mixed)
    for words, cause, shown in [
        ("BRO", 0, ["broken"]),
        ("hard", 0, ["shaky"]),
        ("", 3, ["cloudy"]),
        ("x", 0, []),
    ]:
        page.fill("input", words)
        page.select_option("select", index=cause)
        assert texts(page, "#tasks .name:visible") == shown
        assert texts(page, "[role=status]") == [f"Matching tasks: {len(shown)} of 4."]


def test_markup_stays_text_and_nothing_overflows(read):
    """In every place that a task file, a user, an agent, a tool or a grader can fill."""
    text = MARKUP + "W" * 300
    source = evaluate(LIBRARY, playing("w"))
    (trial,), spec = source.trials, source.spec

    def calls(message):
        return tuple(replace(call, name=text, malformed=text) for call in message.calls)

    trial = replace(
        trial,
        task=text,
        error=text,
        cause=replace(trial.cause, kind=text, text=text),
        wanted=(replace(trial.wanted[0], name=text),),
        user=replace(trial.user, persona=text),
        messages=tuple(
            replace(m, text=text + "\u202e", calls=calls(m), is_json=False) for m in trial.messages
        ),
        changes=(Change(text, {text: 1}, {text: 1}, {text: MARKUP}),),
        scores=(ag.Score(0.0, text, name=text), ag.Score(0.0, text, name=text, required=False)),
    )
    parts = ["suite", "agent", "user", "judge"]
    spec = replace(spec, **{part: getattr(spec, part)._replace(name=text) for part in parts})
    spec = replace(spec_with_tasks(spec, {text: 1}, tags=[text], critical=True), commit=text)
    before = stored(source.ledger, replace(spec, commit=MARKUP[2:]), [replace(trial, scores=())])

    page = read(stored(source.ledger, spec, [trial]), against=before)
    assert texts(page, ".moved .name") == [f"{text} critical"]
    assert texts(page, ".cause .name") == texts(page, ".tags") == [text]
    assert texts(page, "header .alarm")[0].startswith(f"1 critical task failed: {MARKUP}")
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.click("#tasks a")
    page.locator(".result summary").first.click()
    expect(page.locator(".result pre")).to_have_text(text + "\\u202e")
    assert set(texts(page, "#transcript .words")) == {text + "\\u202e"}
    assert page.evaluate(
        "[...document.querySelectorAll('dialog, .panes')].every(e => e.scrollWidth <= 320)"
    )
    assert page.locator("#injected, img").count() == 0
    assert page.title().startswith(text)


def test_the_policy_stops_requests_and_foreign_scripts(read, server):
    page = read(evaluate(LIBRARY, good_agent))
    read.expected += ["Content Security Policy", "Trusted", server.root]
    blocked = page.evaluate(
        """url => new Promise(done => {
            const seen = new Set();
            document.onsecuritypolicyviolation = e =>
                seen.add(e.effectiveDirective).size == 3 && done([...seen]);
            setTimeout(() => done([...seen]), 30000);
            fetch(url).catch(() => {});
            new Image().src = url;
            try { document.body.innerHTML = "<b>"; } catch {}
        })""",
        server.root,
    )
    assert sorted(blocked) == ["connect-src", "img-src", "require-trusted-types-for"]


def test_history_lists_the_suites_runs_by_commit(read, library, desk, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    runs = []
    for agent in ["flaky:1", "reference", "reference"]:
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", agent], check=True)
        runs.append(evaluate(library, agent))
        evaluate(desk, "reference", judge=False)
    old, new = (run.spec.commit[:8] for run in runs[:2])
    assert texts(read(runs[1]), "#history tr")[1:] == [
        f"{new} 100% reference agent This run 1",
        f"{old} 0% flaky:1 {runs[0].id} 1",
    ]


def test_two_runs_side_by_side(read, library):
    suite = with_tasks(library, same={}, broke={})
    before, after = (evaluate(suite, playing(moves * 6), trials=6) for moves in ["pp", "pw"])
    page = read(after, against=before)
    assert texts(page, "#comparison h2") == ["Against the baseline: worse on these tasks"]
    assert texts(page, "#comparison tr")[1].startswith("pass^1 100% 50% \N{MINUS SIGN}50.0")
    assert texts(page, ".moved li")[1:] == [f"broke {'✓ ' * 6}{'✕ ' * 6}\N{MINUS SIGN}100.0"]
    page.locator(".moved a").nth(5).click()
    expect(page.locator("#trial-facts")).to_contain_text(before.id)
    expect(page.locator("#trial-title")).to_contain_text("Baseline · Task broke, trial 6: passed")
    page.reload()
    expect(page.locator("#trial-title")).to_contain_text("Baseline · Task broke, trial 6: passed")
    page.click("#next")
    expect(page.locator("#trial-facts")).to_contain_text(after.id)
    expect(page.locator("#trial-title")).to_contain_text("This run · Task broke, trial 1: failed")


def test_runs_that_are_not_comparable_are_refused_unless_forced(agentgym):
    before, _ = (evaluate(LIBRARY, good_agent, user=user) for user in ["scripted", None])
    command = ["report", "--html", "r.html", "--against", before.id]
    assert "not comparable" in agentgym(*command, status=2).stderr
    assert not Path("r.html").exists()
    agentgym(*command, "--force")
    page = Path("r.html").read_text("utf-8")
    assert "Forced: the user" in page
    assert "user*" in page
    assert "needs --html" in agentgym("report", "--against", before.id, status=2).stderr


def test_the_baseline_may_be_a_branch_as_in_compare(agentgym):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "trunk"], check=True)
    runs = []
    for branch in ["released", "changed"]:
        subprocess.run([*git, "checkout", "-q", "-b", branch], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", branch], check=True)
        runs.append(evaluate(LIBRARY, good_agent, user=None))
    agentgym("report", "--html", "r.html", "--against", "released")
    assert f"Run {runs[0].id}, paired on 1 task." in Path("r.html").read_text("utf-8")


def test_a_gates_run_shows_its_trials_but_no_rate(read, mixed):
    page = read(stored(mixed.ledger, replace(mixed.spec, gate=GateInfo()), mixed.trials[:5]))
    assert texts(page, "h1") == ["A gate played 5 trials, and 1 failed"]
    assert texts(page, "#tasks li .cells") == ["✓ ✕", "✓ ✓ ✓"]
    assert "%" not in page.inner_text("header")
    assert page.locator("#curves, .gauge").count() == 0


def test_monitored_conversations_can_be_read(agentgym, read):
    incident = ROOT / "examples" / "incident"
    agentgym("monitor", incident / "production", "--suite", incident)
    first = Run(Ledger(".agentgym/production.db"))
    page = read(stored(first.ledger, first.spec, first.trials))
    page.locator("#tasks a.failed").first.click()
    expect(page.locator(".verdict")).to_be_visible()
    assert page.locator("#history").count() == 0
    with pytest.raises(ag.InputError, match="cannot be paired"):
        write_html(first, "other.html", against=first)


def test_a_run_with_nothing_scored_shows_no_rate(read):
    source = evaluate(LIBRARY, playing("uu"), trials=2)
    page = read(stored(source.ledger, source.spec, source.trials[1:]))
    assert texts(page, "h1") == ["No trial was scored"]
    assert texts(page, ".big") == ["–", "–", "–", "2"]  # noqa: RUF001
    assert texts(page, "#tasks li .cells") == ["· ?"]


@pytest.mark.slow
def test_five_thousand_trials(read):
    source = evaluate(LIBRARY, playing("pw"), trials=2)
    spec = spec_with_tasks(source.spec, {f"task-{n:03}": 8 for n in range(625)})
    slots = product(spec.tasks, range(1, 9))
    trials = (
        replace(source.trials[(task, n) == ("task-400", 3)], task=task, number=n)
        for task, n in slots
    )
    page = read(stored(Ledger(None), spec, trials))
    assert texts(page, "h1") == ["624 of 625 tasks passed every time"]
    assert texts(page, ".big")[:3] == [">99%", ">99%", "100%"]
    assert texts(page, "#tasks .name:visible")[0] == "task-400"
    assert texts(page, "[role=status]") == ["Showing the first 60 of 625."]
    page.click("#all")
    page.locator("#tasks a").last.click()
    expect(page.locator("#trial-title")).to_contain_text("task-624, trial 8: passed")
    assert Path("report.html").stat().st_size < 2_000_000


def copies(source, facts, trial=0):
    """A run with one of the source's trials for each task, given the facts of each by its id."""
    spec = spec_with_tasks(source.spec, dict.fromkeys(facts, 1))
    own = {id: spec.task_facts[id]._replace(**facts[id]) for id in facts}
    trials = [replace(source.trials[trial], task=id, number=1) for id in facts]
    return stored(source.ledger, replace(spec, task_facts=own), trials)


@pytest.fixture
def both():
    """A trial that passed, and one that failed."""
    return evaluate(LIBRARY, playing("pw"), trials=2)


def test_tags_match_whole_and_combine(read, both):
    tags = {
        "a": ["hand-over", "refund"],
        "b": ["hand-over", "two words"],
        "c": ["no-hand-over", "refund"],
        "hand-over-d": [],
    }
    page = read(copies(both, {id: {"tags": own} for id, own in tags.items()}))
    assert texts(page, "#tags button")[0] == "hand-over 2"
    for words, shown in [
        ("hand-over", ["a", "b"]),
        ("Refund hand-over", ["a"]),
        ("two words", ["b"]),
        ("over-d", ["hand-over-d"]),
    ]:
        page.fill("input", words)
        assert texts(page, "#tasks .name:visible") == shown
    page.fill("input", "")
    for place, tag, shown, chosen in [
        (".tags", "hand-over", ["a", "b"], "hand-over"),
        ("#tags", "refund", ["a"], "hand-over and refund"),
        (".tags", "hand-over", ["a", "c"], "refund"),
    ]:
        page.locator(place).get_by_text(tag, exact=True).first.click()
        assert texts(page, "#tasks .name:visible") == shown
        status = f"Matching tasks: {len(shown)} of 4. Tagged {chosen}."
        assert texts(page, "[role=status]") == [status]


def test_every_move_is_listed_and_a_cut_list_says_so(read, both):
    facts = {f"t{n:02}": {"critical": n >= 55, "tags": [f"tag{n % 12}"]} for n in range(80)}
    page = read(copies(both, facts, trial=1), against=copies(both, facts))
    assert texts(page, ".moved .name") == [
        *(f"t{n} critical" for n in range(55, 80)),
        *(f"t{n:02}" for n in range(55)),
    ]
    assert texts(page, "header .alarm")[0].endswith("t74 and 5 more")
    assert "All 12 are in this list" in page.inner_text("#splits")
    assert texts(page, ".cause li")[-2:] == ["If fixed: pass^1 +100.0 points", "All 80 tasks"]


def test_a_coding_checks_cut_list_says_so():
    assert first_few(list("abcde")) == list("abcde")
    assert first_few(list("abcdefg")) == [*"abcde", "and 2 more"]


def test_an_address_outlives_a_change_of_positions(read, both):
    odd = "a&b=c/é +%20'#"
    page = read(copies(both, {odd: {}}))
    page.click("#tasks a")
    expect(page.locator("dialog")).to_be_visible()
    address = page.url
    assert address.endswith("&trial=1")
    read(copies(both, {"first": {}, odd: {}})).goto(address)
    expect(page.locator("#trial-title")).to_contain_text(f"Task {odd}, trial 1")
    page.goto(address + "9")
    expect(page.locator("#lost")).to_be_visible()
    expect(page.locator("dialog")).to_be_hidden()


def test_next_goes_past_the_rows_shown_and_closing_leaves_no_back_press(read, both):
    page = read(copies(both, {f"t{n:02}": {} for n in range(1, 63)}))
    for _ in range(2):
        cell(page, "t60", 1).click()
        expect(page.locator("#trial-title")).to_contain_text("t60")
        page.click("#next")
        expect(page.locator("#trial-title")).to_contain_text("t61")
        page.keyboard.press("Escape")
        expect(cell(page, "t61", 1)).to_be_focused()
    page.go_back()
    assert page.url == "about:blank"
    page.goto(Path("report.html").resolve().as_uri() + "#task=t62&trial=1")
    expect(page.locator("#trial-title")).to_contain_text("t62")
    page.click("#previous")
    expect(page.locator("#trial-title")).to_contain_text("t61")


def test_commands_and_edits_are_code_and_failed_commands_are_marked(read, both):
    trial = both.trials[0]
    asking = next(message for message in trial.messages if message.calls)
    answer = next(m for m in trial.messages if m.role == "tool" and m.ok)
    messages = []
    for name, arguments, result in [
        ("shell", {"command": 'grep "a" b'}, "a"),
        ("shell", {"command": "cd src\npytest"}, "x" * 300 + "\n[exit status 1]"),
        ("shell", {"command": "true"}, "[exit status 0]"),
        ("edit_file", {"path": "a.py", "old": "x = 1", "new": "x = 2\ny = 3"}, "Edited"),
        ("read_file", {"path": "log"}, "[exit status 1]"),
    ]:
        call = replace(asking.calls[0], name=name, json=json.dumps(arguments))
        messages += [replace(asking, calls=(call,)), replace(answer, text=result, is_json=False)]
    page = read(stored(both.ledger, both.spec, [replace(trial, messages=tuple(messages))]))
    page.click("#tasks a")
    expect(page.locator("dialog")).to_be_visible()
    assert page.locator(".code pre").all_inner_texts()[:2] == ['grep "a" b', "cd src\npytest"]
    assert (texts(page, ".code del"), texts(page, ".code ins")) == (["x = 1"], ["x = 2", "y = 3"])
    assert texts(page, ".call")[3] == 'edit_file {"path": "a.py"}'
    assert texts(page, ".result .flag") == ["Failed (exit status 1)"]


def test_weights_costs_and_judged_checks_are_explained(read, both):
    judged = ag.Score(0.0, "It was curt.", name="polite", weight=2, case="the evidence")
    requests = (Request("agent", "m", "", 900, 100, cost=0.25), Request("judge", "j", "", 50))
    trials = [
        replace(both.trials[0], task="heavy", requests=requests),
        replace(both.trials[0], task="light", requests=requests, scores=(judged,)),
    ]
    spec = copies(both, {"heavy": {"weight": 3}, "light": {}}).spec
    page = read(stored(both.ledger, spec, trials))
    assert texts(page, ".big") == ["75%", "2", "$0.5000"]
    assert "Rates are weighted" in page.inner_text("header")
    assert texts(page, "#tasks .name") == ["light", "heavy weight 3"]
    cell(page, "light", 1).click()
    expect(page.locator("#trial-facts")).to_contain_text(
        "agent: 1,000 tokens, cost $0.2500 · judge: 50 tokens, cost unknown"
    )
    assert texts(page, ".scores li") == [
        "✕ polite outcome, judged, weight 2 in partial credit It was curt."
    ]


def test_the_checks_are_one_key_or_tap_from_the_marked_step(read, both):
    trial = both.trials[1]
    chatter = (trial.messages[-1],) * 60
    page = read(stored(both.ledger, both.spec, [replace(trial, messages=trial.messages + chatter)]))
    page.set_viewport_size({"width": 375, "height": 640})
    page.click("#tasks a")
    checks, step = page.locator(".verdict"), page.locator(".wrong")
    expect(step).to_be_in_viewport()
    expect(checks).not_to_be_in_viewport()
    page.get_by_text("See the checks").click()
    expect(checks).to_be_in_viewport()
    page.keyboard.press("c")
    expect(step).to_be_in_viewport()
    page.keyboard.press("c")
    expect(checks).to_be_in_viewport()
    page.click("#jump")
    expect(step).to_be_in_viewport()


def test_a_gate_writes_its_verdict_above_its_trials(read, agentgym, library):
    suite = with_tasks(library, a={}, b={}, c={})
    baseline = evaluate(suite, "reference", trials=4)
    command = ["gate", suite, "--agent", "flaky:1", "--baseline", baseline.id]
    command += ["--html", "report.html", "--user"]
    printed = agentgym(*command, "scripted", status=1).stdout
    page = read(None)
    assert texts(page, "h1") == [printed.splitlines()[0]]
    assert texts(page, "h1")[0].startswith("BLOCK")
    assert texts(page, "#gate li")[0] in printed
    page.click("#tasks a.failed")
    expect(page.locator(".verdict")).to_be_visible()

    agentgym(*command, "none", status=3)  # which plays nothing
    assert texts(read(None), "h1")[0].startswith("INCONCLUSIVE")


def test_the_command_writes_the_page_and_keeps_its_output_and_status(agentgym, mixed):
    result = agentgym("report", "--html", "out/r é.html", "--json", status=3)
    assert result.stdout == agentgym("report", "--json", status=3).stdout
    assert mixed.id in Path("out/r é.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("target", "message"),
    [(".agentgym/ledger.db", "is the ledger"), (".agentgym", "cannot write"), ("", "cannot write")],
)
def test_a_bad_target_is_refused_and_nothing_is_lost(agentgym, target, message):
    evaluate(LIBRARY, good_agent)
    assert message in agentgym("report", "--html", target, status=2).stderr
    agentgym("report")


def test_a_run_past_the_limit_is_refused():
    run = evaluate(LIBRARY, good_agent)
    huge = Run(
        run.ledger,
        run.ledger.add_run(replace(run.spec, tasks=dict.fromkeys(run.spec.tasks, 100_001))),
    )
    with pytest.raises(ag.InputError, match="at most 100,000 trials"):
        write_html(huge, "report.html")
