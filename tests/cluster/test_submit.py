"""What is submitted: users' words stay text, secrets stay behind, and bad input is never sent."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cluster.job_spec import JobSpec
from pipeline.cluster.target import bash_word, yaml_string
from pipeline.errors import SearchFailed
from pipeline.executor.environment import NO_REPORTS
from pipeline.submit import TARGETS, submit
from pipeline.version import ROOT
from vit.errors import InputError

AWKWARD = "-a b'c\"d\\ $(touch x) `touch x` $HOME $$ $(HOME) {{ 1 }}: #é\r\n#SBATCH --nodes=9\n;*"
SPACE = "# it's $(touch x)\n#SBATCH --nodes=9\ndepth: [1, 2]\n"
# Stands in for Python, and prints the arguments and the space that a search would get.
ECHO = f"""#!{sys.executable}
import json, os, sys
space = open(sys.argv[-1]).read() if os.path.isfile(sys.argv[-1]) else None
print(json.dumps([sys.argv[1:], space, os.getcwd()]))
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    folder = tmp_path / "it's $(a) földer\n#SBATCH --nodes=9"
    folder.mkdir()
    (folder / "my space.yaml").write_text(SPACE)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return folder


@pytest.fixture
def program(tmp_path):
    def install(name, text):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return install


@pytest.fixture
def dry_run(capsys):
    def run(target, *flags):
        assert submit([target, "--dry-run", *flags]) == 0
        return capsys.readouterr().out

    return run


def shell(name, script, **how):
    return subprocess.run([name, "-c", script], capture_output=True, check=True, **how).stdout


@pytest.mark.parametrize("target", TARGETS)
def test_arguments_reach_the_search_as_typed(target, dry_run, program, here, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", program("python", ECHO))
    flags = [f"--label-column={AWKWARD}", "--out", f"x{AWKWARD}", "--image-column", ""]
    text = dry_run(target, "--", *flags, "--space", "my space.yaml")
    if target == "slurm":
        assert not re.search(r"^#SBATCH --nodes=9", text, re.MULTILINE)
        words, space, folder = json.loads(shell("bash", text, cwd=tmp_path))
    elif target == "ray":
        (tmp_path / "my-space.yaml").write_text(SPACE)
        words, space, folder = json.loads(shell("sh", json.loads(text)["entrypoint"], cwd=tmp_path))
    else:
        config, job = yaml.safe_load_all(text)
        # As the kubelet expands a container's arguments
        script = re.sub(r"\$(\$)|\$\(HOME\)", lambda m: m[1] or "/home", job["spec"]["entrypoint"])
        words, _, folder = json.loads(shell("bash", script))
        space = config["data"][Path(words[-1]).name]
    arrived = JobSpec.of(words[words.index("--out") : -2]).options
    assert arrived.out == Path(f"x{AWKWARD}")
    assert (arrived.model_fields_set, space, folder) == ({"out"}, SPACE, str(here))
    assert f"--label-column={AWKWARD}" in words
    assert words[words.index("--image-column") + 1] == ""
    assert not list(tmp_path.rglob("x"))


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_any_text_survives_quoting(text):
    assert "\n" not in bash_word(text) + yaml_string(text)
    assert shell("bash", f"printf %s {bash_word(text)}").decode() == text
    assert yaml.safe_load(f"key: {yaml_string(text)}") == {"key": text}


def test_a_config_file_travels_as_flags():
    Path("c.yaml").write_text("time: 1h30m\nmax_params: 500k\nskip_unreadable: true\ntrials: 9\n")
    job_spec = JobSpec.of(["--config", "c.yaml", "--trials", "4", "--space", "full"])
    assert "--config" not in job_spec.flags()
    assert JobSpec.of(job_spec.flags()) == job_spec


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("uri", ["https://me:s3c@ret@host/a", "https://host/a?token=s3cret"])
def test_credentials_stay_behind(target, uri, capsys, monkeypatch):
    submit([target, "--dry-run", "--", "--tracking-uri", uri])
    by_flag = capsys.readouterr()
    assert re.search(r"--tracking-uri https://host/a[\")]", by_flag.out)
    assert "without its credentials" in by_flag.err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    submit([target, "--dry-run"])
    assert "s3c" not in "".join([*by_flag, *capsys.readouterr()])


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
@pytest.mark.parametrize("size", [["--nodes", "3"], ["--gpus", "0", "--partition", "a,b"]])
def test_scripts_pass_shellcheck(size, dry_run):
    text = dry_run("slurm", *size, "--", "--space", "my space.yaml", "--out", "~/$a,b\\")
    scripts = [*ROOT.glob("tests/cluster/live/*.sh"), "-"]
    checked = subprocess.run(["shellcheck", *scripts], input=text, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_a_rayjob_scales_keeps_its_results_and_reports_to_nobody(dry_run):
    job = yaml.safe_load(dry_run("kuberay", "--gpus", "2", "--workers", "8", "--", "--out", "/v/a"))
    cluster = job["spec"]["rayClusterSpec"]
    [group] = cluster["workerGroupSpecs"]
    head, worker = (
        each["template"]["spec"]["containers"][0] for each in (cluster["headGroupSpec"], group)
    )
    assert cluster["authOptions"] == {"mode": "token"}
    assert (group["minReplicas"], group["maxReplicas"]) == (0, 8)
    assert worker["resources"]["limits"]["nvidia.com/gpu"] == 2
    assert {"name": "VIT_SEARCH_GPUS", "value": "16"} in head["env"]
    for container in (head, worker):
        assert container["volumeMounts"] == [{"name": "shared", "mountPath": "/v"}]
        assert NO_REPORTS.items() <= {(each["name"], each["value"]) for each in container["env"]}
    shell("bash", head["args"][0], env={"HOME": "."})
    assert Path("ray_bootstrap_config.yaml").read_text() == "{}\n"


@pytest.mark.parametrize(
    ("flags", "uid", "gid"),
    [
        ("", None, None),
        ("--uid 1234", 1234, 1234),
        ("--uid 1234 --gid 0", 1234, 0),
        ("--uid 0", 0, 0),
        ("--gid 50", 1000, 50),
    ],
)
def test_pods_run_as_the_chosen_user_with_a_home_and_a_name(flags, uid, gid, dry_run):
    cluster = yaml.safe_load(dry_run("kuberay", *flags.split()))["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    pods = [group["template"]["spec"] for group in groups]
    for security in (pod["securityContext"] for pod in pods):
        assert (security.get("runAsUser"), security.get("runAsGroup")) == (uid, gid)
        assert security["fsGroup"] == (1000 if gid is None else gid)
    for container in (cluster["autoscalerOptions"], *(pod["containers"][0] for pod in pods)):
        variables = {each["name"]: each["value"] for each in container["env"]}
        expected = (None, None) if uid in (None, 1000) else ("/tmp", "vit")
        assert (variables.get("HOME"), variables.get("USER")) == expected


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="needs ray.io_rayjobs.yaml")
@pytest.mark.parametrize(
    "flags", [[], ["--gpus", "0", "--secret", "s", "--namespace", "1"], ["--uid", "7"]]
)
def test_a_rayjob_fits_kuberays_schema(flags, dry_run):
    import jsonschema

    def strict(node):
        """Kubernetes drops unknown fields in silence."""
        if not isinstance(node, dict):
            return node
        closed = {"additionalProperties": False} if node.get("type") == "object" else {}
        return (closed if "properties" in node else {}) | {k: strict(v) for k, v in node.items()}

    crd = yaml.load(Path(os.environ["KUBERAY_CRD"]).read_text(), yaml.CSafeLoader)
    [schema] = [each["schema"] for each in crd["spec"]["versions"] if each["name"] == "v1"]
    *_, job = yaml.safe_load_all(dry_run("kuberay", *flags, "--", "--space", "my space.yaml"))
    jsonschema.Draft4Validator(strict(schema["openAPIV3Schema"])).validate(job)


@pytest.mark.parametrize(("target", "tool"), [("slurm", "sbatch"), ("kuberay", "kubectl")])
def test_what_a_dry_run_prints_is_what_is_sent(target, tool, dry_run, program):
    program(tool, "#!/bin/sh\ncat >sent; echo 7")
    flags = ["--", "--space", "my space.yaml"]
    printed = dry_run(target, *flags)
    assert not Path("sent").exists()
    assert submit([target, *flags]) == 0
    assert Path("sent").read_text() == printed
    program(tool, "#!/bin/sh\necho over quota >&2; exit 1")
    with pytest.raises(SearchFailed, match=f"{tool} refused the job: over quota"):
        submit([target])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("slrum", "Did you mean slurm"),
        ("ray --trials 4", "go after --"),
        ("ray -- --trials 0", "--trials is '0'"),
        ("ray -- --space absent.yaml", "neither a file nor a preset"),
        ("ray -- --data cifar1O", "Did you mean cifar10"),
        ("ray -- --address auto", "Drop its --address"),
        ("slurm -- --data absent/", "neither an existing path"),
        ("slurm --partition a#b", "--partition is"),
        ("slurm --time-limit 1m", "--time-limit is"),
        ("kuberay --name My_Job", "--name is"),
        ("kuberay --uid me", "--uid is"),
        ("kuberay --gid 2147483648", "--gid is"),
        ("kuberay -- --out ../a", "lost with its pod"),
        ("kuberay -- --out /tmp/a", "Put --out under /shared"),
        ("kuberay --mount /v -- --out /w/a", "lost with its pod"),
        ("kuberay -- --out /usr/run", "cannot mount the volume at /usr"),
        ("kuberay -- --tracking-uri sqlite:////tmp/m.db", "lost with its pod"),
        ("slurm -- --warm-start absent", "not a search's folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(command, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=message):
        submit(command.split())
