"""Reports in Chromium, events in TensorBoard, and `watch` in Pillow and a terminal."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

COMMAND = [sys.executable, "-m", "swiftq"]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
BROWSER_FLAGS = [
    *("--headless", "--dump-dom", "--disable-gpu", "--no-first-run", "--user-data-dir=browser"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"),
    # Chromium refuses to start as root with its sandbox on.
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# Markup, an entity and shell syntax, in a name that a file can have.
AWKWARD = '<b>it\'s &amp; "$(touch ran)"'
MAP = "S..G\n.P#.\n"

# The report may run no script, so another page holds it in frames and measures them.
PROBE = """<body><script>
const found = [];
for (const width of [1200, 360]) {
  const frame = document.createElement("iframe");
  Object.assign(frame, {width, srcdoc: PAGE, onload() {
    const page = frame.contentDocument, all = name => [...page.querySelectorAll(name)];
    const outside = text => {
      const [a, b] = [text, text.closest("svg")].map(one => one.getBoundingClientRect());
      return a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
    };
    found.push({
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      clipped: all("svg text").filter(outside).map(text => text.textContent),
      narrowest: Math.min(...all("svg").map(svg => svg.getBoundingClientRect().width)),
      foreign: all("script, b, link, iframe, [src]").length,
      title: page.querySelector("h1").textContent,
      text: page.body.textContent,
      commands: all("code").map(code => code.textContent),
      rows: all("tr").map(row => [...row.children].map(cell => cell.textContent)),
    });
    document.title = JSON.stringify(found);
  }});
  document.body.append(frame);
}
</script>"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, *words, status=0):
    done = subprocess.run([*COMMAND, *line.split(), *words], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def view(folder):
    """Checks a report's files and its layout, wide and narrow, and gives what it shows."""
    for plot in Path(folder, "plots").iterdir():
        assert ElementTree.parse(plot).getroot().tag.endswith("svg")
    if not BROWSER:
        pytest.skip("Chromium is not installed")
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == len(list(Path(folder, "plots").iterdir())) >= 5
    assert not re.search(r"NaN|\binf\b", page)
    probe = Path("probe.html").absolute()
    probe.write_text(PROBE.replace("PAGE", json.dumps(page).replace("<", "\\u003c")))
    words = [BROWSER, *BROWSER_FLAGS, probe.as_uri()]
    dom = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120).stdout
    wide, narrow = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    for shown in wide, narrow:
        assert (shown["overflow"], shown["clipped"], shown["foreign"]) == (0, [], 0)
        assert shown["narrowest"] > 300
    return wide


@pytest.mark.skipif(os.name == "nt", reason="the names are not allowed on Windows")
def test_names_stay_text_in_the_page_and_in_its_command():
    Path(AWKWARD + ".txt").write_text(MAP)
    run("train --steps 2000 --seed 1", AWKWARD + ".txt", "--out", AWKWARD)
    shown = view(AWKWARD)
    assert shown["title"] == AWKWARD + ".txt"
    assert Path(AWKWARD, "plots/grid.svg").exists()
    script = f'swiftq() {{ "$0" -m swiftq "$@" --out again; }}; {shown["commands"][0]}'
    subprocess.run(["sh", "-c", script, sys.executable], check=True, capture_output=True)
    policies = [Path(folder, "policy.safetensors").read_bytes() for folder in (AWKWARD, "again")]
    assert policies[0] == policies[1]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cliff --preset tabular --steps 1", "Nothing to show yet"),
        ("mountain-car --preset online --steps 1500 --max-episode-steps 9999", "No episode ended"),
    ],
)
def test_odd_runs_still_have_a_readable_page(line, words):
    run(f"train {line} --seed 0 --eval-episodes 1 --out run")
    assert words in view("run")["text"]


def test_huge_tiny_and_constant_values_are_plotted():
    run("train grid3x3 --steps 2000 --out run")
    Path("run/metrics.csv").write_text(
        "steps,seconds,episode_return,predicted_return,discounted_return,loss,epsilon\n"
        "1,0,-1e200,5,5,1e-40,0\n"
        "500000000000000,1e-9,inf,5,5,NaN,0\n"
        "1000000000000000,2e-9,1e200,5,5,1e30,0\n"
    )
    run("report run")
    assert {"1.0e200", "1.0e15"} <= set(view("run")["text"].split())


def test_a_set_of_runs_is_grouped_and_none_is_dropped_unannounced():
    grid = "--presets tabular,tabular-double --vary learning_rate=0.1,0.5 --seeds 3"
    run(f"compare grid3x3 cliff {grid} --steps 400 --out all")
    runs = sorted(path.parent for path in Path("all").rglob("config.toml"))
    shutil.copytree(runs[0], "twin")
    shutil.copytree(runs[1], "killed")
    Path("killed/summary.json").unlink()
    run("report twin --out page")  # Its plots must not outlive it.
    run("report all twin killed all --out page")
    shown = view("page")
    assert "2 of the 26 runs" in shown["text"]
    assert "twin: it has the settings and the seed of" in shown["text"]
    assert "killed: it is still running, or was killed" in shown["text"]

    scores = {}
    for folder in runs:
        summary = json.loads((folder / "summary.json").read_text())
        rate = re.search("learning_rate = (.*)", (folder / "config.toml").read_text())[1]
        name = f"{summary['preset']}, learning_rate={rate}"
        scores.setdefault((summary["env"], name), []).append(summary["eval_mean"])
    rows = [row for row in shown["rows"] if row[1] == "3"]
    assert [row[0] for row in rows] == [name for _, name in scores]
    means = [float(row[2].split()[0].replace(",", "")) for row in rows]
    assert means == pytest.approx([np.mean(own) for own in scores.values()], rel=0.01)


def test_a_folder_with_no_runs_is_refused():
    assert "holds none" in run("report .", status=2)
    assert "cannot read" in run("report missing", status=2)


def test_tensorboard_reads_each_row_once_after_a_resume():
    run("train cartpole --net-arch 8 --seed 0 --steps 600 --eval-interval 300 --out run")
    # The run goes on, and then falls back to its earlier checkpoint, as it would after a kill.
    shutil.copytree("run/checkpoint", "earlier")
    run("resume run --steps 900")
    shutil.copytree("earlier", "run/checkpoint", dirs_exist_ok=True)
    run("resume run --steps 1200")

    events = EventAccumulator("run", purge_orphaned_data=False).Reload()
    with open("run/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    assert rows[-1]["steps"] == "1200"
    for tag, column in {
        "rollout/ep_rew_mean": "recent_return",
        "rollout/ep_len_mean": "recent_length",
        "rollout/exploration_rate": "epsilon",
        "train/loss": "loss",
        "train/learning_rate": "learning_rate",
        "eval/mean_reward": "eval_return",
    }.items():
        logged = [(int(row["steps"]), np.float32(row[column])) for row in rows if row[column]]
        assert logged
        assert [(event.step, event.value) for event in events.Scalars(tag)] == logged


def test_a_gif_follows_the_player_step_by_step():
    run("train cliff --seed 0 --steps 20k --out run")
    assert run("watch run").splitlines()[-1] == "episode 1, step 13, final score -13.0"
    run("watch run --gif walk.gif --fps 10")
    with Image.open("walk.gif") as gif:
        frames = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    assert [duration for _, duration in frames] == [100] * 13 + [1000]
    players = [np.argwhere((frame == (47, 111, 214)).all(axis=2)) for frame, _ in frames]
    assert len({len(pixels) for pixels in players}) == 1, "the player leaves no trail"
    moves = np.sign(np.diff([pixels.mean(axis=0) for pixels in players], axis=0).round())
    assert moves.tolist() == [[-1, 0]] + [[0, 1]] * 11 + [[1, 0]]


def test_a_terminal_gets_pictures():
    pty = pytest.importorskip("pty")
    run("train grid3x3 --seed 0 --steps 2000 --out run")
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "watch", "run", "--fps", "1000"], stdout=theirs) as watch:
        os.close(theirs)
        shown = b""
        while b"final score 7.00" not in shown:
            chunk = os.read(ours, 1 << 16)
            assert chunk
            shown += chunk
        while not shown.endswith(b"\x1b[J"):
            shown += os.read(ours, 1 << 16)
    os.close(ours)
    assert watch.returncode == 0
    assert shown.count(b"episode 1, step") == 5
    assert "▀".encode() in shown
