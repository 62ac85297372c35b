import numpy as np
import pytest

import glmmkit as gk

WINBUGS = r"""display('log')  # as R2WinBUGS writes it
check('C:\My models\model.txt')
data('C:/My models/data.txt')
compile(2)
inits(1, 'inits.txt')
inits(2, ‘inits.txt’)
gen.inits()
thin.updater(2)
update(300)
set(mu[1])
dic.set()
update(1000)
set(mu[2])
set.rank(mu)
update(1000)
beg(401)
stats(*)
stats.rank(mu)
dic.stats()
history(mu[1])
coda(*, 'C:/elsewhere/out')
save('C:/elsewhere/log.odc')
quit()
update(99)
"""
OPENBUGS = """modelCheck("model.txt"); modelData("data.txt"); modelCompile(2)
modelInits("inits.txt", 1) modelInits("inits.txt", 2) modelGenInits() modelUpdate(300, 2)
samplesSet("mu[1]") dicSet() modelUpdate(1000, 2, 100, 'F') samplesSet("mu[2]") ranksSet("mu")
modelUpdate(1000, 2) samplesBeg(401) samplesStats("*") ranksStats("mu") dicStats()
samplesCoda("*", "") modelSaveState("last")
"""
MODEL = "model { for (i in 1:2) { y[i] ~ dnorm(mu[i], 1) mu[i] ~ dnorm(0, 1) } }"


@pytest.fixture
def run(tmp_path):
    files = {"model.txt": MODEL, "data.txt": "list(y=c(0, 9))", "inits.txt": "list(mu=c(1, NA))"}

    def run(text, **options):
        for name, content in (files | {"script.txt": text}).items():
            (tmp_path / name).write_text(content, encoding="utf-8")
        return gk.script(tmp_path / "script.txt", seed=1, **options)

    return run


def test_a_winbugs_script_gives_the_draws_of_the_same_run_in_python(run, tmp_path):
    result, folder = run(WINBUGS), tmp_path / "script-output"
    names = ["log.txt", "out1.txt", "out2.txt", "outIndex.txt", "trace.png"]
    assert sorted(path.name for path in folder.iterdir()) == names
    assert (folder / "outIndex.txt").read_text() == "mu[1]\t1\t1900\nmu[2]\t1901\t2900\n"
    inits = [{"mu": [1, np.nan]}] * 2
    same = gk.bugs(MODEL, {"y": [0, 9]}, inits, burnin=600, thin=2, draws=2000, seed=1)
    expected = np.r_[same.draws["mu[1]"][1, 100:], same.draws["mu[2]"][1, 1000:]]
    iterations, values = np.loadtxt(folder / "out2.txt").T
    np.testing.assert_array_equal(values, expected)
    np.testing.assert_array_equal(iterations, np.r_[401:2301, 1301:2301])
    assert f"{same.dic:.2f}" in result.log
    with pytest.raises(gk.InputError, match="already holds"):
        run(WINBUGS)


def test_openbugs_commands_do_the_same(run, tmp_path):
    old, new = run(WINBUGS), run(OPENBUGS, output=tmp_path / "new")
    assert (new.log, new.status) == (old.log, "converged")
    last = np.loadtxt(tmp_path / "new" / "CODAchain2.txt")[-1, 1]
    assert repr(float(last)) in (tmp_path / "new" / "laststate2.txt").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("check('model.txt')\nupdte(10)", "line 2: unknown command 'updte'; did you mean 'update'"),
        ("update(many)", "line 1: update takes"),
        ("check('model.txt')\nupdate(10)", "line 2: .*compiled before"),
        ("check('lost.txt')", "line 1: lost.txt: no such file"),
        ("check('model.txt') compile(1)\nset(nu)", "line 2: .*'nu'"),
        ("check('model.txt') compile(1) update(5)\nstats(mu)", "line 2: no monitor"),
        ("check('model.txt') compile(1) set(mu) update(5) beg(9)\nstats(*)", "line 2: no draws"),
        ("check('model.txt') compile(1) set(mu) update(5)\ndic.stats()", "line 2: the DIC monitor"),
        ("import os", "line 1: found 'import os'"),
    ],
)
def test_errors_name_the_scripts_line(run, text, message):
    with pytest.raises(gk.InputError, match=message):
        run(text)
