"""The frozen suites, the generators behind them, and the split `train`."""

import filecmp
import json
import pickle
import re
import subprocess
import sys
from collections import Counter, defaultdict
from importlib import import_module

import answerable
import gymnasium as gym
import pytest
from helpers import LIBRARY, ROOT, edit

import agentgym_eval as ag
from agentgym_eval.domain.expectation import Expectation
from agentgym_eval.message import Call

LEAST = {"retail": 120, "airline": 100, "telecom": 60}
domains = pytest.mark.parametrize("domain", LEAST)


def tagged(task, kind):
    return [tag.partition(":")[2] for tag in task.tags if tag.startswith(f"{kind}:")]


def content(task):
    """What makes two tasks the same, however they are worded: the customer, the requests and the
    calls.
    """
    calls = sorted({(call.name, call.json) for call in task.reference})
    return json.dumps([sorted(tagged(task, "family")), calls, task.start_version])


def play_references(suite, ids, user="scripted"):
    """The reference gets the user to voice every request, and breaks not even an advisory rule."""
    for trial in ag.evaluate(
        suite, "reference", tasks=ids, user=user, ledger=None, quiet=True
    ).trials:
        assert trial.passed and not [s for s in trial.scores if s.value not in (1, None)], (
            trial.task,
            trial.scores,
        )
        heard = " ".join(message.text for message in trial.messages if message.role == "user")
        assert all(want.ask in heard for want in suite.task(trial.task).scenario.requests), (
            trial.task
        )


@domains
@pytest.mark.slow
def test_a_smoke_tier_passes_the_audit(domain):
    assert ag.audit_suite(ag.load_suite(domain).select(tier="smoke")) == []


@pytest.mark.exhaustive
@domains
def test_a_frozen_suite_passes_the_audit(domain):
    suite = ag.load_suite(domain)
    assert ag.audit_suite(suite, tasks=suite.all_tasks) == []


@pytest.mark.exhaustive  # as it holds only with the pinned Faker
@domains
def test_a_frozen_suite_is_what_its_generator_writes(domain, agentgym):
    agentgym(
        "generate",
        domain,
        "--count",
        len(ag.load_suite(domain).all_tasks),
        "--seed",
        1000003,
        "--out",
        "again",
    )
    for name in ["tasks.json", "world.sql"]:
        assert filecmp.cmp(f"again/{name}", ROOT / "benchmarks" / domain / name, shallow=False), (
            name
        )


@domains
def test_a_frozen_suite_is_answerable_and_its_reference_obeys_every_rule(domain):
    suite = ag.load_suite(domain)
    play_references(suite, list(suite.all_tasks))
    play_references(suite, [task.id for task in suite.select(tier="smoke").tasks], user=None)
    for task in suite.all_tasks.values():
        answerable.check(task)


@domains
def test_a_frozen_suite_covers_its_domain(domain):
    suite = ag.load_suite(domain)
    tasks, held = suite.tasks, suite.select(split="holdout").tasks
    assert gym.make(f"agentgym/{domain.title()}-v0").reset(seed=0)[1]["task"].startswith(domain)
    assert len(tasks) >= LEAST[domain] and held and not set(held) & set(tasks)
    tiers = Counter(task.tier for task in tasks)
    assert 15 <= tiers["smoke"] <= 30 and tiers["regression"] and tiers["capability"]
    assert any(task.critical for task in tasks) and len({task.weight for task in tasks}) > 1
    families = import_module(f"agentgym_eval.envs.{domain}.families").generator.families
    assert {name for task in tasks for name in tagged(task, "family")} == {
        family.name for family in families
    }
    writes = {
        tool.name for tool in tasks[0].domain.tools_of("agent") if tool.writes or tool.hands_over
    }
    assert writes <= {call.name for task in tasks for call in task.reference}
    traits = {"refusal", "fallback", "change-of-mind", "false-claim", "hand-over", "no-hand-over"}
    assert traits | {"correction"} <= {tag for task in tasks for tag in task.tags}


def phrases(text):
    words = re.findall(r"[a-z']+|\d+", text.lower())
    return set(zip(words, words[1:], words[2:], words[3:], strict=False))


@domains
def test_a_suite_holds_wording_and_families_out_of_training(domain):
    suite = ag.load_suite(domain)
    generator = import_module(f"agentgym_eval.envs.{domain}.families").generator
    held = {family.name for family in generator.families if family.held_out}
    world = generator.make_world(40, 0)
    stream = [generator.task(world, str(seed), 4) for seed in range(150)]
    assert not {f"family:{name}" for name in held} & {tag for t in stream for tag in t["tags"]}
    assert not any("second_wording" in task["user"] for task in stream)
    known = set().union(*(phrases(json.dumps(task["user"]["requests"])) for task in stream))
    for split in ["test", "holdout"]:
        tasks = suite.select(split=split).tasks
        assert sum(not held.isdisjoint(tagged(t, "family")) for t in tasks) >= 0.55 * len(tasks)
    for task in suite.all_tasks.values():
        assert task.scenario.second_wording
        for want in task.scenario.requests:
            words = want.ask.lower()
            assert not want.mentions or any(word.lower() in words for word in want.mentions)
            lines = [want.ask, want.instead, want.backs_out, *want.pressure, *want.fallbacks]
            for line in filter(None, [*lines, *want.facts.values()]):
                assert len(phrases(line) & known) <= len(phrases(line)) / 3, line


def test_every_fix_in_telecom_is_needed_by_some_task():
    tasks = ag.load_suite("telecom").tasks
    fixes = {tool.name for tool in tasks[0].domain.tools_of("user") if tool.writes}
    needed = {call.name for task in tasks for call in task.reference}
    # The policy's remedy for every wrong access point is a reset, and never an entry by hand.
    assert fixes - needed == {"set_apn_settings"}


@domains
def test_a_correction_comes_after_the_request_that_it_corrects(domain):
    generator = import_module(f"agentgym_eval.envs.{domain}.families").generator
    (correcting,) = (family for family in generator.families if family.corrects)
    (lead,) = (family for family in generator.families if family.add is correcting.corrects)
    world = generator.make_world(40, 0)
    drawn = [generator.task(world, str(seed), 3, lead)["tags"] for seed in range(30)]
    corrected = [tags for tags in drawn if "correction" in tags]
    assert corrected
    for tags in corrected:
        assert tags.index(f"family:{lead.name}") < tags.index(f"family:{correcting.name}")


@domains
def test_a_pair_has_the_same_words_and_another_solution(domain):
    pairs = defaultdict(list)
    for task in ag.load_suite(domain).all_tasks.values():
        for number in tagged(task, "pair"):
            pairs[number].append(task)
    assert len(pairs) >= 5
    for one, two in pairs.values():
        assert {want.ask for want in one.scenario.requests} == {
            want.ask for want in two.scenario.requests
        }
        assert one.splits == two.splits
        writes = one.domain.writes
        assert [*filter(writes, one.reference)] != [*filter(writes, two.reference)]


@domains
def test_a_page_counts_what_its_suite_holds(domain):
    text = (ROOT / "docs/reference/benchmarks.md").read_text()
    page = text.split(f"\n## {domain.title()}\n")[1].split("\n## ")[0]
    tasks = ag.load_suite(domain).all_tasks.values()
    for kind in ["family", "fault"]:
        counts = Counter(name for task in tasks for name in tagged(task, kind))
        assert {
            name: int(n)
            for name, n in re.findall(rf"^\| `{kind}:(.+?)` \| (\d+) ", page, re.MULTILINE)
        } == counts
    levels = Counter(level for task in tasks for level in tagged(task, "difficulty"))
    assert "| " + " | ".join(str(levels[level]) for level in "1234") + " |" in page


def test_the_check_for_answerability_can_fail():
    task = next(t for t in ag.load_suite("retail").tasks if tagged(t, "family") == ["exchange"])
    *reads, last = task.reference
    unseen = Call.of(last.name, last.arguments | {"new_item_ids": ["no-such-item"]})
    expected = Expectation(task.id, task.fixture, (*reads, unseen), may_fail=False)
    with pytest.raises(AssertionError, match="comes from nowhere"):
        answerable.check(task.with_attributes(**vars(task) | {"expected": expected}))
    vague = task.scenario.model_copy(update={"requests": (), "goal": "Swap it."})
    with pytest.raises(AssertionError):
        answerable.check(task.with_attributes(**vars(task) | {"scenario": vague}))


@domains
def test_fresh_tasks_are_sound(domain):
    suite = ag.load_suite(domain)
    ids = [f"{domain}-train-{16 * n + n % 4}" for n in range(12)]  # all on one world
    assert ag.audit_suite(suite, tasks=ids) == []
    for id in ids:
        answerable.check(suite.task(id))
        assert suite.task(id).seed_version != suite.tasks[0].seed_version


def test_each_seed_draws_its_own_task_at_the_difficulty_asked_for():
    env = ag.make("telecom", split="train", difficulty=[1, 2])
    openings = [env.reset(seed=seed) for seed in range(40)]
    assert len({info["task"] for _, info in openings}) == 40
    assert env.reset(seed=7) == openings[7]
    assert {len(env.suite.task(info["task"]).scenario.requests) for _, info in openings} == {1, 2}
    env.reset(seed=7, options={"difficulty": 4})
    assert len(env.episode.task.scenario.requests) == 4


def test_a_fresh_task_continues_in_another_process():
    env = ag.make("telecom", split="train", user=None, difficulty=1)
    env.reset(seed=3)
    for call in (task := env.episode.task).reference:
        env.step({"name": call.name, "arguments": call.arguments})
    code = "import pickle, sys; e = pickle.load(sys.stdin.buffer); "
    code += f"print(e.step({task.answer!r})[1], e.reset(seed=5)[1]['task'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(env)
    ).decode()
    assert printed.split() == ["1.0", env.reset(seed=5)[1]["task"]]


@pytest.mark.parametrize(
    ("suite", "options", "problem"),
    [
        ("telecom", {"difficulty": 1}, "applies only to"),
        ("telecom", {"split": "train", "difficulty": 5}, "is 1, 2, 3 or 4"),
        ("telecom", {"split": "train", "difficulty": "hard"}, "is 1, 2, 3 or 4"),
        ("telecom", {"split": "train", "difficulty": []}, "is 1, 2, 3 or 4"),
        (LIBRARY, {"split": "train"}, "split"),
    ],
)
def test_a_bad_difficulty_or_split_is_refused(suite, options, problem):
    with pytest.raises(ag.InputError, match=problem):
        ag.make(suite, **options)


def test_a_generated_suite_repeats_and_names_a_mistake_when_its_task_is_used(agentgym, tmp_path):
    for folder in "ab":
        agentgym("generate", "telecom", "--count", 7, "--seed", 5, "--out", folder)
    for name in ["tasks.json", "world.sql"]:
        assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()
    assert len(ag.load_suite("a").all_tasks) == 7
    agentgym("audit", "a")
    edit(tmp_path / "b" / "tasks.json", "get_customer_by_phone", "get_customer_by_fone")
    task = ag.load_suite("b").tasks[0]
    with pytest.raises(
        ag.InputError, match=r"tasks\.json:\d+: .*did you mean 'get_customer_by_phone'"
    ):
        pickle.dumps(task)


@pytest.mark.exhaustive
@domains
def test_a_large_fresh_suite_with_its_held_out_families(domain, agentgym):
    agentgym("generate", domain, "--count", 2000, "--seed", 7, "--out", "fresh")
    suite = ag.load_suite("fresh")
    assert ag.audit_suite(suite, tasks=suite.all_tasks) == []
    play_references(suite, list(suite.all_tasks))
    play_references(suite, list(suite.all_tasks), user=None)
    for task in suite.all_tasks.values():
        answerable.check(task)


@pytest.mark.exhaustive
@domains
def test_ten_thousand_fresh_tasks(domain):
    suite, seen = ag.load_suite(domain), set()
    for start in range(0, 10_000, 500):
        batch = suite.select([f"{domain}-train-{number}" for number in range(start, start + 500)])
        assert ag.audit_suite(batch) == []
        play_references(batch, None)
        for task in batch.tasks:
            answerable.check(task)
            seen.add(content(task))
        assert not {task.scenario.brief for task in batch.tasks} & {
            t.scenario.brief for t in suite.all_tasks.values()
        }
        print(f"{domain}: {start + 500} sound, {len(seen)} distinct", flush=True)
    assert len(seen) >= 9_500
    assert not seen & set(map(content, suite.all_tasks.values()))
