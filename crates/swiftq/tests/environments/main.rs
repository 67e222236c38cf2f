//! The built-in environments, text maps and the exact solver.

mod builtin;
mod grids;
mod maps;
mod mdp;

use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use swiftq::{Env, Observation, Rng};

fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

fn observe(env: &impl Env) -> Observation {
    let mut obs = Observation::default();
    env.observe(&mut obs);
    obs
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}

#[track_caller]
fn assert_refused<T>(result: swiftq::Result<T>, words: &str) {
    match result {
        Err(swiftq::Error::Input(message)) => assert!(message.contains(words), "{message}"),
        other => panic!("expected a refusal with `{words}`, found {:?}", other.err()),
    }
}
