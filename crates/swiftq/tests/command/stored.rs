//! Run folders that released formats wrote. Those in `stored/` must never be changed or replaced.

use std::path::Path;

use swiftq::options::{Model, Precision};
use swiftq::{Agent, Observation, Policy};

use super::Desk;

/// Opens a copy of a run of 60 steps in every way, and goes on with it.
fn reopen(run: &str, env: &str, updates: u64, obs: &Observation, q_values: &[f32]) {
    let (desk, stored) = (Desk::new(), Path::new("tests/command/stored").join(run));
    let files = [
        "config.toml",
        "metrics.csv",
        "summary.json",
        "policy.safetensors",
        "checkpoint/agent.swiftq",
    ];
    for file in files {
        desk.write(&format!("run/{file}"), std::fs::read(stored.join(file)).unwrap());
    }
    let agent = Agent::resume(desk.path("run"), env).unwrap();
    assert_eq!((agent.steps(), agent.progress().updates), (60, updates));
    assert_eq!((agent.metrics(), agent.findings()), (&desk.record("run").metrics[..], vec![]));
    for policy in [&Policy::load(desk.path("run")).unwrap(), agent.policy().unwrap()] {
        let values = policy.q_values(obs).unwrap();
        assert_eq!(values.len(), q_values.len());
        assert!(values.iter().zip(q_values).all(|(a, b)| (a - b).abs() < 1e-4), "{values:?}");
    }
    if run.starts_with("1/") && agent.settings().model == Model::Network {
        assert_eq!(agent.settings().precision, Precision::F32);
    }
    desk.run("report run");
    assert_eq!(desk.json("resume run --steps 100")["steps"], 100);
    assert_eq!(desk.record("run").metrics[..3], *agent.metrics());
}

fn values(values: &[f32]) -> Observation {
    Observation { values: values.into(), ..Observation::default() }
}

#[test]
fn format_1_opens() {
    let pixels = Observation { bytes: vec![1; 2 * 36 * 36], ..Observation::default() };
    reopen("1/table", "grid3x3", 60, &values(&[0.0]), &[0.0, -0.2952, -0.31086, 0.0]);
    reopen("1/dense", "cartpole", 15, &values(&[1.0; 4]), &[0.28941, 0.1991]);
    reopen("1/pixels", "chase", 10, &pixels, &[-2.01377, -1.61219, -2.19301, -1.11265]);
}

#[test]
fn format_2_opens() {
    let pixels = Observation { bytes: vec![1; 2 * 36 * 36], ..Observation::default() };
    reopen("2/table", "grid3x3", 60, &values(&[0.0]), &[0.0, -1.42079, -0.41176, 0.0]);
    reopen("2/dense", "cartpole", 15, &values(&[1.0; 4]), &[0.83671, 0.7037]);
    reopen("2/pixels", "chase", 7, &pixels, &[0.05303, 0.05894, -0.03411, -0.02615]);
}
