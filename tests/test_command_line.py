import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from . import commands
from .commands import declare, hilaws

MODEL = ("--law", "matches_the_model", "-n", "1")


def statuses(path):
    return {r["id"].split("/")[-1]: r["status"] for r in json.loads(path.read_text())["results"]}


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", ["nothing"], "nothing: a subject is module:NAME, file.py:NAME or one of qarray,"),
        ("", ["gone.py:X"], "gone.py:X: no such file"),
        ("", ["bad.py:X"], "bad.py:X: there is no X in it"),
        ("X = 3", ["bad:X"], "bad:X: not a hilaws.Subject"),
        ("\nimport nope", ["bad.py:X"], "No module named 'nope' (at {folder}/bad.py:2)"),
        ("import hilaws\nhilaws.Dense('m,n')", ["bad.py:X"], "'m,n': separate axes by spaces"),
        ("import os\nos.abort()", ["bad.py:X"], "a worker died while it imported the subjects"),
        ("import pytest\npytest.importorskip('nope')", ["bad.py:X"], "bad.py:X: its import ended"),
        ("import time\ntime.sleep(99)", ["bad.py:X", "--timeout", "1"], 'bad.py", line 2'),
        ("", ["control", "--law", "vmpa"], "no check matches 'vmpa'"),
        ("", ["tup", "--law", "control/programs.*"], "no check of tup matches"),
    ],
)
def test_bad_input_gets_its_cause_and_status_2(tmp_path, text, arguments, message):
    (tmp_path / "bad.py").write_text(text)
    shutil.copy(Path(__file__).parent / "stored/format1/report.json", tmp_path)
    done = hilaws(tmp_path, "check", *arguments, "-n", "1", "--json", "report.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message.format(folder=tmp_path) in done.stderr
    assert not (tmp_path / "report.json").exists()


def test_a_model_that_raises_is_named(tmp_path):
    done = hilaws(tmp_path, "check", declare(tmp_path, model="x.twice"), *MODEL)
    assert done.returncode == 2
    assert f"the model at {tmp_path}/mine.py:11 raised AttributeError" in done.stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [("os.abort()", "Crash: the check ended its worker"), ("time.sleep(99)", "Timeout: the check")],
)
def test_a_check_that_crashes_or_hangs_fails_alone(tmp_path, body, message):
    laws = ["--law", "mine/lowering.parts_match_lo_ty/*", "--law", "matches_the_model/box"]
    arguments = [*laws, "-n", "1", "--timeout", "6", "--json", "report.json"]
    done = hilaws(tmp_path, "check", declare(tmp_path, body), *arguments)
    assert (done.returncode, message in done.stdout) == (1, True)
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [result["status"] for result in results] == ["passed", "failed", "passed"]


def test_stopping_early_tries_each_law_before_any_whole_plan(tmp_path):
    subject = declare(tmp_path, "3 * unbox(value)")
    assert hilaws(tmp_path, "check", subject, "-x", "-n", "1", "--json", "out").returncode == 1
    (result,) = json.loads((tmp_path / "out").read_text())["results"]
    assert result["id"] == "mine/invariants.matches_the_model/double"


def test_stopping_early_leaves_nothing_out_of_a_green_run(tmp_path):
    def last_line(*more):
        return hilaws(tmp_path, "check", declare(tmp_path), *MODEL, *more).stdout.splitlines()[-1]

    assert "2 passed" in last_line("-x") == last_line()


def test_only_the_quick_profile_leaves_out_the_pairs_and_only_unasked(tmp_path):
    def laws(*more):
        sample = "--shard", "1/150", "-n", "0", "--json", "out"
        hilaws(tmp_path, "check", declare(tmp_path), *sample, *more)
        return {
            r["id"].split("/")[1] for r in json.loads((tmp_path / "out").read_text())["results"]
        }

    assert "programs.each_pair" in laws() & laws("--profile", "quick", "--law", "*")
    assert "programs.each_pair" not in laws("--profile", "quick")


def test_a_crash_of_hilaws_s_own_in_a_worker_is_no_verdict(tmp_path):
    subject = declare(tmp_path)
    with (tmp_path / "mine.py").open("a") as file:
        file.write("import hilaws.generate.planning\nhilaws.generate.planning.EFFORTS = None\n")
    done = hilaws(tmp_path, "check", subject, *MODEL)
    assert (done.returncode, done.stderr.count("hilaws's own fault")) == (2, 1)
    assert "planning.py" in done.stderr


def test_a_crash_of_hilaws_s_own_in_a_command_is_no_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hilaws.upgrade.merging.merge", None)
    assert commands.in_this_process(tmp_path, "merge", "report.json") == 2
    said = capsys.readouterr().err
    assert "hilaws's own fault" in said and "Traceback" in said


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda s: s.name)
def test_an_interrupt_leaves_no_worker_and_no_report(tmp_path, by):
    deaf = "[__import__('signal').signal(n, 1) for n in (1, 2, 15)]"
    announce = "open('new', 'w').write(str(os.getpid())), os.rename('new', 'pid')"
    subject = declare(tmp_path, f"{deaf}, {announce}, time.sleep(99)")
    arguments = "check", subject, *MODEL, "--json", "report.json"
    assert commands.interrupted(tmp_path, "pid", *arguments, by=by) == 2
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()
    assert not (tmp_path / "report.json").exists()


def test_a_closed_pipe_costs_no_report(tmp_path):
    command = [*commands.HILAWS, "check", declare(tmp_path), *MODEL, "--json", "report.json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=commands.ENVIRONMENT, **pipes) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert statuses(tmp_path / "report.json") == {"box": "passed", "double": "passed"}


def test_a_run_that_checks_nothing_fails(tmp_path):
    done = hilaws(tmp_path, "check", declare(tmp_path), "--law", "mine/vmap.*", "-n", "0")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Nothing was checked.")


def test_shards_at_once_in_one_folder_merge_into_the_whole(tmp_path):
    check = [*commands.HILAWS, "check", declare(tmp_path, "3 * unbox(value)"), *MODEL[:2]]
    runs = {"1": ["--shard", "1/2"], "2": ["--shard", "2/2", "-n", "0"], "whole": ["-n", "2"]}
    processes = [
        subprocess.Popen([*check, *more, "--json", name], cwd=tmp_path, env=commands.ENVIRONMENT)
        for name, more in runs.items()
    ]
    assert [process.wait() for process in processes] == [0, 1, 1]
    assert hilaws(tmp_path, "merge", "2", "1", "--json", "merged").returncode == 1
    merged, whole = (json.loads((tmp_path / name).read_text()) for name in ("merged", "whole"))
    for result in merged["results"] + whole["results"]:
        result["seconds"] = 0
    assert merged == whole
    assert statuses(tmp_path / "merged") == {"box": "passed", "double": "failed"}
    for reports, message in [(["1"], "shard 2/2 is missing"), (["1", "1"], "given twice")]:
        done = hilaws(tmp_path, "merge", *reports)
        assert (done.returncode, message in done.stderr) == (2, True)


def test_the_plugin_imports_no_jax_until_it_is_used(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import os, sys\n"
        "def test(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('hilaws')\n"
        "    assert not {'jax', 'numpy'} & set(sys.modules)\n"
        "    assert not [name for name in os.environ if name.startswith('JAX_')]\n"
    )
    assert commands.run(tmp_path, sys.executable, "-m", "pytest").returncode == 0


def test_the_laws_run_after_jax_has_started_with_too_few_devices(tmp_path):
    code = "import jax, hilaws; jax.devices(); hilaws.check(hilaws.CONTROL, 'equals_the_global_op')"
    done = commands.run(tmp_path, sys.executable, "-c", f"{code}; assert jax.device_count() == 1")
    assert done.returncode == 0, done.stderr


def test_the_suites_keep_the_user_s_xla_flags():
    flags = "--xla_force_host_platform_device_count=2"
    code = "import conftest, jax, os; print(jax.device_count(), os.environ['XLA_FLAGS'])"
    done = commands.run(Path(__file__).parents[1], sys.executable, "-c", code, XLA_FLAGS=flags)
    assert done.stdout.split() == ["8", flags]


def test_the_docs_list_the_laws_as_they_are(tmp_path):
    listed = hilaws(tmp_path, "laws").stdout.strip()
    assert listed in (Path(__file__).parents[1] / "docs" / "laws.md").read_text()
