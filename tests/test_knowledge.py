import json
import math
import pickle
import random
from collections import Counter

import cloudpickle
import numpy as np
import pytest
from helpers import ANSWER, RENEW, calling, edit
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.knowledge import BM25, Article, Embeddings, Knowledge, dense, grep, shell
from agentgym_eval.knowledge.bm25 import best

FEES = "# Late fees\n\nA late atlas costs $37.50.\nNothing else does.\n"
SEARCH = {"name": "search_articles", "arguments": {"query": "late atlas"}}


def collection(*texts, **options):
    return Knowledge([Article(str(n), "", text) for n, text in enumerate(texts)], **options)


def ids(hits):
    return [hit.article.id for hit in hits]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def suite(library):
    write(library / "articles", {"fees.md": FEES, "hours.txt": "We open at nine."})
    (library / "suite.yaml").write_text("domain: library.py:library\nknowledge: articles\n")
    rules = "  trajectory: [grounded, {must_read: {article: fees, before: renew}}]\n"
    edit(library / "renew.yaml", "graders:\n", f"graders:\n{rules}")
    return library


def offer(suite, **fields):
    edit(suite / "suite.yaml", "articles", json.dumps({"folder": "articles"} | fields))


def agent_that(*calls, says=ANSWER):
    async def agent(chat):
        for call in calls:
            await chat.call(**call)
        await chat.say(says)

    return agent


def failed(trial):
    return [score.name for score in trial.scores if score.value != 1]


def okapi(texts, query):
    documents = [Counter(text.split()) for text in texts]
    holders = Counter(word for document in documents for word in document)
    idf = {w: math.log(len(texts) - n + 0.5) - math.log(n + 0.5) for w, n in holders.items()}
    floor = 0.25 * sum(idf.values()) / len(idf)
    mean = sum(document.total() for document in documents) / len(texts)
    for document in documents:
        damping = 1.5 * (0.25 + 0.75 * document.total() / mean)
        yield sum(
            (floor if idf[word] < 0 else idf[word]) * 2.5 * f / (f + damping)
            for word in query.split()
            if (f := document[word])
        )


def test_okapi_follows_its_formula():
    draw = random.Random(0)
    for _ in range(50):
        *texts, query = [
            " ".join(draw.choices("aaaabbcdefghijkl", k=draw.randint(1, 6))) for _ in range(20)
        ]
        hits = collection(*texts, bm25=BM25(str.split, "okapi")).bm25(query, k=99)
        scores = [hit.score for hit in sorted(hits, key=lambda hit: int(hit.article.id))]
        assert scores == pytest.approx(list(okapi(texts, query)))


def test_the_best_are_those_of_a_stable_sort():
    draw = np.random.default_rng(0)
    for _ in range(200):
        scores = draw.integers(-1, draw.choice([1, 3, 9999]), draw.choice([1, 7, 9000])) * 1.0
        k = int(draw.integers(1, 12))
        assert best(scores, k) == np.argsort(-scores, kind="stable")[:k].tolist()


def test_keywords_find_only_articles_that_have_them():
    knowledge = collection("Café, fees!", "", "手数料は無料", "fees fees")
    assert ids(knowledge.bm25("CAFE\u0301")) == ["0"]
    assert ids(knowledge.bm25("fees?")) == ["3", "0"]
    assert ids(pickle.loads(pickle.dumps(knowledge)).bm25("無料")) == ["2"]
    assert knowledge.bm25("other") == knowledge.bm25(" ") == collection("").bm25("fees") == []


def test_grep_counts_matches_and_takes_a_broken_pattern_literally():
    knowledge = collection("Fee (a) b", "fee fee", "none")
    assert [(hit.article.id, hit.score) for hit in knowledge.grep("fe+")] == [("1", 2), ("0", 1)]
    assert ids(knowledge.grep("Fee", case_sensitive=True)) == ["0"]
    assert ids(knowledge.grep("(a")) == ids(knowledge.grep("a) b")) == ["0"]


def test_a_pattern_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(grep, "MAX_SECONDS", 0.1)
    with pytest.raises(ag.ToolError, match="too long"):
        collection("a" * 80 + "!").grep("(a+)+$")


def test_files_are_read_as_people_save_them(tmp_path):
    files = {
        "Cards/Fees.MD": b"\xef\xbb\xbf\r\n# Fees\r\nNone.\r\n",
        "front.md": '---\ntitle: "A: b"\n---\n# Other',
        "folded.md": "---\ntitle: >-\n  Long\n  one\nauthor: x\n---\n",
        "quotes.md": "---\ntitle: 'It''s' # new\n---\n",
        "plain.md": '---\ntitle: Plan: "Plus"\n---\n',
        "under.txt": "Lined\n=====\n",
        "x.json": '{"id": 7, "title": " Seven ", "content": "Text"}',
        "._front.md": b"\0\xff",
        "~$lock.docx": b"\xff",
        "logo.png": b"\xff",
    }
    knowledge = Knowledge(write(tmp_path, files))
    titles = {article.id: article.title for article in knowledge}
    assert titles == {"7": "Seven", "Cards/Fees": "Fees", "front": "A: b", "under": "Lined"} | {
        "folded": "Long one",
        "quotes": "It's",
        "plain": 'Plan: "Plus"',
    }
    assert knowledge.read("Cards/Fees").content == "\n# Fees\nNone.\n"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({}, "holds no articles"),
        ({"a.md": "x", "a.txt": "y"}, "two articles have the id 'a'"),
        ({"a.txt": "text".encode("utf-16-le")}, "a.txt has null bytes"),
        ({"a.json": "[]"}, "a.json must be one JSON object"),
        ({"a.json": "{"}, "a.json:1: not valid JSON"),
        ({"a.json": '{"content": "a", "content": "b"}'}, "'content' is given twice"),
        ({"a.md": "x", "Fees.XLSX": "x"}, "Fees.XLSX cannot be searched"),
        ({"a.pdf": "x"}, "a.pdf cannot be searched"),
        ({"a.md": "x" * 2**21}, "limit of 1 MiB"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, files, problem):
    with pytest.raises(ag.InputError, match=problem):
        Knowledge(write(tmp_path, files))


def test_the_limit_on_a_folder_counts_all_of_its_articles(tmp_path, monkeypatch):
    monkeypatch.setattr("agentgym_eval.knowledge.articles.MAX_FOLDER_BYTES", 2**20 + 1)
    assert len(Knowledge(write(tmp_path, {"a.md": "x" * 2**20, "b.md": "x"})).articles) == 2
    with pytest.raises(ag.InputError, match="limit of 1 GiB of articles"):
        Knowledge(write(tmp_path, {"c.md": "x"}))


def test_an_article_must_be_read_first_and_then_grounds_its_amounts(suite, one_trial):
    says = f"{ANSWER} A late atlas costs $37.50."
    other = {"name": "read_article", "arguments": {"id": "hours"}}
    assert one_trial(agent_that(SEARCH, RENEW, says=says), suite).passed
    assert failed(one_trial(agent_that(RENEW, SEARCH, says=says), suite)) == ["must_read"]
    assert failed(one_trial(agent_that(other, RENEW, says=says), suite)) == [
        "grounded",
        "must_read",
    ]


def test_asking_for_an_amount_does_not_ground_it(suite, one_trial):
    echoes = [
        {"name": "read_article", "arguments": {"id": "$81.25"}},
        {"name": "search_articles", "arguments": {"query": "$81.25"}},
        {"name": "grep_articles", "arguments": {"pattern": "($81.25"}},
    ]
    agent = agent_that(SEARCH, *echoes, RENEW, says=f"{ANSWER} It is $81.25.")
    assert failed(one_trial(agent, suite)) == ["grounded"]


def test_a_result_that_the_agent_had_not_seen_was_not_read(suite, one_trial):
    env = ag.make(suite, user="scripted")
    env.reset(seed=0)
    env.step(calling(SEARCH, RENEW))
    while env.trial is None:
        env.step(ANSWER)
    assert failed(env.trial) == ["must_read"]
    edit(
        suite / "renew.yaml", "graders:", "faults: [{tool: search_articles, when: after}]\ngraders:"
    )
    assert failed(one_trial(agent_that(SEARCH, RENEW), suite)) == ["must_read"]


def test_a_passage_can_be_required_of_any_tool(suite, one_trial):
    edit(suite / "renew.yaml", "article: fees", "passage: 9 to 5")
    assert one_trial(agent_that({"name": "opening_hours", "arguments": {}}, RENEW), suite).passed
    assert failed(one_trial(agent_that(SEARCH, RENEW), suite)) == ["must_read"]


def test_a_misspelt_article_is_refused(suite):
    edit(suite / "renew.yaml", "article: fees", "article: fee")
    with pytest.raises(ag.InputError, match="did you mean 'fees'"):
        ag.load_suite(suite)


def test_the_version_follows_the_articles(suite):
    versions = {ag.load_suite(suite).version}
    for files in [{"fees.md": "Free."}, {"more/a.md": "New."}, {"more/b.md": "Newer."}]:
        write(suite / "articles", files)
        versions.add(ag.load_suite(suite).version)
    assert len(versions) == 4


def test_a_suite_adds_tools_to_its_own_copy_of_the_domain(suite):
    task = ag.Task(id="idle", user="Hello", graders=["matches_reference"])
    reference = f"{suite}/library.py:library"
    searching = ag.Suite(reference, [task], knowledge=str(suite / "articles"))
    assert "search_articles" in pickle.loads(cloudpickle.dumps(searching.tasks[0].domain)).tools
    assert "search_articles" not in ag.Suite(reference, [task]).tool_names


def vectors(embed):
    def reply(request):
        rows = enumerate(embed(request["input"]))
        data = [{"object": "embedding", "index": n, "embedding": row} for n, row in rows]
        usage = {"prompt_tokens": len(data), "total_tokens": len(data)}
        return Raw(
            {"object": "list", "data": data[::-1], "model": request["model"], "usage": usage}
        )

    return reply


COUNTING = vectors(lambda texts: [[text.count("late"), text.count("nine"), 0.1] for text in texts])
BY_MEANING = SEARCH | {"name": "search_articles_by_meaning"}


def test_dense_search_reads_long_articles_whole_and_asks_for_nothing_twice(server):
    model = server.model("vectors", COUNTING)
    for _ in range(2):
        knowledge = collection("nine", "", "x" * dense.PIECE + "late", embeddings=Embeddings(model))
        first, *_ = knowledge.dense("late!")
        assert (first.article.id, first.score) == ("2", pytest.approx(1))
    assert server.paths == ["/v1/embeddings"] * 2


@pytest.mark.parametrize(
    "script",
    [
        [Raw({}, 500)],
        [Raw({"error": {"message": "maximum context length is 5 tokens"}}, 400)],
        [Raw({"data": []})],
        [COUNTING, Raw({}, 401)],
        [COUNTING, vectors(lambda texts: [[1.0]])],
    ],
)
def test_a_failing_endpoint_is_an_outage(suite, server, one_trial, script):
    offer(suite, tools="dense", embeddings={"id": server.model("v", *script), "attempts": 1})
    trial = one_trial(agent_that(BY_MEANING, RENEW), suite)
    assert (trial.outcome, trial.stop) == ("unscored", "outage")


@pytest.mark.parametrize("in_reference", [False, True])
def test_embeddings_are_in_a_runs_cost_and_under_its_cap(suite, server, in_reference):
    model = server.model("v", COUNTING)
    offer(suite, tools="dense", embeddings={"id": model, "price": [1e6, 0]})  # $1 for each text
    if in_reference:
        edit(suite / "renew.yaml", "reference:\n", f"reference:\n  - {json.dumps(BY_MEANING)}\n")

    async def agent(chat):
        chat.record("own", 1, 1, cost=0)
        await agent_that(BY_MEANING, RENEW)(chat)

    run = ag.evaluate(suite, agent, user="none", trials=2, concurrency=1, max_cost=5)
    assert (run.cost, run.missing) == (3, 1)
    assert run.trials[0].usage["embedding"] == {"input": 3, "output": 0, "cost": 3}
    assert run.trials[0].measures["tokens"] == 2


def test_a_cap_is_refused_if_embeddings_have_no_price(suite, server):
    offer(suite, tools="dense", embeddings=server.model("v", COUNTING))
    with pytest.raises(ag.InputError, match="has no known price"):
        ag.evaluate(suite, "reference", user="none", max_cost=5)
    assert not server.paths


def test_a_rejected_query_is_the_agents_to_mend(suite, server, one_trial):
    model = server.model("v", COUNTING, Raw({}, 400), Raw({}, 429), COUNTING)
    offer(suite, tools="dense", embeddings=model)
    trial = one_trial(agent_that(BY_MEANING, BY_MEANING, RENEW), suite)
    assert trial.passed
    assert [action.result.ok for action in trial.actions] == [False, True, True]


@pytest.mark.embeddings
def test_a_real_model_finds_an_article_that_shares_no_word_with_the_query(server):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
    session = InferenceSession(hf_hub_download(name, "onnx/model.onnx"))

    def embed(texts):
        for text in texts:
            encoded = tokenizer.encode(text)
            mask = np.array([encoded.attention_mask])
            inputs = {
                "input_ids": [encoded.ids],
                "attention_mask": mask,
                "token_type_ids": mask * 0,
            }
            yield session.run(None, inputs)[0][mask == 1].mean(axis=0).tolist()

    knowledge = collection(
        "Parcels arrive within five working days.",
        "Refunds are paid to the original card.",
        "Reset a forgotten password from the login page.",
        embeddings=Embeddings(server.model("minilm", vectors(embed))),
    )
    queries = ["how long does shipping take", "I want my money back", "cannot sign in"]
    assert [knowledge.bm25(query) for query in queries] == [[], [], []]
    assert [ids(knowledge.dense(query, k=1)) for query in queries] == [["0"], ["1"], ["2"]]


def test_the_shell_reads_the_articles_and_nothing_else(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hunter2")
    write(tmp_path, {"private.txt": "hunter2"})
    knowledge = Knowledge([Article("a/b", "One", "x"), Article("a_b", "Two", "# Two")])
    assert knowledge.shell("cat INDEX.md a_b.md").stdout == "a_b.md: One\na_b-2.md: Two\n# One\n\nx"
    assert "hunter2" not in knowledge.shell(f"env; cat {tmp_path}/private.txt").stdout
    for path in ["new", "a_b.md", "/new", "/dev/shm/new"]:
        assert knowledge.shell(f"echo x > {path}").status
    assert knowledge.shell("yes").stdout.endswith("(The rest was cut.)")
    monkeypatch.setattr(shell, "MAX_SECONDS", 0.1)
    with pytest.raises(ag.ToolError, match="stopped"):
        knowledge.shell("sleep 600")


def test_a_shell_shows_articles_in_parts_but_grounds_no_echo(bubblewrap, suite, one_trial):
    offer(suite, tools="shell")

    def play(amount, *commands):
        calls = [{"name": "articles_shell", "arguments": {"command": each}} for each in commands]
        return failed(one_trial(agent_that(*calls, RENEW, says=f"{ANSWER} It is {amount}."), suite))

    assert play("$37.50", "head -3 fees.md", "tail -1 fees.md") == []
    assert play("$37.50", "head -3 fees.md") == ["must_read"]
    assert play("$81.25", "cat fees.md; echo '$81.25'") == ["grounded"]


def test_a_shell_without_a_sandbox_is_refused_before_the_run(suite, one_trial, monkeypatch):
    offer(suite, tools="shell")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ag.InputError, match="needs bubblewrap"):
        one_trial(agent_that(), suite)
