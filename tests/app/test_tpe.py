"""sweep.search = "tpe": the estimator against Optuna's, and sweeps that use it."""

import json
import math
import random
import signal
import statistics
import subprocess
from itertools import pairwise

import pytest
import yaml
from deployed import deploy
from support import ROOT, finish, sets, wait_for
from sweeps import launches, results, write_sweep

TRIALS, SEEDS = 40, range(30)


def branin(unit):
    x, y = 15 * unit[0] - 5, 15 * unit[1]
    valley = y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def rosenbrock(unit):
    x = [4 * value - 2 for value in unit]
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(x))


def levy(unit):
    w = [1 + (20 * value - 11) / 4 for value in unit]
    middle = sum((v - 1) ** 2 * (1 + 10 * math.sin(math.pi * v + 1) ** 2) for v in w[:-1])
    last = (w[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * w[-1]) ** 2)
    return math.sin(math.pi * w[0]) ** 2 + middle + last


def best_of_ours(function, size, seed):
    command = [ROOT / "build/ask_and_tell", str(size), str(seed)]
    scores = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tpe:
        for _ in range(TRIALS):
            scores.append(function([float(word) for word in tpe.stdout.readline().split()]))
            print(scores[-1], file=tpe.stdin, flush=True)
        tpe.communicate()
    return min(scores)


def best_of_optuna(function, size, seed):
    import optuna

    def objective(trial):
        return function([trial.suggest_float(str(axis), 0, 1) for axis in range(size)])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    return study.best_value


def best_of_random(function, size, seed):
    chance = random.Random(seed)
    return min(function([chance.random() for _ in range(size)]) for _ in range(TRIALS))


@pytest.mark.parametrize(
    ("function", "size", "least"), [(branin, 2, 0.397887), (rosenbrock, 4, 0), (levy, 6, 0)]
)
def test_it_beats_random_search_and_matches_optuna(function, size, least):
    ours, optuna, blind = (
        statistics.median(search(function, size, seed) for seed in SEEDS)
        for search in (best_of_ours, best_of_optuna, best_of_random)
    )
    print(f"{function.__name__}: ours {ours:.3f}, Optuna {optuna:.3f}, random {blind:.3f}")
    assert ours - least < (blind - least) / 2
    assert ours - least < (optuna - least) * 1.5


SEARCH = """
[sweep]
search = "tpe"
samples = 14
parallel = 2
[sweep.matrix]
"optimizer.lr" = { from = 1e-6, to = 1e-1, scale = "log" }
"optimizer.weight_decay" = { from = 0, to = 0.3 }
"train.batch_size" = { from = 2, to = 8 }
"optimizer.schedule" = ["cosine", "linear", "constant"]
"""
SHORT = ["sweep", "s.toml", "--steps=18", "--set=evaluate.sample_tokens=0"]


def proposals(folder):
    file = folder / "proposals.json"
    stored = json.loads(file.read_text())["proposals"] if file.exists() else []
    return [one["point"] for one in stored]


def test_it_learns_resumes_after_a_kill_and_goes_on_with_more_samples(project):
    folder = write_sweep(project, SEARCH)
    assert project.json(*SHORT, "--dry-run")["to_propose"] == 14
    assert not folder.exists()
    process = project.start(*SHORT)
    wait_for(lambda: len(proposals(folder)) >= 5, process)
    assert "another process is running this search" in project.run(*SHORT, code=2).stderr
    process.kill()
    process.communicate()
    before = proposals(folder)
    assert project.json("list")["runs"][0]["total"] == 14

    project.run(*SHORT)
    assert proposals(folder)[: len(before)] == before
    assert [row["status"] for row in results(folder)] == ["finished"] * 14
    before, started = proposals(folder), launches(folder)
    project.run(*SHORT, "--set=sweep.samples=20")
    assert proposals(folder)[:14] == before
    assert started.items() < launches(folder).items()
    assert len(results(folder)) == 20
    assert "keeping all 20" in project.run(*SHORT).stderr
    assert len(results(folder)) == 20
    # Only the top third of this range learns much in 18 steps.
    assert statistics.median(point["optimizer.lr"] for point in proposals(folder)[10:]) > 2e-3
    assert all(isinstance(point["train.batch_size"], int) for point in proposals(folder))

    # Results of another config say nothing about this one.
    assert project.json(*SHORT, "--dry-run", "--steps=19")["trials"] == []
    assert "to_propose" not in project.json(*SHORT, "--dry-run")
    (folder / "proposals.json").write_text("{")
    assert "proposals.json" in project.refused(*SHORT)


def test_early_stopping_with_seeds(project):
    folder = write_sweep(project, SEARCH)
    settings = {"sweep.early_stop": True, "sweep.rungs": 1, "sweep.seeds": [1, 2]}
    command = [*SHORT, *sets(settings | {"sweep.samples": 11})]
    ranking = project.json(*command)
    statuses = [trial["status"] for trial in ranking["trials"]]
    assert len(statuses) == 22
    assert set(statuses) == {"finished", "pruned"}
    assert {group["seeds"] for group in ranking["groups"]} == {2}
    started = launches(folder)
    assert project.json(*command)["best"] == ranking["best"]
    assert launches(folder) == started
    pruned = ranking["trials"][-1]["trial"]
    project.run(*command, f"--trial={pruned}")
    assert {row["trial"]: row["status"] for row in results(folder)}[pruned] == "finished"


def test_a_small_space_with_diverged_trials_runs_out_without_repeats(project):
    matrix = "optimizer.lr = [1e-3, 1e-2, 1e3, 1e4], train.batch_size = [2, 3, 4]"
    rules = "exclude = [{ train.batch_size = 4, optimizer.lr = 1e4 }]"
    folder = write_sweep(
        project, f'[sweep]\nsearch = "tpe"\nsamples = 50\n{rules}\nmatrix = {{{matrix}}}'
    )
    log = project.run(*SHORT, "--set=train.divergence_steps=2").stderr
    assert "found only 11 combinations" in log
    assert [row["status"] for row in results(folder)] == ["finished"] * 6 + ["diverged"] * 5


def test_it_skips_invalid_combinations_and_keeps_zipped_keys_paired(project):
    lines = [
        '[sweep]\nsearch = "tpe"\nsamples = 6\ntogether = [["model.layers", "model.width"]]',
        "[sweep.matrix]\nmodel.layers = [1, 1, 2]\nmodel.width = [16, 24, 24]",
        "model.heads = [2, 3]",
    ]
    folder = write_sweep(project, "\n".join(lines))
    assert "skipping a combination" in project.run(*SHORT).stderr
    assert len(results(folder)) == 5
    write_sweep(project, "\n".join(lines).replace("[16, 24, 24]", "[16, 16, 24]"))
    assert len(project.json(*SHORT, "--dry-run")["trials"]) == 3


def test_a_stopped_search_goes_on_from_its_mirror(project, bucket, tmp_path):
    folder = write_sweep(project, SEARCH)
    command = [*SHORT, "--set=sweep.samples=4", f"--set=run.mirror={bucket.url}/a"]
    process = project.start(*command, "--set=sweep.parallel=1")
    wait_for(lambda: len(proposals(folder)) >= 2, process)
    process.send_signal(signal.SIGTERM)
    finish(process, code=75)
    (project.path / "runs").rename(tmp_path / "lost")
    assert "1 of 4 trials have finished" in project.run(*command).stderr
    assert len(json.loads(bucket.get("a-sweep/proposals.json"))["proposals"]) == 4


def test_jobs_that_are_fixed_in_advance_are_refused(project):
    write_sweep(project, SEARCH)
    assert "cannot divide the trials in advance" in project.refused(*SHORT, "--part=1/2")
    assert "fixed in advance" in project.refused(
        "deploy", "slurm", "s.toml", "--set=deploy.sweep_jobs=4"
    )
    assert "remove sweep.samples" in project.refused(*SHORT, "--set=sweep.search=grid")
    write_sweep(project, SEARCH.replace("samples = 14", ""))
    assert "set sweep.samples" in project.refused(*SHORT)
    deploy(project, "gitlab", SEARCH)
    pipeline = yaml.safe_load((project.path / "out/.gitlab-ci.yml").read_text())
    assert pipeline["sweep"]["parallel"]["matrix"] == [{"PART": ["1/1"]}]
