import json
import shutil

import pytest
import yaml
from helpers import edit

import agentgym_eval as ag
from agentgym_eval.text.facts import mentions


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (
            "reference:\n  - {",
            "refrence:\n  - {",
            r"renew.yaml:3: refrence: .* did you mean 'reference'",
        ),
        ("{goal:", "{gaol:", r"renew.yaml:2: user.gaol: .* did you mean 'goal'"),
        (
            "name: renew,",
            "name: renev,",
            r"renew.yaml:5: reference\[1\]: unknown tool 'renev'; did you mean 'renew'",
        ),
        (
            "says: 5",
            "say: 5",
            r"renew.yaml:9: graders.outcome\[1\]: unknown grader 'say'; did you mean 'says'",
        ),
        ("says: 5", "says: []", r"renew.yaml:9: graders.outcome\[1\].says: .* at least 1"),
        ("says: 5", "says: #W", r"renew.yaml:9: 'says' has no value .* needs quotes"),
        ("- says: 5", "- 5", r"renew.yaml:9: .* should be a grader"),
        ("id: renew", "id: renew\nid: again", r"renew.yaml:2: 'id' is given twice"),
        ("id: renew", "trials: 2", r"'id' is missing"),
        ("id: renew", "id: renew\ntrials: 0", r"renew.yaml:2: trials: .* greater than 0, not 0"),
        (
            "id: renew",
            "id: renew\ndomain: retale",
            r"renew.yaml:2: domain: .* did you mean 'retail'",
        ),
        ("  outcome:", "\toutcome:", "renew.yaml:7: .* not tabs"),
        ("weeks: 2}}", "weeks: 2}", r"renew.yaml:\d: while parsing"),
        ("    - matches_reference\n    - says: 5", "    []", "no required grader"),
        (
            "loan_id: L7",
            "loan_id: L8",
            "task renew is broken: reference call 2, renew: Error: renewed too often",
        ),
        ("id: renew", "id: " + "[" * 200 + "]" * 200, "limit of 100 levels"),
        (
            "id: renew",
            "id: &loop [*loop]",
            r"renew.yaml:1: \*loop names no &anchor that ends before it",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_in_a_task_file_is_named(library, old, new, error):
    edit(library / "renew.yaml", old, new)
    with pytest.raises(ag.InputError, match=error):
        ag.make(library)


def test_two_tasks_cannot_share_an_id(library):
    shutil.copy(library / "renew.yaml", library / "second.yml")
    with pytest.raises(ag.InputError, match=r"second.yml:1: id: another task"):
        ag.load_suite(library)


def test_yaml_keeps_zip_codes_words_and_dates_as_written(library):
    edit(
        library / "renew.yaml",
        '{card: "40112"}',
        "{zip: 01234, country: no, due: 2027-03-14, at: 12:30, id: 1e3}",
    )
    facts = ag.load_suite(library).tasks[0].scenario.facts
    assert facts == {
        "zip": "01234",
        "country": "no",
        "due": "2027-03-14",
        "at": "12:30",
        "id": "1e3",
    }


def test_how_files_are_saved_and_laid_out_does_not_change_the_version(library):
    version = ag.load_suite(library).version
    for file in library.glob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert (
        ag.load_suite(library).version == ag.load_suite(library / "renew.yaml").version == version
    )
    (library / "tasks").mkdir()
    (library / "tasks" / "ALL.JSON").write_text(
        json.dumps([yaml.safe_load((library / "renew.yaml").read_bytes())])
    )
    assert (
        ag.load_suite(library).version
        == ag.load_suite(library / "tasks" / "ALL.JSON").version
        == version
    )


def test_versions_follow_content_and_keep_graders_apart(library):
    before = ag.load_suite(library)
    edit(library / "renew.yaml", "says: 5", "says: five")
    regraded = ag.load_suite(library)
    edit(library / "library.sql", "Atlas", "Globe")
    reseeded = ag.load_suite(library)
    assert before.version == regraded.version != reseeded.version
    assert before.grader_version != regraded.grader_version == reseeded.grader_version


@pytest.mark.parametrize(
    ("text", "fact", "found"),
    [
        ("It is $1,250.00.", "1250", True),
        ("It is 1250", "$1,250", True),
        ("We have **10** kinds", "10", True),
        ("5-7 days", "7", True),
        ("a balance of -$16.63", "-16.63", True),
        ("Due 14  MARCH, 2027", "14 March 2027", True),
        ("We have 100", "10", False),
        ("It is 10.5 or 3.10", "10", False),
        ("It is 10.5kg", "10", False),
        ("It is 1,250", "250", False),
        ("Order #W10 on 2024-05-10 at 10:30", "10", False),
        ("a balance of 16.63", "-16.63", False),
        ("zip 2860", "02860", False),
        ("a scattering", "cat", False),
    ],
)
def test_facts_match_by_value_or_as_whole_words(text, fact, found):
    assert mentions(text, fact) is found


def test_listing_every_number_tells_nothing(one_trial):
    trial = one_trial(lambda chat: " ".join(map(str, range(200))))
    assert "only given among" in trial.scores[1].reason


@pytest.mark.parametrize(
    ("sql", "error"), [("", "has no tables"), ("CREATE\0", "null character"), ("CRATE", "syntax")]
)
def test_a_broken_seed_is_refused(library, sql, error):
    (library / "library.sql").write_text(sql)
    with pytest.raises(ag.InputError, match=error):
        ag.load_suite(library)
