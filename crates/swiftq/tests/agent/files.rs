//! Policy files and checkpoints: what they keep, and what is refused.

use rand::{RngExt, SeedableRng};
use swiftq::env::IntoEnvSource;
use swiftq::monitor::Finding;
use swiftq::{Agent, Checkpoint, Options, Policy, Rng, Step};

use crate::combinations::{random_agent, random_env};
use crate::scripted::{Scripted, options, trained, weights};

/// Set this variable to fuzz for longer.
fn fuzz_rounds() -> u64 {
    std::env::var("SWIFTQ_FUZZ_ROUNDS").map_or(30, |rounds| rounds.parse().unwrap())
}

fn reseal(bytes: &mut [u8]) {
    let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(content).to_le_bytes();
}

#[test]
fn a_resumed_agent_keeps_its_epsilon_and_its_replay() {
    let folder = tempfile::tempdir().unwrap();
    let env = Scripted { snapshots: false, ..Scripted::new(|_, _, _| Step::new(1.0, false)) };
    let agent = trained(
        env.clone(),
        "preset=dqn steps=1000 exploration_fraction=1 exploration_final_eps=0.1",
        500,
    );
    agent.checkpoint(&folder).unwrap();
    let mut resumed = Agent::resume(&folder, env).unwrap();
    assert!((resumed.progress().epsilon - 0.55).abs() < 1e-12);
    assert_eq!(
        (resumed.memory_bytes(), weights(&resumed)),
        (agent.memory_bytes(), weights(&agent))
    );
    assert_eq!(resumed.findings(), [Finding::EpisodesClosed { step: 500 }]);
    resumed.learn(500).unwrap();
    assert_eq!(resumed.progress().updates, 225);
}

#[test]
fn extending_a_run_never_rewinds_the_users_schedules_and_its_config_still_repeats_it() {
    let words = "steps=1000 exploration_final_eps=0.1 learning_rate_final_fraction=0.1";
    let checkpoint =
        || Checkpoint::from_bytes(trained("cartpole", words, 1000).to_bytes().unwrap()).unwrap();
    let mut extended =
        checkpoint().resume("cartpole".into_source().ok(), &Options::new().steps(3000)).unwrap();
    extended.learn(2000).unwrap();
    let after_warm_up = &extended.metrics()[50..];
    assert!(
        after_warm_up
            .is_sorted_by(|a, b| a.epsilon >= b.epsilon && a.learning_rate >= b.learning_rate)
    );
    let mut repeated = Agent::new(
        "cartpole",
        &Options::parse(&extended.settings().to_toml(extended.env())).unwrap(),
    )
    .unwrap();
    repeated.learn(3000).unwrap();
    assert_eq!(weights(&repeated), weights(&extended));
    assert!(
        checkpoint()
            .resume(None, &options("gamma=0.5"))
            .unwrap_err()
            .to_string()
            .contains("cannot change")
    );
    assert!(
        checkpoint()
            .resume("acrobot".into_source().ok(), &Options::new())
            .unwrap_err()
            .to_string()
            .contains("use cartpole")
    );
}

#[test]
fn a_cut_flipped_pickled_or_newer_file_is_refused_saying_which() {
    let agent = trained("cartpole", "net_arch=2 steps=20", 20);
    type Open = fn(Vec<u8>) -> Option<String>;
    let open_policy: Open = |bytes| Policy::from_bytes(&bytes).err().map(|error| error.to_string());
    let open_checkpoint: Open =
        |bytes| Checkpoint::from_bytes(bytes).err().map(|error| error.to_string());
    let policy = weights(&agent);
    let version = policy.windows(9).position(|window| window == b"version\\\"").unwrap() + 10;
    for (good, open, version) in
        [(policy, open_policy, version), (agent.to_bytes().unwrap(), open_checkpoint, 8)]
    {
        assert_eq!(open(good.clone()), None);
        for index in 0..good.len() {
            assert!(open(good[..index].to_vec()).unwrap().contains("cut short"), "cut at {index}");
            let mut flipped = good.clone();
            flipped[index] ^= 1 << (index % 8);
            let reason = open(flipped).unwrap();
            assert!(reason.contains("damaged"), "flipped at {index}: {reason}");
        }
        let mut newer = good.clone();
        newer[version] += 1;
        reseal(&mut newer);
        assert!(open(newer).unwrap().contains("upgrade swiftq"));
        for pickle in [
            &b"\x80\x04\x95 and the rest of a pickle"[..],
            b"PK\x03\x04 and the rest of an archive",
        ] {
            assert!(open(pickle.to_vec()).unwrap().contains("pickle"));
        }
    }
}

/// Changes a few bytes behind a correct checksum, so that the readers themselves are tested.
fn mutated(good: &[u8], reach: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..rng.random_range(1..3) {
        let byte = &mut bytes[rng.random_range(0..reach)];
        *byte = match rng.random_range(0..3) {
            0 if byte.is_ascii_digit() => rng.random_range(b'0'..=b'9'),
            0 | 1 => byte.wrapping_add_signed(rng.random_range(-2..3)),
            _ => rng.random(),
        };
    }
    reseal(&mut bytes);
    bytes
}

#[test]
fn no_content_makes_a_reader_or_what_it_returns_panic() {
    let (mut opened, mut refused) = (0, 0);
    for seed in 0..fuzz_rounds() {
        let rng = &mut Rng::seed_from_u64(seed);
        let env = random_env(rng);
        let Some((mut agent, _)) = random_agent(&env, rng) else { continue };
        agent.learn(40).unwrap();
        let (policy, checkpoint, config) =
            (weights(&agent), agent.to_bytes().unwrap(), agent.settings().to_toml(agent.env()));
        for _ in 0..40 {
            let outcomes = [
                Policy::from_bytes(&mutated(&policy, policy.len().min(2000), rng))
                    .and_then(|policy| policy.evaluate(env.clone(), 1))
                    .is_ok(),
                Checkpoint::from_bytes(mutated(&checkpoint, checkpoint.len(), rng))
                    .and_then(|checkpoint| {
                        checkpoint
                            .resume(env.clone().into_source().ok(), &Options::new())?
                            .learn(20)
                    })
                    .is_ok(),
                Options::parse(&String::from_utf8_lossy(
                    &mutated(format!("{config}#    ").as_bytes(), config.len(), rng)
                        [..config.len()],
                ))
                .and_then(|options| options.resolve(agent.env()))
                .is_ok(),
            ];
            opened += outcomes.iter().filter(|&&ok| ok).count();
            refused += outcomes.iter().filter(|&&ok| !ok).count();
        }
    }
    assert!(opened > 100 && refused > 100, "{opened} opened, {refused} refused");
}
