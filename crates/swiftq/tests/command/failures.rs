//! Runs that fail: in their environment, in their numbers, or on their disk.

use std::sync::Arc;

use swiftq::cli::{self, Host};
use swiftq::env::{EnvSource, EnvSpec, IntoEnvSource, Lanes, Purpose, Request};
use swiftq::folder::Status;
use swiftq::{Checkpoint, Env, EnvError, Observation, Policy, Rng, Space, Step};

use super::{Desk, TINY};

/// Has ten-step episodes, and breaks after a number of steps.
#[derive(Clone)]
struct Fuse(u64);

impl Env for Fuse {
    fn observation_space(&self) -> Space {
        Space::discrete(1)
    }
    fn action_space(&self) -> Space {
        Space::discrete(2)
    }
    fn reset(&mut self, _: &mut Rng) -> Result<(), EnvError> {
        Ok(())
    }
    fn step(&mut self, action: usize, _: &mut Rng) -> Result<Step, EnvError> {
        self.0 = self.0.checked_sub(1).ok_or("the fuse has blown")?;
        Ok(Step::new(action as f64, self.0.is_multiple_of(10)))
    }
    fn observe(&self, obs: &mut Observation) {
        obs.values.push(0.0);
    }
}

/// Answers any id with fuses of one length for training, and another for evaluation.
struct FuseBox([u64; 2]);
struct Fuses(EnvSpec, [u64; 2]);

impl Host for FuseBox {
    fn env(&self, id: &str) -> swiftq::Result<Arc<dyn EnvSource>> {
        let spec = EnvSpec { name: Some(id.into()), ..Fuse(0).into_source()?.spec().clone() };
        Ok(Arc::new(Fuses(spec, self.0)))
    }
}

impl EnvSource for Fuses {
    fn spec(&self) -> &EnvSpec {
        &self.0
    }
    fn open(&self, request: Request) -> swiftq::Result<Option<Box<dyn Lanes>>> {
        Fuse(self.1[usize::from(request.purpose != Purpose::Train)]).into_source()?.open(request)
    }
}

/// Runs the command in this process. `RUN` stands for a folder on the desk.
fn hosted(desk: &Desk, fuses: [u64; 2], line: &str) -> u8 {
    let word = |word: &str| if word == "RUN" { desk.path("new/run").into() } else { word.into() };
    cli::run(line.split(' ').map(word).collect(), &FuseBox(fuses))
}

#[test]
fn an_environment_s_error_saves_the_run() {
    let desk = Desk::new();
    assert_eq!(hosted(&desk, [705, 9999], "train mine:Fuse-v0 --steps 1000 --out RUN"), 1);
    let summary = desk.record("new/run").summary.unwrap();
    assert!(
        summary.status == Status::Failed && summary.error.unwrap().contains("the fuse has blown")
    );
    assert_eq!(Checkpoint::open(desk.path("new/run")).unwrap().steps(), 705);

    // This host would make the environment if it were asked to.
    for line in ["resume RUN", "eval RUN"] {
        assert_eq!(hosted(&desk, [9999; 2], line), 2);
    }
    assert_eq!(hosted(&desk, [9999; 2], "resume RUN --env mine:Fuse-v0"), 0);
    let record = desk.record("new/run");
    assert!(record.metrics.iter().map(|row| row.steps).eq((5..=1000).step_by(5)));
    let findings: Vec<_> = record.findings().iter().map(ToString::to_string).collect();
    assert!(
        findings.iter().any(|text| text.contains("not be restored at step 705")),
        "{findings:?}"
    );
    assert!(record.command().starts_with("swiftq train mine:Fuse-v0 --config "));
}

#[test]
fn a_failed_evaluation_keeps_the_policy() {
    let desk = Desk::new();
    assert_eq!(hosted(&desk, [9999, 3], "train Fuse-v0 --steps 1000 --out RUN"), 1);
    let policy = desk.read("new/run/policy.safetensors");
    assert_eq!(Policy::from_bytes(&policy).unwrap().protocol().steps, 1000);
    assert_eq!(hosted(&desk, [9999; 2], "resume RUN"), 0);
    assert!(
        desk.record("new/run").evaluation().is_some()
            && desk.read("new/run/policy.safetensors") == policy
    );
}

#[test]
fn a_run_that_takes_no_step_leaves_nothing() {
    let desk = Desk::new();
    assert_eq!(hosted(&desk, [0, 0], "train Fuse-v0 --steps 1000 --out RUN"), 1);
    assert_eq!(desk.names("."), [""; 0]);
}

#[test]
fn a_diverged_state_is_never_saved() {
    let desk = Desk::new();
    let (_, error) = desk
        .expect(1, "train cartpole --preset online --optimizer sgd --learning-rate 1e6 --out run");
    assert!(error.contains("learning_rate"), "{error}");
    assert_eq!(Checkpoint::open(desk.path("run")).unwrap().steps(), 0);
    Policy::load(desk.path("run")).unwrap().predict(&[0.0; 4]).unwrap();
}

#[cfg(unix)]
#[test]
fn a_full_disk_keeps_the_policy_and_the_last_checkpoint() {
    let desk = Desk::new();
    let train = format!("train cartpole --steps 30k --seed 0 {TINY}");
    // Shells count in blocks of 512 or 1,024 bytes. Either way only the last checkpoint is too large.
    let limited = |blocks: u32, out: &str| {
        let script = format!("ulimit -f {blocks}; exec \"$0\" {train} --out {out}");
        let mut shell = std::process::Command::new("sh");
        super::check(
            1,
            shell
                .args(["-c", &script, super::SWIFTQ])
                .current_dir(desk.path("."))
                .output()
                .unwrap(),
        )
        .1
    };
    assert!(limited(0, "none").contains("cannot write") && !desk.path("none").exists());
    assert!(limited(600, "run").contains("cannot write run/checkpoint/agent.swiftq"));
    assert_eq!(desk.names("run/checkpoint"), ["agent.swiftq"]);
    desk.run(&format!("{train} --out whole"));
    desk.assert_same_run("whole", "run");
    desk.run("resume run");
    desk.assert_same_run("whole", "run");
}
