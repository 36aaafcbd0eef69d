"""What needs no server."""

import asyncio
import subprocess
import sys
from datetime import date

import pytest
import sluice
import tasks
from conftest import ROOT, TESTS, environment
from sluice.testing import LocalRun


def test_a_local_run_records_what_its_task_does():
    run = LocalRun(files={"sluice://files/a": b"tea\n"})
    assert run.execute(tasks.upper, "sluice://files/a").lines == 1 and run.saved == b"TEA\n"
    assert run.execute(tasks.copy, source="sluice://files/a").bytes == 4
    assert asyncio.run(run.execute_async(tasks.echo, (1, 2))) == [1, 2]
    assert run.execute(tasks.talk, ["a", "b"]) == "said" and (run.text, run.shares) == ("ab?.", [0.25, 0.5])


@pytest.mark.parametrize(
    ("code", "task", "arguments"),
    [
        ("source_not_found", tasks.upper, ["sluice://files/b"]),
        ("source_too_large", tasks.upper, ["sluice://files/a", 1]),
        ("invalid_input", tasks.upper, ["sluice://files/a", "1"]),
        ("invalid_input", tasks.bill, [date.min, [{"sku": "a", "count": 0}]]),
        ("invalid_result", tasks.echo, [float("inf")]),
    ],
)
def test_a_local_run_fails_where_a_real_one_would(code, task, arguments):
    with pytest.raises(sluice.Permanent) as failure:
        LocalRun(files={"sluice://files/a": b"tea"}).execute(task, *arguments)
    assert failure.value.code == code


def test_a_function_that_cannot_be_a_task_is_refused():
    app = sluice.Sluice("http://127.0.0.1:1")
    with pytest.raises(TypeError, match="needs a name"):
        app.task(len)
    with pytest.raises(TypeError, match="numbers has none"):
        app.task("sum")(lambda *numbers: 0).declaration()
    with pytest.raises(ValueError, match="two tasks"):
        app.task("sum")(len)
    assert LocalRun().execute(app.task("any")(lambda run, a, **more: [run.attempt, a, more]), 1, b=2) == [1, 1, {"b": 2}]


def run(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **more).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_a_typed_package(tmp_path, source):
    # The libraries that it needs are this environment's, so that nothing is fetched.
    env = environment(PYTHONPATH="", GIT_CONFIG_GLOBAL="/dev/null", PIP_DISABLE_PIP_VERSION_CHECK="1")
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, TESTS.parent, env=env)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        git = [
            "git",
            f"--git-dir={tmp_path}/sluice.git",
            f"--work-tree={ROOT}",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]
        run("git", "init", "--quiet", "--bare", tmp_path / "sluice.git", env=env)
        run(*git, "add", TESTS.parent, env=env)
        run(*git, "commit", "--message", "The package as it is now", env=env)
        wanted = f"git+file://{tmp_path}/sluice.git#subdirectory=shared/python"
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, wanted, env=env)
    assert "--concurrency" in run(sys.executable, "-m", "sluice", "worker", "--help", env=env | {"PYTHONPATH": str(site)}, cwd=tmp_path)
    assert (site / "sluice/py.typed").exists() and not (site / "tests").exists()
