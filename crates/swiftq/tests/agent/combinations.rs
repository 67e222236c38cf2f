//! Any mix of options trains, resumes exactly and exports, or is refused with a reason.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use swiftq::env::IntoEnvSource;
use swiftq::{Agent, Checkpoint, Error, Options, Policy, Rng, Space, Step};

use crate::scripted::{Scripted, options, weights};

const PRESETS: [&str; 8] = [
    "default",
    "default",
    "tabular-double",
    "online",
    "double-dqn",
    "algorithm-2",
    "rainbow",
    "pqn",
];
const EXTRAS: [&str; 24] = [
    "n_envs=3",
    "frame_stack=3",
    "dueling=true",
    "noisy=true",
    "layer_norm=true",
    "double=true",
    "head=categorical atoms=7",
    "head=quantile atoms=5",
    "prioritized=true",
    "n_steps=4",
    "buffer_size=7",
    "tau=0.1",
    "target_update_interval=13",
    "optimizer=centred-rmsprop",
    "normalize_observations=true",
    "normalize_values=true",
    "clip_rewards=true",
    "gradient_steps=-1",
    "train_freq_unit=episode",
    "experience=rollout rollout_steps=5 minibatches=2",
    "experience=online",
    "exploration_max_repeat=5",
    "shared_output_bias=true",
    "eval_interval=50 eval_episodes=2",
];

pub fn random_env(rng: &mut Rng) -> Scripted {
    let spaces = [
        Space::discrete(9),
        Space::discrete(700),
        Space::floats(&[3]),
        Space::bytes(&[32, 33]),
        Space::bytes(&[6, 6, 2]),
    ];
    let count = rng.random_range(1..3);
    let space = Space::Tuple(spaces.sample(rng, count).cloned().collect());
    let ((values, bytes), masked) = (space.lengths(), rng.random());
    let env = Scripted::new(|time, action, rng| {
        Step::new(f64::from(time) * action as f64 - rng.random::<f64>(), rng.random_ratio(1, 6))
    });
    env.cut_at(8).showing(space, move |time, obs| {
        obs.values.resize(values, time as f32);
        obs.bytes.extend((0..bytes).map(|index| (index as u32 / 50 * time) as u8));
        obs.mask.extend([true, time % 3 != 1].iter().filter(|_| masked));
    })
}

/// An agent, small enough to be quick, or `None` if the mix was refused.
pub fn random_agent(env: &Scripted, rng: &mut Rng) -> Option<(Agent, Options)> {
    let preset = PRESETS.choose(rng).unwrap();
    let small = match *preset {
        "tabular-double" => "",
        "online" => "net_arch=8",
        "pqn" => "net_arch=8 n_envs=2 rollout_steps=9 minibatches=3 epochs=2",
        _ => "net_arch=8,6 batch_size=5 learning_starts=10",
    };
    let count = rng.random_range(0..5);
    let extras: Vec<_> = EXTRAS.sample(rng, count).copied().collect();
    let memory =
        if rng.random_ratio(1, 3) { "recurrent=true state_size=16 sequence_length=32" } else { "" };
    let options =
        options(&format!("preset={preset} steps=120 {small} {memory} {}", extras.join(" ")));
    match Agent::new(env.clone(), &options) {
        Ok(agent) => Some((agent, options)),
        Err(Error::Input(reason)) if reason.contains('`') => None,
        Err(other) => panic!("{options:?}: {other}"),
    }
}

#[test]
fn every_mix_trains_resumes_exactly_and_exports_or_is_refused() {
    let (folder, mut accepted) = (tempfile::tempdir().unwrap(), 0);
    for seed in 0..200 {
        let rng = &mut Rng::seed_from_u64(seed);
        let env = random_env(rng);
        let Some((mut unbroken, options)) = random_agent(&env, rng) else { continue };
        accepted += 1;
        unbroken.learn(120).unwrap();
        assert!(unbroken.progress().updates > 0, "{options:?}");

        let source = env.clone().into_source().unwrap();
        let repeated = Options::parse(&unbroken.settings().to_toml(unbroken.env())).unwrap();
        let mut broken = Agent::new(Arc::clone(&source), &repeated).unwrap();
        for stop in [rng.random_range(1..60), rng.random_range(60..120), 120u64] {
            broken.learn(stop.saturating_sub(broken.steps())).unwrap();
            let checkpoint = Checkpoint::from_bytes(broken.to_bytes().unwrap()).unwrap();
            broken = checkpoint.resume(Some(source.clone()), &Options::new()).unwrap();
        }
        assert!(weights(&broken) == weights(&unbroken), "seed {seed}: {options:?}");
        let rows = |agent: &Agent| {
            agent
                .metrics()
                .iter()
                .map(|row| (row.steps, row.mean_q, row.episode_return, row.eval_return))
                .collect::<Vec<_>>()
        };
        assert_eq!(rows(&broken), rows(&unbroken));

        let reloaded = Policy::from_bytes(&weights(&unbroken)).unwrap();
        assert_eq!(reloaded.evaluate(env, 3).unwrap(), unbroken.evaluate(3).unwrap());
        if accepted % 10 == 0 {
            reloaded.export_onnx(folder.path().join("policy.onnx")).unwrap();
        }
    }
    assert!((80..190).contains(&accepted), "{accepted}");
}
