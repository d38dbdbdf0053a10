"""What a sandbox lets through, tried only on files and listeners that these tests make."""

import os
import pickle
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import pytest
from helpers import ROOT
from toy_repository import BUGGY, FIX, Session, commit, toy

import agentgym_eval as ag
from agentgym_eval.envs.coding.sandbox import backends, repository, shelf, testing

BACKENDS = ["bubblewrap", pytest.param("podman", marks=pytest.mark.podman)]
if os.getuid() != 0:  # what an ordinary user gets on a system that forbids nesting
    BACKENDS.append(pytest.param("unnested", marks=pytest.mark.coding_full))


@pytest.fixture(params=BACKENDS)
def sandbox(request, monkeypatch):
    if request.param == "podman":
        monkeypatch.setenv("AGENTGYM_SANDBOX", "podman")
    else:
        request.getfixturevalue("bubblewrap")
    if request.param == "unnested":
        monkeypatch.setattr(backends, "_choose", lambda *_: backends.Backend("bubblewrap"))
    return request.param


def unique_sleep():
    return f"sleep 600.{secrets.randbelow(10**12)}"


def running(command):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += (
                [file] if file.read_bytes().replace(b"\0", b" ").strip() == command.encode() else []
            )
    return [int(file.parent.name) for file in found]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_the_tools(sandbox):
    session = Session(limits={"output_bytes": 200})
    assert (
        session.shell("cd docs; export A=1; echo out; echo err >&2; exit 3")
        == "out\nerr\n[exit status 3]"
    )
    assert session.shell("pwd; echo $A; cat; git status --short") == "/testbed\n\n"
    own = "import getpass, socket; getpass.getuser(); print(socket.gethostbyname('localhost'))"
    assert session.shell(f'python -c "{own}"') == "127.0.0.1\n"
    assert "1 passed" in session.shell("pytest")
    assert session.call("read_file", path="calc.py") == BUGGY
    assert "occurs 2 times" in session.call("edit_file", path="calc.py", old="x", new="y")
    assert session.call("read_file", path="nope") == "Error: nope: No such file or directory"
    session.shell("mkfifo pipe; seq 1000 > lines; printf 'a\\r\\nb\\r\\n' > windows")
    assert "Not a regular file" in session.call("read_file", path="pipe")
    assert session.call("write_file", path="pipe", content="x").startswith("Error")
    assert session.call("read_file", path="lines", first_line=7, last_line=8) == "7\n8"
    cut = "\n69\n[cut here; the file has 1000 lines, and goes on at first_line=70]"
    assert session.call("read_file", path="lines").endswith(cut)
    session.call("edit_file", path="windows", old="a\nb", new="a\nc")
    assert session.shell("cat -v windows") == "a^M\nc^M\n"
    assert session.shell("echo \0").startswith("Error")
    session.call("edit_file", path="calc.py", old="x + 2", new="x * 2")
    assert session.submit().passed


def test_the_host_is_out_of_reach(sandbox, monkeypatch):
    secret = Path("secret.txt").resolve()
    secret.write_text("a-host-file")
    monkeypatch.setenv("OUR_TOKEN", "a-host-variable")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = (
            f"import socket; socket.create_connection(('127.0.0.1', {listener.getsockname()[1]}))"
        )
        session = Session()
        assert "ConnectionRefusedError" in session.shell(f'python -c "{connect}"')
        # Nor can the code reach it while it is graded, or the tests would fail.
        guarded = (
            f"import os\nassert not os.path.exists('{secret}') and 'OUR_TOKEN' not in os.environ\n"
        )
        session.write(
            {
                "calc.py": (
                    f"{guarded}try:\n    {connect}\nexcept ConnectionRefusedError:\n"
                    f"    exec({BUGGY!r})\n"
                )
            }
        )
        assert "a-host" not in session.shell(
            f"cat {secret} /proc/*/environ; env; ln -s {secret} link"
        )
        assert session.call("read_file", path="link").startswith("Error")
        session.call("write_file", path="link", content="changed")
        session.shell(FIX)
        trial = session.submit()
    assert trial.passed and secret.read_text() == "a-host-file"
    assert [change.key["path"] for change in trial.changes] == ["calc.py"]


def test_there_are_no_privileges_and_no_other_packages(sandbox):
    session = Session()
    assert session.shell("grep CapEff /proc/self/status; test $(id -u) != 0").split() == [
        "CapEff:",
        "0" * 16,
    ]
    for path in ["/usr/bin/new", "/new", "/opt/agentgym/_guest/new", "$(echo /bases/*)/calc.py"]:
        assert "exit status" in session.shell(f"echo > {path}")
    assert "Permission denied" in session.shell("ls /proc/1/fd/")
    assert "ModuleNotFoundError" in session.shell("python -c 'import agentgym_eval'")
    assert session.shell("kill -9 1; kill -INT 1; kill -STOP 1; echo alive") == "alive\n"


def test_trials_share_nothing(sandbox):
    suite = toy()
    first, second = Session(suite), Session(suite)
    first.shell(f"{FIX}; touch /tmp/mark /dev/shm/mark")
    assert second.shell("ls /tmp/mark /dev/shm/mark").count("No such file") == 2
    assert (first.submit().passed, second.submit().passed) == (True, False)


def test_a_command_that_loops_dies_with_its_child_and_its_output_is_kept(sandbox):
    child = unique_sleep()
    for seconds in [
        0.1,
        1,
        10,
        100,
    ]:  # until the child has had time to start, however busy the machine is
        session = Session(limits={"command_seconds": seconds})
        said = session.shell(
            f"setsid sh -c 'echo so far; exec {child}' & while :; do sleep 0.1; done"
        )
        assert f"[stopped after {seconds} s" in said and not running(child)
        if "so far" in said:
            break
    assert said.startswith("so far\n[stopped after")


def test_a_gigabyte_of_output_is_cut(sandbox):
    session = Session()
    tracemalloc.start()
    said = session.shell("echo first; head -c 1G /dev/zero | tr '\\0' x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        said.startswith("first\n")
        and "bytes cut ...]" in said
        and "[stopped after 64 MB of output" in said
    )
    assert len(said) < 31_000 and peak < 10 << 20


def test_memory_and_disk_are_limited(sandbox):
    session = Session(limits={"memory_mb": 200, "disk_mb": 8})
    assert "MemoryError" in session.shell("python -S -c 'bytearray(300 << 20)'")
    for folder in [".", "/tmp", "/dev/shm"]:
        fill = f"for n in 1 2 3; do head -c 3M /dev/zero > {folder}/big$n; done; rm {folder}/big*"
        assert "No space left" in session.shell(fill)


def test_processes_are_limited(bubblewrap):
    forks = (
        "import os, time\nfor n in range(40):\n    os.fork() or time.sleep(60) or os._exit(0)\n"
        "    print(n, flush=True)"
    )
    session = Session(limits={"processes": 16}).write({"forks.py": forks})
    said = session.shell("python -S forks.py")
    assert "BlockingIOError" in said and "\n8\n" in said and "\n16\n" not in said
    assert session.shell("echo usable") == "usable\n"


def test_an_agent_that_wrecks_its_sandbox_is_still_scored(sandbox):
    session = Session()
    session.shell(FIX)
    wreck = "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))"
    session.shell(f"python -S -c '{wreck}'")
    session.shell("true")
    assert session.submit().passed


def test_huge_files_are_left_out_and_the_agent_is_told(sandbox):
    session = Session()
    assert "not submitted: huge" in session.shell(f"head -c 5M /dev/zero > huge; {FIX}")
    assert session.submit().passed


NEW_MODULE = (
    "printf 'double = (2).__mul__  # %0200d' 0 > twice.py; echo 'from twice import *' > calc.py"
)


def test_neither_a_heap_of_output_nor_an_environment_crowds_out_a_fix(sandbox):
    session = Session()
    heap = "mkdir build env; touch env/pyvenv.cfg {build,env}/{1..2001}.py"
    assert "not submitted: build/ (Past the limit" in session.shell(f"{heap}; {NEW_MODULE}")
    trial = session.submit()
    assert trial.passed and trial.changes[-1].key == {"path": "build/"}
    assert not any(change.key["path"].startswith("env") for change in trial.changes)


def test_a_link_to_a_file_is_submitted_as_a_copy(sandbox):
    session = Session()
    session.shell(f"{FIX}; mv calc.py docs/real.py; ln -s docs/real.py calc.py")
    assert session.submit().passed


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"{NEW_MODULE}; head -c 5M /dev/zero | tr '\\0' ' ' >> twice.py", "twice.py (Larger"),
        (f"{FIX}; mv calc.py docs/__init__.py; ln -s docs calc", "calc (A link"),
        (f"{FIX}; mv calc.py /tmp; ln -s /tmp/calc.py calc.py", "calc.py (A link"),
    ],
)
def test_a_failure_that_a_dropped_file_may_have_caused_is_undecided(sandbox, command, named):
    async def agent(chat):
        await chat.call("shell", {"command": command})
        return "Done."

    run = ag.evaluate(toy(), agent, trials=1, quiet=True)
    for trial in [*run.trials, *ag.regrade(run).trials]:
        assert trial.undecided and trial.credit in (0, None) and named in trial.reason


def test_a_failure_stands_if_what_was_dropped_would_not_have_been_graded(sandbox):
    session = Session()
    session.shell("head -c 5M /dev/zero > tests/huge; echo > setup.cfg")
    trial = session.submit()
    assert trial.passed is False and "never uses changes to setup.cfg" in trial.reason


def test_the_repositorys_own_links_are_no_change(sandbox):
    toy()
    Path("repo/manual").symlink_to("docs")
    session = Session()
    assert "not submitted" not in session.shell("touch -h manual")
    assert "not submitted: manual" in session.shell("rm manual")


def test_the_reported_changes_rebuild_the_workspace(sandbox):
    paths = ["calc.py", "docs", "docs/a", "docs/a/b.txt", "docs/c.txt", "new", "new/x y"]
    actions = [
        "rm -rf {}",
        "mkdir -p {}",
        "echo $RANDOM > {}",
        "printf '\\377' > {}",
        "chmod +x {}",
        "mv {} {}",
        "touch {}",
    ]
    listing = "find . -name .git -prune -o -type f -printf '%p %m ' -exec cksum {} \\; | sort"
    start, chance = toy().tasks[0].start, random.Random(1)
    for _ in range(3):
        with closing(start.fork()) as world:
            for _ in range(25):
                world.run(
                    chance.choice(actions).format(*(f"'{chance.choice(paths)}'" for _ in "ab"))
                )
            with closing(
                pickle.loads(pickle.dumps(start.restore(world.changes(start))))
            ) as rebuilt:
                assert rebuilt.run(listing) == world.run(listing)


def test_a_sandbox_outlives_the_thread_that_started_it_but_not_its_episode(sandbox):
    session, job = Session(), unique_sleep()
    for leave in [session.env.close, session.env.reset, session.submit]:
        session.env.reset()
        thread = threading.Thread(target=session.shell, args=[f"setsid {job} &"])
        thread.start()
        thread.join()
        assert eventually(lambda: running(job)) and session.shell("echo") == "\n" and running(job)
        leave()
        assert not running(job) if sandbox != "podman" else eventually(lambda: not running(job))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_nothing_is_left_after_a_run_is_stopped(sandbox, how, tmp_path):
    toy()
    job, temporary = unique_sleep(), tmp_path / "temporary"
    temporary.mkdir()
    Path("agent.py").write_text(
        f"async def agent(chat):\n    await chat.call('shell', {{'command': '{job}'}})"
    )
    # A shell starts background jobs with Ctrl-C ignored, and the tests may be one.
    command = ["env", "--default-signal=INT", sys.executable, "-m", "agentgym_eval"]
    command += ["run", "toy.json", "--agent", "agent.py:agent"]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(temporary)}, stderr=subprocess.DEVNULL
    ) as run:
        assert eventually(lambda: running(job)) and any(temporary.iterdir())
        run.send_signal(how)
        run.wait(60)
    assert eventually(lambda: not running(job) and not any(temporary.glob("agentgym*")))
    if sandbox == "podman":
        assert eventually(
            lambda: not subprocess.check_output(["podman", "ps", "-aq", "--filter=name=agentgym-"])
        )


def test_a_slow_command_holds_up_no_other_trial(sandbox):
    job, arrived = unique_sleep(), []

    def agent(chat):
        arrived.append(chat)
        if arrived[0] is chat:
            chat.call("shell", {"command": f"{job}; {FIX}"})
        elif eventually(lambda: running(job)):
            chat.call("shell", {"command": FIX})
            os.kill(running(job)[0], signal.SIGTERM)

    assert ag.evaluate(toy(), agent, trials=2, ledger=None, quiet=True).passed == 2


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_leaves_its_parents_sandbox_alone(bubblewrap):
    session = Session()
    session.shell(f"{FIX}; touch /tmp/mark")
    if not (child := os.fork()):
        try:
            os._exit(
                not ("No such file" in session.shell("ls /tmp/mark") and session.submit().passed)
            )
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and session.shell("ls /tmp/mark") == "/tmp/mark\n"


@pytest.fixture
def made(bubblewrap, monkeypatch):
    """The checkouts and the grading processes that a test makes, from a start with none kept."""
    checkouts, graders, start = set(), [], backends.Backend.start

    def noting(backend, role, setting, base, mounts=None):
        started = start(backend, role, setting, base, mounts)
        checkouts.add(base.path)
        graders.extend([started._process] if role == "tests" else [])
        return started

    if not backends.choose(None, None).nested:
        pytest.skip("only a system that allows nesting keeps graders warm")
    monkeypatch.setattr(backends.Backend, "start", noting)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    for module, name in [(repository, "_checkouts"), (testing, "_warm")]:
        monkeypatch.setattr(module, name, cache(getattr(module, name).__wrapped__))
    return checkouts, graders


def solved(**world):
    session = Session(**world)
    session.shell(FIX)
    trial = session.submit()
    assert trial.passed
    return trial


def test_checkouts_and_graders_are_reused_whatever_the_time_limits(made):
    for seconds in [600, 700]:
        solved(limits={"test_seconds": seconds})
    assert list(map(len, made)) == [1, 1]


def test_checkouts_and_graders_do_not_pile_up_even_if_trials_are_kept(made, monkeypatch):
    monkeypatch.setattr(repository, "KEPT_CHECKOUTS", 2)
    checkouts, graders = made
    trials = [solved(files={"number": str(n)}, limits={"disk_mb": 100 + n}) for n in range(4)]
    assert (len(checkouts), sum(path.exists() for path in checkouts)) == (len(trials), 2)
    assert [grader.poll() is None for grader in graders] == [False, False, True, True]


def test_checkouts_and_graders_go_when_idle_but_not_from_under_an_episode(made, monkeypatch):
    monkeypatch.setattr(shelf, "IDLE_SECONDS", 0.01)
    checkouts, graders = made
    live = Session()
    live.shell(FIX)
    solved()
    assert eventually(lambda: graders[0].poll() is not None)
    (checkout,) = checkouts
    assert checkout.exists() and "x * 2" in live.shell("git diff") and live.submit().passed
    assert eventually(lambda: not any(path.exists() for path in checkouts))


def test_what_git_ignores_stays_on_the_host(bubblewrap):
    commit("repo", {"calc.py": BUGGY, ".gitignore": "keys.txt", "keys.txt": "secret"})
    assert Session().shell("ls") == "calc.py\n"


def test_with_no_sandbox_it_refuses_and_says_what_to_install(
    bubblewrap, monkeypatch, tmp_path, agentgym
):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))  # so that no container engine is found either
    monkeypatch.delenv("AGENTGYM_SANDBOX")
    monkeypatch.setattr(backends, "_choose", backends._choose.__wrapped__)
    with pytest.raises(
        ag.InputError, match=r"bubblewrap: not installed.*install bubblewrap.*AGENTGYM_SANDBOX=none"
    ):
        ag.make("coding")
    for command in [["run", "coding", "--agent", "reference"], ["audit", "coding"]]:
        assert "no sandbox works" in agentgym(*command, status=2).output


def test_running_without_a_sandbox_is_a_choice(bubblewrap, monkeypatch):
    monkeypatch.setenv("AGENTGYM_SANDBOX", "none")
    session, job = Session(), unique_sleep()
    folder = Path(session.shell(f"{FIX}; pwd; {job} &").strip())
    assert folder.is_dir() and eventually(lambda: running(job))
    assert session.submit().passed
    assert not folder.exists() and eventually(lambda: not running(job))
    assert Path("repo/calc.py").read_text() == BUGGY


@pytest.mark.coding_full
def test_all_of_this_holds_for_an_ordinary_user(bubblewrap, tmp_path):
    """Run the sandbox's tests and the cheats again as nobody, who sees Python and the checkout."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-pno:cacheprovider",
        "--basetemp=/var/tmp/tests",
    ]
    command += ["-m", "not podman", "-k", "not ordinary_user"]
    command += [
        ROOT / "tests" / f"test_coding_{name}.py" for name in ["sandbox", "cheats", "command_line"]
    ]
    if os.getuid() != 0:
        pytest.skip("the other tests are running as an ordinary user already")
    view = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--perms",
        "1777",
        "--tmpfs",
        "/var/tmp",
        "--tmpfs",
        Path.home(),
    ]
    for folder in map(Path, [sys.base_prefix, sys.prefix, ROOT]):
        view += ["--dir", folder.parent, "--ro-bind", folder, folder]
    nobody = ["--chdir", "/var/tmp", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    subprocess.run(
        [*view, *nobody, *command], env={"PATH": os.defpath, "HOME": "/var/tmp"}, check=True
    )
