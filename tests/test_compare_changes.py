"""What a comparison keeps when its environment changes, and how it counts runs that fail."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import swiftq
from swiftq._origin import origin

FILES = {
    "shop/__init__.py": "",
    "shop/late.py": "BONUS = 0",
    "prices.py": "FACTOR = 1",
    "levels/a.txt": "0",
    "levels/b.txt": "0",
    "shop/game.py": """
import os, pathlib, random
import gymnasium as gym, numpy as np
import prices

class Pay(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, pay, **unused):
        self.pay, self.steps = pay * prices.FACTOR, 0

    def reset(self, seed=None, options=None):
        self.extra = float(pathlib.Path(f"levels/{random.choice('ab')}.txt").read_text())
        with open("diary.txt", "a") as diary:
            diary.write("reset")
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 50:
            from . import late
            if os.environ.get("EDITS"):
                pathlib.Path("prices.py").write_text("FACTOR = 1000")
        return 0, self.pay * action + self.extra, True, False, {}

odd = {"f": lambda: 0, "set": set("abcdefgh"), "array": np.zeros(5000), "object": random.Random()}
gym.register("Pay-v0", Pay, kwargs={"pay": 1.0, **odd})

if __name__ == "__main__":
    print("two seeds")
""",
}
PAY = "shop.game:Pay-v0"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # Python's cache can miss an edit that is made within a second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def report_of(*folders):
    subprocess.run([sys.executable, "-m", "swiftq", "report", *folders], check=True)
    return Path("report/report.html").read_text()


def test_the_origin_follows_all_that_the_environment_is_made_from_and_nothing_else(monkeypatch):
    seen = [origin(PAY)[0]]
    edit("shop/game.py", "two seeds", "four seeds")
    edit("shop/game.py", "import prices", "import prices  # a comment")
    Path("unrelated.py").write_text("x = 1")
    assert origin(PAY)[0] == seen[0]
    for name, old, new in [
        ("prices.py", "1", "2"),
        ("shop/late.py", "0", "1"),
        ("levels/a.txt", "0", "1"),
        ("levels/b.txt", "0", "1"),
    ]:
        edit(name, old, new)
        seen.append(origin(PAY)[0])
    monkeypatch.setenv("EDITS", "")
    assert len({*seen, origin(PAY)[0]}) == 6


def test_old_scores_are_neither_used_nor_lost():
    def compare(seeds):
        result = swiftq.compare(PAY, seeds=seeds, steps=500, out="out")
        scores = [run["score"] for run in result["groups"][0]["runs"]]
        return scores, result["ran"], result["outdated"]

    assert compare(1) == ([1], 1, 0)
    edit("shop/game.py", '"pay": 1.0', '"pay": 100.0')
    assert compare(2) == ([100, 100], 2, 1)
    page = report_of("out")
    assert "(version 2)" in page
    assert "Left out" not in page
    edit("shop/game.py", '"pay": 100.0', '"pay": 1.0')
    assert compare(1) == ([1], 0, 2)


def test_an_edit_during_a_comparison_is_not_mixed_in(monkeypatch):
    monkeypatch.setenv("EDITS", "1")
    with pytest.warns(swiftq.FindingWarning, match="prices.py changed during the comparison"):
        (group,) = swiftq.compare(PAY, seeds=2, steps=500, jobs=1, out="out")["groups"]
    assert [run["score"] for run in group["runs"]] == [1, None]
    assert "1 of 2" in Path("out/report.html").read_text()


def test_a_variant_does_not_win_on_its_surviving_seeds():
    def compare():
        vary = {"eval_epsilon": [1.0, 0.0]}
        return swiftq.compare("grid3x3", vary=vary, seeds=4, steps=2000, threshold=-99, out="out")

    weak, strong = compare()["groups"]
    assert strong["beats_first"]["value"] == 1
    # Every seed finds the best path, yet four cannot show that all would.
    assert strong["mean"]["interval"][0] < strong["mean"]["value"]
    for run in strong["runs"][1:]:
        edit(Path(run["run_dir"], "summary.json"), '"finished"', '"failed"')
    row = r"<td[^>]*>1 of 4</td><td[^>]*>-</td><td[^>]*>-</td><td[^>]*>0.25 "
    folders = [Path(group["runs"][0]["run_dir"]).parent for group in (weak, strong)]
    assert re.search(row, report_of(*folders))

    for run in strong["runs"][1:]:
        Path(run["run_dir"], "checkpoint/agent.swiftq").write_text("damaged")
    with pytest.warns(swiftq.FindingWarning, match="3 of the runs"):
        still_weak, flaky = compare()["groups"]
    assert still_weak == weak
    assert flaky["beats_first"]["value"] == 0.25
    assert flaky["mean"] is flaky["interquartile_mean"] is flaky["median_reached"] is None
    assert re.search(row, Path("out/report.html").read_text())
