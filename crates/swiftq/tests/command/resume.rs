//! Kills, signals and `resume`.

use swiftq::Checkpoint;

use super::{Desk, TINY, rows_in, wait_until};

#[test]
fn a_killed_run_ends_as_an_unbroken_one() {
    let desk = Desk::new();
    let train = format!("train cartpole --steps 150k --seed 1 --n-envs 2 --buffer-size 5k {TINY}");
    let whole = desk.spawn(&format!("{train} --out whole"));
    let mut running = desk.spawn(&format!("{train} --checkpoint-seconds 0.1 --out broken"));
    for rows in [1, 30, 60, 90, 120] {
        wait_until(|| rows_in(&desk.path("broken")) >= rows);
        drop(running);
        Checkpoint::open(desk.path("broken")).unwrap();
        desk.write("broken/checkpoint/.unfinished-left", "half a file");
        running = desk.spawn("resume broken");
    }
    running.expect(0);
    whole.expect(0);
    desk.assert_same_run("whole", "broken");
    assert_eq!(desk.names("broken/checkpoint"), ["agent.swiftq"]);
}

#[cfg(unix)]
#[test]
fn a_signal_saves_the_run() {
    for signal in ["INT", "TERM", "HUP"] {
        let desk = Desk::new();
        let running = desk.spawn(&format!("train cartpole --steps 1e12 --learning-starts 0 --log-interval 500 --out run --json {TINY}"));
        wait_until(|| rows_in(&desk.path("run")) > 0);
        desk.refuses("resume run", "another process is writing");
        desk.refuses("eval run", "has no policy yet");
        running.signal(signal);
        let result: serde_json::Value = serde_json::from_str(&running.expect(130).0).unwrap();
        let steps = Checkpoint::open(desk.path("run")).unwrap().steps();
        assert_eq!((&result["status"], &result["steps"]), (&"interrupted".into(), &steps.into()));
        assert!(desk.expect(0, "eval run --episodes 1").1.contains("has not finished"));

        desk.run(&format!("resume run --steps {}", steps + 1000));
        desk.run("train --config run/config.toml --out whole");
        desk.assert_same_run("whole", "run");
    }
}

#[test]
fn a_finished_run_is_extended_only_when_asked() {
    let desk = Desk::new();
    let first = desk.json(&format!(
        "train cartpole --steps 1000 --seed 1 --n-envs 3 --log-interval 100 --out run {TINY}"
    ));
    assert_eq!(desk.json("resume run"), first);
    desk.refuses("resume run --steps 500", "has taken 1002 already");
    desk.refuses("resume run --gamma 0.5", "cannot change in the middle of a run");
    desk.refuses("resume run --steps 2k --env acrobot", "the checkpoint is for observations");
    desk.refuses("resume run/checkpoint", "--out");
    let config = desk.text("run/config.toml");
    desk.write("run/config.toml", config.replace("seed = ", "seed = 1"));
    desk.refuses("resume run --steps 2k", "in the checkpoint");
    desk.write("run/config.toml", config);
    assert_eq!(desk.json("resume run"), first);

    desk.run("resume run/checkpoint --steps 1500 --out branch");
    assert_eq!(desk.json("resume run --steps 1500")["steps"], 1500);
    desk.assert_same_run("run", "branch");
    desk.run("train --config run/config.toml --out whole");
    assert!(desk.read("whole/policy.safetensors") == desk.read("run/policy.safetensors"));
}

#[test]
fn a_run_with_no_checkpoint_starts_again_only_if_it_has_no_policy() {
    let desk = Desk::new();
    desk.run("train cliff --steps 500 --checkpoint-seconds 0 --out whole");
    desk.refuses("resume whole --steps 600", "there is no checkpoint");
    desk.write("early/config.toml", desk.read("whole/config.toml"));
    desk.run("resume early");
    desk.assert_same_run("whole", "early");
}
