//! The default aims at the score: its discount, deadlines, and moves that change nothing.

use rand::RngExt;
use swiftq::{Agent, Options, Space, Step};

use crate::scripted::{Machine, assert_resumes, trained, weights};

/// Take 1 at once, or 3 after 150 steps.
fn wait(space: Space) -> Machine<u32> {
    let rule = |time: &mut u32, action, _: &mut _| {
        *time += 1;
        match (*time, action) {
            (1, 0) => Step::new(1.0, true),
            (time, _) => Step::new(if time == 150 { 3.0 } else { 0.0 }, time == 150),
        }
    };
    Machine::new((space, 2), |_| 0, rule, |&time, obs| obs.values.push(time as f32))
}

#[test]
fn a_wait_that_pays_is_taken_and_the_values_are_in_the_recorded_discount() {
    let mut agent = trained(wait(Space::discrete(151)), "", 20_000);
    assert_eq!(agent.evaluate(1).unwrap().mean, 3.0);
    let gamma = agent.policy().unwrap().protocol().gamma;
    assert!(gamma > 0.99 && gamma == agent.settings().gamma);
    let values = agent.q_values(&[0.0]).unwrap();
    assert!((f64::from(values[1]) - 3.0 * gamma.powi(149)).abs() < 0.01, "{values:?}");
    assert_resumes(wait(Space::discrete(151)), "", 20_000);

    assert_eq!(trained(wait(Space::floats(&[1])), "", 50_000).evaluate(1).unwrap().mean, 3.0);
}

#[test]
fn a_given_discount_is_kept_and_a_config_repeats_a_chosen_one() {
    let env = wait(Space::discrete(151));
    let run = |options: &Options| {
        let mut agent = Agent::new(env.clone(), options).unwrap();
        agent.learn(20_000).unwrap();
        agent
    };
    let first = trained(env.clone(), "", 20_000);
    let config = Options::parse(&first.settings().to_toml(first.env())).unwrap();
    assert!(weights(&run(&config)) == weights(&first));
    let given = Options::new().gamma(0.99);
    for options in [config.clone().gamma(0.99), config.merge(&given), given.seed(0)] {
        let mut agent = run(&options);
        assert_eq!((agent.settings().gamma, agent.evaluate(1).unwrap().mean), (0.99, 1.0));
    }
}

#[test]
fn a_time_limit_ends_the_task_only_where_the_agent_can_see_it() {
    let value = |shows_time: bool| {
        let rule = |time: &mut u32, _, _: &mut _| {
            *time += 1;
            Step::new(1.0, false)
        };
        let view = move |&time: &u32, obs: &mut swiftq::Observation| {
            obs.values.push(f32::from(shows_time) * time as f32)
        };
        let env = Machine::new((Space::floats(&[1]), 2), |_| 0, rule, view).cut_at(5);
        trained(env, "gamma=0.9", 10_000).q_values(&[0.0]).unwrap().into_iter().fold(0.0, f32::max)
    };
    // 1 + 0.9 + 0.81 + 0.729 + 0.6561, or 1 / (1 - 0.9).
    assert!((value(true) - 4.0951).abs() < 0.1 && (value(false) - 10.0).abs() < 0.2);
}

#[test]
fn a_move_that_changes_nothing_is_set_well_below_the_best_whose_value_is_true() {
    // One action does nothing, and the other takes a step towards a reward of 1.
    let rule = |at: &mut u32, action: usize, _: &mut _| {
        *at += action as u32;
        Step::new(f64::from(*at == 3), *at == 3)
    };
    let env =
        Machine::new((Space::floats(&[1]), 2), |_| 0, rule, |&at, obs| obs.values.push(at as f32));
    for (words, idle) in [("idle_margin=0", 0.99), ("", 0.89)] {
        let values = trained(env.clone(), words, 20_000).q_values(&[2.0]).unwrap();
        assert!((values[0] - idle).abs() < 0.03 && (values[1] - 1.0).abs() < 0.01, "{values:?}");
    }
}

#[test]
fn staying_put_is_still_chosen_where_it_is_best() {
    // Action 1 switches between two places. Each step costs 1, but for staying in the second.
    let rule = |at: &mut usize, action, _: &mut _| {
        *at ^= action;
        Step::new(f64::from(*at == 1 && action == 0) - 1.0, false)
    };
    let env =
        Machine::new((Space::floats(&[1]), 2), |_| 0, rule, |&at, obs| obs.values.push(at as f32));
    assert_eq!(trained(env.cut_at(50), "", 20_000).evaluate(1).unwrap().mean, -1.0);
}

#[test]
fn walking_on_is_still_chosen_where_it_only_seems_to_change_nothing() {
    // A blank corridor of 20 steps pays 1. Action 1 leaves it for 0.6, and 2 and 3 do nothing.
    let rule = |at: &mut u32, action, _: &mut _| {
        *at += u32::from(action == 0);
        Step::new(if action == 1 { 0.6 } else { f64::from(*at == 20) }, action == 1 || *at == 20)
    };
    let env = Machine::new((Space::floats(&[1]), 4), |_| 0, rule, |_, obs| obs.values.push(0.0));
    assert_eq!(trained(env.cut_at(100), "", 30_000).evaluate(1).unwrap().mean, 1.0);
}

#[test]
fn independent_steps_get_a_short_horizon() {
    let rule = |x: &mut f32, action, rng: &mut swiftq::Rng| {
        let reward = if action == 0 { *x } else { -*x };
        *x = rng.random_range(-1.0..1.0);
        Step::new(reward.into(), false)
    };
    let env = Machine::new((Space::floats(&[1]), 2), |_| 0.0, rule, |&x, obs| obs.values.push(x));
    let agent = trained(env.clone().cut_at(100), "", 10_000);
    // The best play earns 0.5 a step on average.
    let (gamma, values) = (agent.settings().gamma as f32, agent.q_values(&[0.8]).unwrap());
    assert!(
        gamma < 0.5 && (values[0] - 0.8 - 0.5 * gamma / (1.0 - gamma)).abs() < 0.05,
        "{values:?}"
    );
    assert_resumes(env, "", 4000);
}
