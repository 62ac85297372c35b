import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from glmmkit.cli.app import app

SLEEP = ["fit", "example:sleepstudy", "Reaction ~ Days + (Days | Subject)"]
CBPP = ["fit", "example:cbpp", "cbind(incidence, size - incidence) ~ period + (1 | herd)"]


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_json_is_strict_and_has_the_promised_fields():
    record = json.loads(run(*SLEEP, "--ml", "--json").stdout, parse_constant=pytest.fail)
    promised = "format method family n_obs n_dropped status iterations loglik aic bic notes"
    assert set(promised.split()) < set(record)
    assert record["loglik"] == pytest.approx(-875.969672, abs=1e-5)  # lme4
    rows = record["parameters"]
    assert [row["kind"] for row in rows] == ["fixed", "fixed", "sd", "sd", "cor", "sigma"]
    assert {"name", "term", "group", "estimate", "se", "lower", "upper", "df", "p"} < set(rows[0])


def test_the_summary_gives_odds_ratios_and_says_how_it_integrated():
    result = run(*CBPP, "--family", "binomial", "--reference", "period=4", "--random-effects")
    for text in ("Odds ratios", "Gauss-Hermite", "period = 4", "period[1]", "Predicted random"):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*SLEEP[:2], "Reaction ~ days"], "did you mean 'Days'"),
        ([*SLEEP[:2], "Reaction ~ Days + (1 | Subject"], "("),
        ([*SLEEP, "--family", "poisson"], "249.56 in row"),
        (["fit", "example:sleep", "y ~ x"], "sleepstudy"),
        ([*SLEEP, "--reference", "Days"], "FACTOR=LEVEL"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_fit_that_did_not_converge_is_printed_with_status_3():
    result = run(*SLEEP, "--method", "em", "--max-iterations", "2", "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (3, "not_converged")


def test_every_listed_example_runs():
    calls = [
        line for line in run("examples").stdout.splitlines() if line.startswith("  glmmkit fit")
    ]
    assert len(calls) >= 6
    for call in calls:
        assert run(*shlex.split(call)[1:]).exit_code == 0, call


def test_help_loads_neither_numba_nor_pandas():
    code = "import sys; from glmmkit.cli.app import app; app(['--help'], standalone_mode=False)"
    result = python(f"{code}; print('loaded:', {{'numba', 'pandas'}} & set(sys.modules))")
    assert "loaded: set()" in result.stdout


def test_a_second_process_compiles_nothing():
    code = (
        "import glmmkit as gk\n"
        "for method in 'fisher', 'mcem', 'gibbs':\n"
        "    gk.fit('y ~ trt + (1 | subject)', 'example:epil', family='poisson', method=method)"
    )
    python(code)
    assert "compiling" not in python(code).stderr


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_long_run_without_a_traceback():
    announce = "from glmmkit import progress; import glmmkit.cli.app as a; first = [1]\n"
    announce += (
        "progress.report = lambda stage, *_: first and 'drawing' in stage and print(first.pop())\n"
    )
    call = [sys.executable, "-u", "-c", announce + "a.main()", "fit", "example:toenail"]
    call += [
        "outcome ~ time + (1 | patientID)",
        "--family=binomial",
        "--method=mcem",
        "--precision=1e-9",
    ]

    def default_interrupt():  # a shell's background jobs ignore the signal
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        call,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=default_interrupt,
    ) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, errors.splitlines()[-1]) == (130, "interrupted")
