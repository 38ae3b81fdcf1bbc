"""The files that `dump_passes` and `--dump-passes` write."""

import subprocess

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM
from small_models import RANGE, check_dense, dense, rows


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_each_pass_and_the_tasks_have_a_numbered_file(tmp_path, device):
    model = dense()
    model.graph.node[1].name = "rectifier"
    engine = ingot.build(model, device=device, precision="fp16", shapes=RANGE, dump_passes=tmp_path / "a" / "b")
    check_dense(engine.run({"x": rows(3)}), rows(3))
    plan = tmp_path / "a/b/plan-000"
    files = names(plan)
    assert [int(name[:2]) for name in files] == list(range(len(files)))
    texts = {name[3:-4]: (plan / name).read_text() for name in files}
    assert [*texts][:2] == ["import", "simplify"]
    assert "size s0 'n' from 1 to 8, opt 2" in texts["import"]
    assert "input 'x' : float32[s0, 4]" in texts["import"]
    assert "as float16" not in texts["separate_outputs"]
    assert "as float16" in texts["choose_precision"]
    tasks = texts.pop("tasks")
    assert all("matmul(" in text for text in texts.values())
    (product,) = (task for task in tasks.split("\n\n") if "matmul [s0, 4] x [4, 3]" in task)
    assert "# rectifier\n" in product


def test_no_plan_replaces_anothers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "passes"
    folder.mkdir()
    (folder / "plan-001").write_text("mine")
    ingot.build(dense(), device="cpu", shapes=[{"x": (2, 4)}, {"x": (3, 4)}], dump_passes="passes")
    unbounded = ingot.build(dense(), device="cpu", dump_passes="passes")
    monkeypatch.chdir(folder)
    for count in (5, 0):
        unbounded.run({"x": rows(count)})
    assert (folder / "plan-001").read_text() == "mine"
    for number, words in {0: "float32[2, 4]", 2: "float32[3, 4]", 3: "'n' from 1 to", 4: "'n' from 0 to"}.items():
        assert words in (folder / f"plan-00{number}/00-import.txt").read_text()
    ingot.deserialize(unbounded.serialize()).run({"x": rows(0)})
    assert len(names(folder)) == 5


def test_names_stay_text(tmp_path):
    name = "../../{0} %s \u00e9\ntask 9: forged"
    model = dense(2)
    model.graph.name = model.graph.node[2].name = model.graph.node[2].output[0] = model.graph.output[1].name = name
    ingot.build(model, device="cpu", dump_passes=tmp_path / "odd")
    ingot.build(dense(2), device="cpu", dump_passes=tmp_path / "plain")
    assert names(tmp_path) == ["odd", "plain"]
    assert names(tmp_path / "odd/plan-000") == names(tmp_path / "plain/plan-000")
    for path in (tmp_path / "odd/plan-000").iterdir():
        assert name not in path.read_text("utf-8")
        assert name.replace("\n", "\\x0a") in path.read_text("utf-8")


def test_a_folder_that_cannot_be_made_is_an_error(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ingot.Error, match=r"cannot make the folder '.*file'"):
        ingot.build(dense(), device="cpu", dump_passes=tmp_path / "file")
    with pytest.raises(ingot.Error, match="expected the path of a folder"):
        ingot.build(dense(), device="cpu", dump_passes=np.True_)
    assert (tmp_path / "file").read_text() == "mine"


def test_the_program_dumps_a_model_and_refuses_an_engine(tmp_path):
    onnx.save(dense(2), tmp_path / "model.onnx")
    flags = ["--device=cpu", "--dump-passes", "passes"]
    subprocess.run([PROGRAM, "build", "model.onnx", "-o", "engine", *flags], cwd=tmp_path, check=True)
    assert names(tmp_path / "passes/plan-000")[-1].endswith("-tasks.txt")
    done = subprocess.run([PROGRAM, "inspect", "engine", *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "give --dump-passes to `ingot build`" in done.stderr
