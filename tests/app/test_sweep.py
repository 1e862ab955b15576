"""A sweep is the same runs as one would start by hand, and resumes like them."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time

import pytest
from jobs import assert_all_end, children_of, is_alive
from support import (
    TRAINYARD,
    assert_same_run,
    checkpoint_steps,
    finish,
    steps_logged,
    summary,
    wait_for,
)
from sweeps import MATRIX, launches, results, without_timings, write_sweep


def test_each_trial_equals_its_config_run_alone(swept, project):
    rows = results(swept.sweep_dir)
    assert len(rows) == 6
    for row in rows:
        flags = ["--lr", row["optimizer.lr"], "--batch-size", row["train.batch_size"]]
        alone = project.json("run", "a.toml", *flags, "--name", row["trial"])
        assert_same_run(swept.sweep_dir / "trials" / row["trial"], project.path / alone["dir"])
        assert float(row["validation.loss"]) == alone["metrics"]["validation.loss"]
    scores = [float(row["validation.bits_per_byte"]) for row in rows]
    assert scores == sorted(scores)


def test_the_best_trial_serves_as_a_config_and_as_a_model(swept, project):
    best = results(swept.sweep_dir)[0]
    project.run("run", swept.sweep_dir / "best.toml", "--name=same")
    assert_same_run(project.path / "runs/same", swept.sweep_dir / "trials" / best["trial"])
    assert (
        project.json("run", swept.sweep_dir / "best.toml", "--name=long", "--steps=70")["step"]
        == 70
    )
    assert best["trial"] in project.json("generate", swept.sweep_dir, "--dry-run")["model"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_stopped_half_way_it_gives_the_same_table_and_repeats_nothing(swept, project, stop):
    folder = write_sweep(project)
    process = project.start("sweep", "s.toml")
    wait_for(lambda: len(list(folder.glob("trials/*/checkpoints"))) > 3, process)
    children = children_of(process)
    process.send_signal(stop)
    finish(process, code=75 if stop == signal.SIGINT else -stop)
    assert_all_end(children)
    halfway = project.json("report", folder)["trials"]
    assert {trial["status"] for trial in halfway} <= {"finished", "interrupted", "pending"}
    done = {trial["trial"] for trial in halfway if trial["status"] == "finished"}
    assert 2 <= len(done) < 6

    stderr = project.run("sweep", "s.toml").stderr
    assert without_timings(results(folder)) == without_timings(results(swept.sweep_dir))
    assert all(launches(folder)[trial] == 1 and f"{trial} " not in stderr for trial in done)


def test_ctrl_c_checkpoints_all_running_trials_and_an_edit_changes_nothing(project):
    folder = write_sweep(project)
    process = project.start("sweep", "s.toml", "--steps=1000000", "--checkpoint-frequency=1h")
    wait_for(lambda: sum(steps_logged(run) > 0 for run in folder.glob("trials/*")) == 2, process)
    project.write("s.toml", "no longer TOML")
    first = children_of(process)
    os.kill(first[0], signal.SIGTERM)  # its slot goes to a trial that starts after the edit
    wait_for(lambda: sum(steps_logged(run) > 0 for run in folder.glob("trials/*")) == 3, process)
    for pid in [process.pid, *children_of(process)]:  # as a terminal does
        os.kill(pid, signal.SIGINT)
    finish(process, code=75)
    for run in folder.glob("trials/*"):
        assert checkpoint_steps(run) == [summary(run)["step"]]
    assert [row["status"] for row in results(folder)] == ["interrupted"] * 3 + ["pending"] * 3


def test_a_grown_matrix_runs_only_the_new_trials_wherever_it_lies(swept, tmp_path):
    project = swept.copied_to(tmp_path / "moved")
    folder = write_sweep(project, MATRIX.replace("1e-4]", "1e-4, 0.001]") + '"run.seed" = [1]')
    stderr = project.run("sweep", "s.toml", "--set=train.log_every=5").stderr
    assert re.findall(r"starts: optimizer.lr=(\S+)", stderr) == ["0.001", "0.001"]
    assert list(launches(folder).values()) == [1] * 8
    assert str(project.path / "corpus") in (folder / "best.toml").read_text()


def test_ids_are_stable_between_releases(project):
    write_sweep(project, "[sweep.matrix]\noptimizer.lr = [1e-3]")
    project.write("corpus/prose.txt", "The same text in every Python.")
    assert project.json("sweep", "s.toml", "--dry-run")["trials"][0]["trial"] == "t0b1596cf222"


def test_parts_on_separate_hosts_merge_into_the_whole(swept, project):
    write_sweep(project)
    listed = project.json("sweep", "s.toml", "--dry-run", "--part=2/2")["trials"]
    assert not (project.path / "runs").exists()
    project.run("sweep", "s.toml", "--part=1/2", "--set=sweep.dir=one")
    project.run("sweep", "s.toml", "--trial", listed[0]["trial"][:7], "--set=sweep.dir=two")
    merged = project.json("report", "one", "two")["trials"]
    assert [trial["status"] for trial in merged] == ["finished"] * 4 + ["pending"] * 2
    project.run("sweep", "s.toml", "--part=2/2", "--set=sweep.dir=two")
    project.run("report", "one", "two", "--out=all")
    assert without_timings(results(project.path / "all")) == without_timings(
        results(swept.sweep_dir)
    )


def test_two_sweeps_on_one_folder_share_the_trials_and_the_data(swept, project):
    folder = write_sweep(project)
    both = [project.start("sweep", "s.toml", "--set=sweep.parallel=1") for _ in range(2)]
    stderr = b"".join(process.communicate(timeout=300)[1] for process in both).decode()
    assert {process.returncode for process in both} <= {0, 75}
    assert stderr.count("tokenizer: training") == 1
    assert not any("tokenizing" in log.read_text() for log in folder.glob("launches/*.log"))
    assert list(launches(folder).values()) == [1] * 6
    project.run("sweep", "s.toml")
    assert without_timings(results(folder)) == without_timings(results(swept.sweep_dir))


def test_a_crash_is_retried_and_divergence_is_a_result(project):
    folder = write_sweep(project, "[sweep]\nparallel = 1\nmatrix.optimizer.lr = [1e-3, 1e20]")
    process = project.start("sweep", "s.toml", "--steps=200")
    wait_for(lambda: any(folder.glob("trials/*/checkpoints/step-*")), process)
    os.kill(children_of(process)[0], signal.SIGKILL)
    assert "killed by SIGKILL" in finish(process).stderr
    good, bad = results(folder)
    assert (good["status"], good["reason"], bad["status"]) == ("finished", "", "diverged")
    assert "not finite" in bad["reason"]


@pytest.mark.parametrize(("fail_fast", "other"), [("false", "finished"), ("true", "pending")])
def test_a_failed_trial_is_shown_with_its_reason(project, fail_fast, other):
    folder = write_sweep(
        project, "[sweep]\nparallel = 1\nmatrix.train.kernels = ['fused', 'reference']"
    )
    project.run("sweep", "s.toml", f"--set=sweep.fail_fast={fail_fast}", code=1)
    rows = results(folder)
    assert [row["status"] for row in rows] == [other, "failed"]
    assert "need a GPU" in rows[1]["reason"]


def test_early_stopping_prunes_and_a_pruned_trial_can_go_on(swept, project):
    folder = write_sweep(project, MATRIX.replace("parallel = 2", "early_stop = true"))
    project.run("sweep", "s.toml")
    rows = results(folder)
    assert [(row["status"], row["step"]) for row in rows] == [
        ("finished", "60"),
        ("pruned", "20"),
        *[("pruned", "7")] * 4,
    ]
    before = launches(folder)
    project.run("sweep", "s.toml")
    assert launches(folder) == before

    project.run("sweep", "s.toml", "--trial", rows[-1]["trial"])
    project.run("run", folder / "trials" / rows[1]["trial"])
    (folder / "trials" / rows[-1]["trial"] / "summary.json").write_text("{")
    project.run("sweep", "s.toml")
    for row in (rows[0], rows[1], rows[-1]):
        assert_same_run(folder / "trials" / row["trial"], swept.sweep_dir / "trials" / row["trial"])


def test_rungs_count_from_the_source_and_survive_a_change_of_metric(copy):
    lines = "[train]\nfrom = 'runs/a'\nsteps = 150\n[sweep]\nearly_stop = true\nrungs = 1\n"
    folder = write_sweep(copy, lines + "matrix.optimizer.lr = [0, 1e-5, 5e-3]")
    assert "model.width was 24" in copy.refused("sweep", "s.toml", "--set=model.width=32")
    assert "at step 60 already" in copy.refused("sweep", "s.toml", "--steps=50")
    copy.run("sweep", "s.toml")
    rows = results(folder)
    assert [row["step"] for row in rows] == ["150", "90", "90"]
    assert rows[0]["optimizer.lr"] == "0.005"
    assert "resumes" not in copy.run("sweep", "s.toml", "--set=sweep.metric=validation.loss").stderr


def test_a_config_inside_the_corpus_folder_is_not_trained_on(project):
    folder = write_sweep(project, "[data]\ntrain = ['.']\n[sweep]\nseeds = [1]")
    project.run("sweep", "s.toml")
    project.run("run", "s.toml")
    (trial,) = folder.glob("trials/*")
    assert_same_run(trial, project.path / "runs/s")
    assert "skipped" in project.run("run", "runs/s").stderr


def test_many_trials_leak_no_process_and_no_descriptor(project):
    count = int(os.environ.get("TRAINYARD_TEST_TRIALS", "12"))
    folder = write_sweep(project, f"[sweep]\nparallel = 2\nseeds = {list(range(count))}")
    process = project.start("sweep", "s.toml")
    children, most_at_once, descriptors = set(), 0, []
    while len(list(folder.glob("trials/*"))) < count:
        now = children_of(process)
        children.update(now)
        most_at_once = max(most_at_once, len(now))
        descriptors.append(len(os.listdir(f"/proc/{process.pid}/fd")))
        time.sleep(0.05)
    finish(process)
    assert not any(map(is_alive, children))
    assert most_at_once == 2
    print(f"at most {max(descriptors)} descriptors")
    assert max(descriptors) < 16
    assert (folder / "report.html").stat().st_size < 5e6
    assert [row["status"] for row in results(folder)] == ["finished"] * count


def test_a_terminal_gets_a_live_table(project):
    write_sweep(project)
    outer, inner = pty.openpty()
    command = [TRAINYARD, "sweep", "s.toml", "--steps=1000000"]
    with subprocess.Popen(
        command, cwd=project.path, stderr=inner, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(inner)
        screen = b""
        while not re.search(
            rb"2 running, 4 waiting.*\nt\w+ +\d+ +\d\.\d+ +\d+ +optimizer.lr", screen, re.S
        ):
            screen += os.read(outer, 4096)
        process.terminate()
    os.close(outer)
    assert process.returncode == 75


def test_values_never_become_folder_names(hostile):
    names = [run.name for run in hostile.sweep_dir.glob("trials/*")]
    assert len(names) == 4
    assert all(re.fullmatch("t[0-9a-f]{11}", name) for name in names)


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ("", [], "sweep.matrix: is not set"),
        (MATRIX, ["--lr=1"], "would have no effect"),
        ("sweep.matrix.train.tokens = [999]", ["--steps=5"], "would have no effect"),
        ("sweep.matrix.model.heads = [2, 5]", [], "in the trial model.heads=5"),
        ("sweep.matrix.data.train = ['corpus', 'absent']", [], "found no file at absent"),
        ("sweep.matrix.model.width = [24, 65536]\nmodel.layers = 999", [], "needs at least"),
        (
            "sweep.matrix.tokenizer.vocab_size = [400, 500]",
            ["--set=sweep.metric=validation.loss"],
            "use validation.bits_per_byte",
        ),
        (MATRIX, ["--part=3/2"], "I from 1 to N"),
        (MATRIX, ["--trial=t"], "matches 6 trials"),
        (MATRIX, ["--set=sweep.dir=corpus"], "no sweep's folder"),
    ],
)
def test_nothing_starts_unless_every_trial_is_sound(project, lines, flags, message):
    write_sweep(project, lines)
    assert message in project.refused("sweep", "s.toml", *flags)


def test_a_deleted_trial_runs_again_and_a_lost_index_is_rewritten(swept, tmp_path):
    project = swept.copied_to(tmp_path / "copy")
    folder = project.path / "runs/s-sweep"
    shutil.rmtree(next(folder.glob("trials/*")))
    (folder / "trials.json").write_text("{")
    assert "writes it again" in project.refused("report", folder)
    assert project.run("sweep", "s.toml").stderr.count(" starts: ") == 1
    assert without_timings(results(folder)) == without_timings(results(swept.sweep_dir))


@pytest.mark.gpu
def test_trials_share_a_gpu_under_a_cap(project):
    folder = write_sweep(project)
    assert "on GPU" in project.run("sweep", "s.toml", "--device=cuda", "--steps=10").stderr
    assert [row["status"] for row in results(folder)] == ["finished"] * 6
