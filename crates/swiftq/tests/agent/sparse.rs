//! Rewards that random actions would not find.

use rand::RngExt;
use swiftq::{Space, Step};

use crate::scripted::{Machine, assert_resumes, trained};

/// Each of 25 steps has one right action, and a wrong one ends the episode. Only the last pays.
fn lock() -> Machine<usize> {
    let rule = |depth: &mut usize, action, _: &mut _| {
        let is_right = action == *depth * *depth / 3 % 2;
        *depth += usize::from(is_right);
        Step::new(f64::from(*depth == 25), !is_right || *depth == 25)
    };
    Machine::new((Space::discrete(26), 2), |_| 0, rule, |&depth, obs| obs.values.push(depth as f32))
}

#[test]
fn a_distant_reward_is_found_and_exploring_leaves_no_trace_in_the_values() {
    for model in ["model=table", "model=network"] {
        let mut agent = trained(lock(), model, 20_000);
        assert_eq!(agent.evaluate(1).unwrap().mean, 1.0);
        let values = agent.q_values(&[0.0]).unwrap();
        assert!(
            (values[0] - 0.99f32.powi(24)).abs() < 0.03 && values[1].abs() < 0.03,
            "{values:?}"
        );
    }
    let mut blind = trained(lock(), "directed_exploration=false", 20_000);
    assert_eq!(blind.evaluate(1).unwrap().mean, 0.0);
    assert_resumes(lock(), "n_envs=2", 2000);
}

#[test]
fn epsilon_stays_high_until_there_are_rewards_unless_the_user_has_set_it() {
    let epsilon = |words: &str| {
        trained(lock(), &format!("directed_exploration=false {words}"), 10_000).progress().epsilon
    };
    assert_eq!([epsilon(""), epsilon("exploration_final_eps=0.2")], [1.0, 0.2]);
}

/// Walk to a random cell of a cube with sides of 12. A step's reward is multiplied by `unit`.
fn cube(unit: f64) -> Machine<[[i32; 4]; 2]> {
    let goal = |key: &str| (key.to_owned(), Space::floats(&[4]));
    let rule = move |[at, goal]: &mut [[i32; 4]; 2], action: usize, _: &mut _| {
        at[action / 2] = (at[action / 2] + [-1, 1][action % 2]).clamp(0, 11);
        Step::new(unit * (f64::from(at == goal) - 1.0), at == goal)
    };
    Machine::new(
        (Space::Dict(vec![goal("achieved_goal"), goal("desired_goal")]), 8),
        |rng| [(); 2].map(|()| [(); 4].map(|()| rng.random_range(0..12))),
        rule,
        |state, obs| obs.values.extend(state.as_flattened().iter().map(|&at| at as f32)),
    )
    .cut_at(40)
}

#[test]
fn goals_reached_by_chance_teach_the_way_to_any_goal() {
    let solved = |words| {
        let scores = trained(cube(1.0), words, 30_000).evaluate(100).unwrap().returns;
        scores.into_iter().filter(|&score| score > -40.0).count()
    };
    assert!(solved("") >= 90 && solved("hindsight=0") <= 10);
    assert_resumes(cube(1.0), "frame_stack=2", 2000);
}

#[test]
fn hindsight_is_given_up_where_its_rewards_are_not_the_real_ones() {
    // Every step costs 10, and with no discount that is its value. Hindsight would say 1.
    let values = trained(cube(10.0), "gamma=0 idle_margin=0", 5000)
        .q_values(&[3.0, 3.0, 3.0, 3.0, 5.0, 3.0, 3.0, 3.0]);
    assert!(values.unwrap().iter().all(|value| (value + 10.0).abs() < 0.5));
}

/// A hundred steps, whatever the actions. The last pays 1, and each pays up to `noise`.
fn march(noise: f64) -> Machine<u32> {
    let rule = move |time: &mut u32, _, rng: &mut swiftq::Rng| {
        *time += 1;
        Step::new(f64::from(*time == 100) + noise * rng.random::<f64>(), *time == 100)
    };
    Machine::new((Space::floats(&[1]), 2), |_| 0, rule, |&time, obs| obs.values.push(time as f32))
}

#[test]
fn the_best_episode_holds_values_up_only_where_it_owes_nothing_to_luck() {
    // The target network hardly moves, so nothing else can carry the reward back halfway.
    let value = |noise, share: f64| {
        let words = format!("best_episode={share} tau=1e-6 normalize_values=false");
        let values = trained(march(noise), &words, 20_000).q_values(&[50.0]).unwrap();
        values.into_iter().fold(f32::MIN, f32::max)
    };
    let (with, without) = (value(0.0, 0.9), value(0.0, 0.0));
    assert!((with - 0.99f32.powi(49)).abs() < 0.1 && without < with - 0.2, "{with} {without}");
    assert_eq!(value(1e-3, 0.9), value(1e-3, 0.0));
    assert_resumes(march(0.0), "", 10_000);
}

#[test]
fn a_lucky_run_of_rolls_is_not_taken_for_a_plan() {
    // A roll adds 1 to the pot, or one time in four loses it. Rolling pays only up to a pot of 3.
    let rule = |pot: &mut u32, action, rng: &mut swiftq::Rng| {
        *pot += u32::from(action == 1);
        if action == 0 {
            Step::new(f64::from(*pot), true)
        } else {
            Step::new(0.0, rng.random_bool(0.25))
        }
    };
    let env = Machine::new(
        (Space::floats(&[1]), 2),
        |_| 0,
        rule,
        |&pot, obs| obs.values.push(pot as f32),
    );
    let agent = trained(env, "", 20_000);
    assert_eq!([1.0, 5.0].map(|pot| agent.predict(&[pot]).unwrap()), [1, 0]);
}
