//! Faults that other DQN libraries have shipped. The formulas' own cases are beside the formulas.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use swiftq::env::{EnvSource, EnvSpec, LaneStep, Lanes, Request};
use swiftq::options::TargetNetwork;
use swiftq::{Agent, Evaluator, Event, Obs, Policy, Result, Space, Step};

use crate::scripted::{Scripted, options, trained, weights};

#[test]
fn a_time_limit_is_not_a_termination() {
    let env = Scripted::new(|_, _, _| Step::new(1.0, false)).cut_at(5);
    for words in [
        "preset=tabular",
        "n_steps=3 model=network",
        "preset=pqn n_envs=2 rollout_steps=8 minibatches=2 net_arch=16 learning_rate=0.01",
    ] {
        let value = trained(env.clone(), &format!("{words} gamma=0.9"), 10_000)
            .q_values(&[0.0])
            .unwrap()[0];
        assert!((value - 10.0).abs() < 0.1, "{words}: {value}");
    }
}

#[test]
fn a_table_follows_the_textbook_rule() {
    let words = "preset=tabular learning_rate=0.5 gamma=0.9";
    let mut agent =
        Agent::from_spaces(Space::discrete(2), Space::discrete(1), &options(words)).unwrap();
    for (state, reward, next) in [(1.0, 4.0, 0.0), (0.0, 1.0, 1.0)] {
        agent.act(&[state]).unwrap();
        agent.observe(Step::new(reward, false), &[next]).unwrap();
    }
    // 0.5 * 4, and then 0.5 * (1 + 0.9 * 2).
    assert_eq!([1.0, 0.0].map(|state| agent.q_values(&[state]).unwrap()[0]), [2.0, 1.4]);
}

#[test]
fn lanes_do_not_change_the_work_and_each_tosses_its_own_coin() {
    let updates = [1, 8].map(|lanes| {
        trained("cartpole", &format!("preset=dqn n_envs={lanes}"), 3200).progress().updates
    });
    assert_eq!(updates, [775, 775]);

    let taken = Arc::new(Mutex::new(Vec::new()));
    let log = taken.clone();
    let env = Scripted::new(move |_, action, _| {
        log.lock().unwrap().push(action);
        Step::new(f64::from(action == 0), true)
    });
    trained(
        env,
        "preset=tabular n_envs=2 exploration_initial_eps=0.5 exploration_final_eps=0.5",
        20_000,
    );
    let both_strayed = taken.lock().unwrap().chunks(2).filter(|pair| pair == &[1, 1]).count();
    assert!(both_strayed.abs_diff(10_000 / 16) < 100, "{both_strayed}");
}

#[test]
fn tau_alone_moves_the_target_after_every_update_under_any_network_preset() {
    let env = Scripted::new(|_, _, _| Step::new(1.0, false));
    for preset in ["default", "online", "replay", "dqn", "double-dqn", "algorithm-1", "nature"] {
        let agent =
            Agent::new(env.clone(), &options(&format!("preset={preset} tau=0.005"))).unwrap();
        assert_eq!(
            (agent.settings().target_network, agent.settings().tau),
            (TargetNetwork::Soft, 0.005)
        );
    }
    // With a target that never moved, the value would stay near one reward.
    let value = |words: &str| {
        let words = format!("preset=dqn learning_rate=0.01 gamma=0.9 train_freq=1 {words}");
        trained(env.clone(), &words, 3000).q_values(&[0.0]).unwrap()[0]
    };
    assert!(value("tau=0.005") > 7.0);
    assert!((value("") - 1.0).abs() < 0.3);
}

#[test]
fn illegal_actions_are_never_taken_and_a_masked_policy_asks_for_its_mask() {
    let legal = |time: u32| [time.is_multiple_of(2), true, !time.is_multiple_of(2)];
    let env = Scripted::new(move |time, action, _| {
        assert!(legal(time - 1)[action]);
        Step::new([1.0, 0.0, 5.0][action], time == 4)
    });
    let env = env.showing(Space::discrete(1), move |time, obs| {
        obs.values.push(0.0);
        obs.mask.extend(legal(time).map(|legal| legal && time < 4));
    });
    for words in ["preset=tabular", "model=network"] {
        let mut agent =
            trained(Scripted { actions: Space::discrete(3), ..env.clone() }, words, 2000);
        agent.evaluate_with(&Evaluator::new(20).epsilon(0.5)).unwrap();
        assert!(agent.predict(&[0.0]).unwrap_err().to_string().contains("mask"));
        assert_eq!(
            agent.predict(Obs { values: &[0.0], bytes: &[], mask: &[false, true, false] }).unwrap(),
            1
        );
    }
}

#[test]
fn a_seed_gives_the_same_bits_whatever_else_happens() {
    let words = "net_arch=256,256 batch_size=128 steps=600";
    let mut first = Agent::new("cartpole", &options(&format!("{words} threads=1"))).unwrap();
    let mut second =
        Agent::new("cartpole", &options(&format!("{words} threads=2 eval_interval=200"))).unwrap();
    second
        .learn_with(600, |agent, _| {
            Ok(if agent.steps() < 300 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .unwrap();
    first.learn(600).unwrap();
    second.learn(600 - second.steps()).unwrap();
    assert_eq!(weights(&first), weights(&second));
    assert_ne!(weights(&first), weights(&trained("cartpole", &format!("{words} seed=1"), 600)));
    let scores: Vec<_> = second.metrics().iter().filter_map(|row| row.eval_return).collect();
    assert_eq!(
        (scores.len(), second.best().unwrap().0),
        (3, scores.iter().copied().fold(0.0, f64::max))
    );
}

#[test]
fn rows_of_metrics_come_at_fixed_steps_and_stay_few() {
    let mut agent = Agent::new("grid3x3", &options("preset=tabular steps=1000")).unwrap();
    let mut seen = Vec::new();
    let mut note = |agent: &mut Agent, event| {
        seen.extend((event == Event::Row).then(|| agent.steps()));
        Ok(ControlFlow::Continue(()))
    };
    agent.learn_with(1000, &mut note).unwrap();
    assert_eq!(seen, (1..=200).map(|row| 5 * row).collect::<Vec<_>>());
    agent.learn(200_000).unwrap();
    assert!(agent.metrics().len() < 1500);
}

/// Lanes whose episodes have fixed lengths, pay 7 a step, and cost a life at each step.
#[derive(Clone)]
struct Games {
    spec: EnvSpec,
    lengths: Vec<u64>,
    ages: Vec<u64>,
}

impl Games {
    fn source(lengths: &[u64]) -> Arc<dyn EnvSource> {
        let spec =
            EnvSpec { atari: Some(0.0), ..EnvSpec::new(Space::discrete(1), Space::discrete(1)) };
        Arc::new(Self { spec, lengths: lengths.to_vec(), ages: vec![0; lengths.len()] })
    }
}

impl EnvSource for Games {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }
    fn fixed_lanes(&self) -> Option<usize> {
        Some(self.lengths.len())
    }
    fn open(&self, _: Request) -> Result<Option<Box<dyn Lanes>>> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl Lanes for Games {
    fn count(&self) -> usize {
        self.lengths.len()
    }
    fn reset(&mut self, _: u64, out: &mut [LaneStep]) -> Result<()> {
        self.ages.fill(0);
        let obs = swiftq::Observation { values: vec![0.0], ..Default::default() };
        out.fill(LaneStep {
            started: true,
            first_obs: obs.clone(),
            next_obs: obs,
            ..Default::default()
        });
        Ok(())
    }
    fn step(&mut self, _: &[usize], out: &mut [LaneStep]) -> Result<()> {
        for ((out, age), length) in out.iter_mut().zip(&mut self.ages).zip(&self.lengths) {
            *age = (*age + 1) % length;
            (out.step, out.life_lost, out.started) =
                (Some(Step::new(7.0, *age == 0)), true, *age == 0);
        }
        Ok(())
    }
}

#[test]
fn scores_are_true_and_whole_though_learning_clips_rewards_and_ends_at_a_life() {
    let agent = trained(Games::source(&[3]), "preset=tabular terminal_on_life_loss=true", 3000);
    assert_eq!((agent.progress().episodes, agent.progress().recent_return), (1000, Some(21.0)));
    assert!((agent.q_values(&[0.0]).unwrap()[0] - 1.0).abs() < 1e-4);
    assert!(agent.policy().unwrap().protocol().clipped_rewards);
}

#[test]
fn evaluation_does_not_favour_short_episodes_and_stops_an_endless_one() {
    let evaluation = trained(Games::source(&[1, 100]), "preset=tabular", 10).evaluate(10).unwrap();
    assert_eq!((evaluation.mean, evaluation.capped), (7.0 * 50.5, 0));
    let evaluation =
        trained(Scripted::new(|_, _, _| Step::new(1.0, false)), "", 10).evaluate(2).unwrap();
    assert_eq!((evaluation.mean, evaluation.capped, evaluation.step_cap), (10_000.0, 2, 10_000));
}

#[test]
fn an_action_space_keeps_its_start_through_a_file() {
    let env = Scripted::new(|_, action, _| Step::new(f64::from(action == 0), true));
    let agent = trained(Scripted { actions: Space::Discrete { n: 3, start: -1 }, ..env }, "", 500);
    let policy = Policy::from_bytes(&weights(&agent)).unwrap();
    assert_eq!(policy.env().action_space.member(policy.predict(&[0.0]).unwrap()), [-1]);
}

#[test]
fn evaluation_plays_on_the_environment_set_for_it() {
    let env = |limit| Scripted::new(|_, _, _| Step::new(1.0, false)).cut_at(limit);
    let mut agent = Agent::new(env(5), &options("preset=tabular eval_interval=10")).unwrap();
    agent.set_eval_env(env(7)).unwrap();
    assert!(agent.set_eval_env("cartpole").is_err());
    agent.learn(10).unwrap();
    assert_eq!(agent.best().unwrap().0, 7.0);
}
