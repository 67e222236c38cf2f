//! Agents on a graphics adapter.

use rand::SeedableRng;
use swiftq::env::IntoEnvSource;
use swiftq::options::{Device, Model, PRESETS};
use swiftq::{Agent, Checkpoint, Options, Rng};

use crate::combinations::{random_agent, random_env};
use crate::scripted::{options, random_mdp, trained, weights};

fn has_adapter() -> bool {
    let found = !swiftq::adapters().is_empty();
    assert!(found || std::env::var_os("SWIFTQ_REQUIRE_GPU").is_none(), "no adapter was found");
    if !found {
        eprintln!("skipped: no graphics adapter was found");
        assert!(
            Agent::new("cartpole", &options("device=gpu"))
                .unwrap_err()
                .to_string()
                .contains("adapter")
        );
    }
    found
}

#[test]
fn an_agent_learns_the_best_policy() {
    if has_adapter() {
        let mut agent = trained(
            "grid3x3",
            "device=gpu net_arch=16 batch_size=16 gamma=0.9 learning_rate=0.01 steps=1500",
            1500,
        );
        assert!(agent.adapter().is_some());
        assert_eq!(agent.evaluate(1).unwrap().mean, 7.0);
    }
}

#[test]
fn a_recurrent_agent_gets_the_values_that_it_does_on_the_cpu() {
    if has_adapter() {
        let words = "recurrent=true state_size=16 net_arch=8 batch_size=20 exploration_final_eps=1 steps=200";
        let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
            let agent = trained("cartpole", &format!("{words} device={device}"), 200);
            let mut player = agent.policy().unwrap().player();
            (0..5).for_each(|_| assert!(player.predict(&[0.1; 4]).is_ok()));
            player.q_values().unwrap()
        });
        assert!(cpu.iter().zip(&gpu).all(|(a, b)| (a - b).abs() < 1e-2), "{cpu:?}, {gpu:?}");
    }
}

#[test]
fn every_network_preset_gives_the_values_that_it_does_on_the_cpu() {
    for preset in
        PRESETS.iter().filter(|preset| !preset.name.starts_with("tabular") && has_adapter())
    {
        let short = match preset.name {
            "online" => "",
            "pqn" => "n_envs=2 rollout_steps=10 epochs=1 minibatches=2",
            _ => "learning_starts=30 batch_size=8",
        };
        // Random play keeps rounding from changing what the two agents see.
        let words = format!(
            "preset={} {short} net_arch=8 exploration_initial_eps=1 exploration_final_eps=1 steps=44",
            preset.name
        );
        let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
            let agent = trained(random_mdp(0, 0.9), &format!("{words} device={device}"), 44);
            assert!(agent.progress().updates > 0);
            agent.q_values(&vec![1.0; agent.settings().frame_stack]).unwrap()
        });
        assert!(
            cpu.iter().zip(&gpu).all(|(a, b)| (a - b).abs() < 2e-3),
            "{}: {cpu:?}, {gpu:?}",
            preset.name
        );
    }
}

#[test]
fn checkpoints_move_between_devices_and_resume_exactly_on_one() {
    for seed in (0..6).filter(|_| has_adapter()) {
        let rng = &mut Rng::seed_from_u64(seed);
        let env = random_env(rng);
        let Some((mut agent, _)) =
            random_agent(&env, rng).filter(|(agent, _)| agent.settings().model == Model::Network)
        else {
            continue;
        };
        let moved = |agent: &Agent, device| {
            let checkpoint = Checkpoint::from_bytes(agent.to_bytes().unwrap()).unwrap();
            let moved = checkpoint
                .resume(env.clone().into_source().ok(), &Options::new().device(device))
                .unwrap();
            assert_eq!(
                (moved.adapter().is_some(), weights(&moved)),
                (device == Device::Gpu, weights(agent))
            );
            moved
        };
        agent.learn(20).unwrap();
        let mut unbroken = moved(&agent, Device::Gpu);
        unbroken.learn(10).unwrap();
        let mut resumed = moved(&unbroken, Device::Gpu);
        [&mut unbroken, &mut resumed].into_iter().for_each(|agent| agent.learn(10).unwrap());
        assert_eq!(weights(&resumed), weights(&unbroken));
        moved(&resumed, Device::Cpu).learn(10).unwrap();
    }
}
