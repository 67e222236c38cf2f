//! Agents reach what value iteration, or arithmetic, says that they should.

use rand::RngExt;
use swiftq::env::Element;
use swiftq::{Agent, Obs, Observation, Rng, Space, Step};

use crate::scripted::{Machine, Scripted, options, random_mdp, trained, weights};

/// The greatest distance from the exact Q-values, which lie between about 0 and 5.
fn distance_from_value_iteration(words: &str, steps: u64) -> f64 {
    let mdp = random_mdp(1, 0.8);
    let exact = mdp.solve().unwrap();
    let agent = trained(mdp, &format!("gamma=0.8 {words}"), steps);
    let distances = (0..5).flat_map(|state| {
        let (learned, exact) = (agent.q_values(&[state as f32]).unwrap(), &exact);
        (0..3).filter_map(move |action| {
            Some((f64::from(learned[action]) - exact.q(state, action)?).abs())
        })
    });
    distances.fold(0.0, f64::max)
}

#[test]
fn tables_reach_the_exact_values() {
    let settle = "learning_rate=0.02 learning_rate_final_fraction=0.01 exploration_final_eps=1";
    for words in [
        format!("preset=tabular {settle}"),
        format!("preset=tabular-double n_envs=3 {settle}"),
        String::new(),
    ] {
        let distance = distance_from_value_iteration(&words, 150_000);
        assert!(distance < 0.15, "{words}: {distance}");
    }
}

#[test]
fn networks_reach_the_exact_values() {
    let shared = "net_arch=32 learning_rate=2e-3 learning_rate_final_fraction=0.01 exploration_initial_eps=1 exploration_final_eps=1";
    for words in [
        "preset=online optimizer=adam",
        "preset=dqn loss=squared target_update_interval=200",
        "preset=double-dqn loss=squared tau=0.05 n_envs=4 dueling=true",
        "preset=algorithm-2",
        "preset=pqn q_lambda=0 n_envs=4 rollout_steps=16 minibatches=4",
        "preset=rainbow n_steps=1 noisy=false v_min=-2 v_max=8 atoms=21 priority_beta=1",
        "n_steps=1 head=quantile atoms=32 exploration_max_repeat=1",
        "n_steps=1",
    ] {
        let distance = distance_from_value_iteration(&format!("{shared} {words}"), 60_000);
        assert!(distance < 0.2, "{words}: {distance}");
    }
}

#[test]
fn a_wider_gap_leaves_the_best_legal_value_true() {
    // The two legal actions pay 1 and 0.9, so a share of three quarters makes the gap four tenths.
    let env = Scripted::new(|_, action, _| Step::new([1.0, 0.9, 0.0][action], false));
    let env =
        Scripted { actions: Space::discrete(3), ..env }.showing(Space::floats(&[1]), |_, obs| {
            obs.values.push(1.0);
            obs.mask.extend([true, true, false]);
        });
    let words = "preset=dqn tau=0.1 gamma=0.5 action_gap=0.75 net_arch=8 exploration_final_eps=1 \
                 learning_starts=0 train_freq=1 learning_rate=0.01 learning_rate_final_fraction=0";
    let values = trained(env, words, 4000).q_values(&[1.0]).unwrap();
    assert!((values[0] - 2.0).abs() < 0.01 && (values[1] - 1.6).abs() < 0.01, "{values:?}");
}

#[test]
fn the_default_finds_any_goal_in_a_maze_of_planes() {
    let moved = |at: usize, action: usize| {
        let (row, column) = (at / 7 + [0, 2, 1, 1][action], at % 7 + [1, 1, 0, 2][action]);
        let is_inside = (1..=7).contains(&row) && (1..=7).contains(&column);
        Some((7 * row + column).wrapping_sub(8))
            .filter(|&to| is_inside && to % 9 != 8)
            .unwrap_or(at)
    };
    let begin = |rng: &mut Rng| [(); 2].map(|()| rng.random_range(0..43)).map(|at| at + at / 8);
    let rule = move |[at, goal]: &mut [usize; 2], action, _: &mut Rng| {
        *at = moved(*at, action);
        Step::new((at == goal).into(), at == goal)
    };
    let view = |places: &[usize; 2], obs: &mut Observation| {
        obs.bytes
            .extend(places.iter().flat_map(|&place| (0..49).map(move |at| u8::from(at == place))));
    };
    let space = Space::Box { shape: vec![2, 7, 7], element: Element::Bool };
    let mut agent = trained(Machine::new((space, 4), begin, rule, view).cut_at(30), "", 30_000);
    let score = agent.evaluate(200).unwrap().mean;
    assert!(score > 0.85, "{score}");
}

#[test]
fn the_default_solves_cartpole() {
    assert!(trained("cartpole", "", 50_000).evaluate(20).unwrap().mean >= 475.0);
}

#[test]
fn the_default_does_not_depend_on_the_units_of_rewards_or_features() {
    // Powers of two scale floats exactly, so the two runs must agree bit for bit.
    let run = |reward_unit: f64, feature_unit: f32| {
        let env = Scripted::new(move |time, action, rng| {
            Step::new(
                reward_unit * (f64::from(action as u32 == time % 2) + rng.random::<f64>()),
                time == 6,
            )
        });
        let env = env.showing(Space::floats(&[1]), move |time, obs| {
            obs.values.push(feature_unit * (time % 2) as f32)
        });
        let values = trained(env, "steps=3000", 3000).q_values(&[feature_unit]).unwrap();
        values.iter().map(|&value| f64::from(value) / reward_unit).collect::<Vec<_>>()
    };
    let plain = run(1.0, 1.0);
    assert!(plain[0] > plain[1] + 0.5, "{plain:?}");
    assert_eq!(run(1024.0, 1.0 / 4096.0), plain);
    assert_eq!(run(1.0 / 1024.0, 256.0), plain);
}

#[test]
fn a_stack_of_frames_remembers_what_one_frame_has_lost() {
    // Only the first frame shows which action pays at the second step.
    let play = |stack: usize| {
        let words = format!("frame_stack={stack} steps=3000");
        let mut agent =
            Agent::from_spaces(Space::bytes(&[32, 32]), Space::discrete(2), &options(&words))
                .unwrap();
        let frame =
            |shade: u8| Observation { bytes: vec![shade; 32 * 32], ..Observation::default() };
        for episode in 0..1500 {
            agent.act(&frame([100, 250][episode % 2])).unwrap();
            agent.observe(Step::new(0.0, false), &frame(0)).unwrap();
            let action = agent.act(&frame(0)).unwrap();
            agent.observe(Step::new(f64::from(action == episode % 2), true), &frame(0)).unwrap();
        }
        let mut player = agent.policy().unwrap().player();
        [100, 250].map(|shade| {
            player.reset();
            player.predict(&frame(shade)).unwrap();
            player.predict(&frame(0)).unwrap()
        })
    };
    assert_eq!(play(2), [0, 1]);
    assert_ne!(play(1), [0, 1]);
}

#[test]
fn act_and_observe_learn_exactly_as_learn_does() {
    let env =
        Scripted::new(|time, action, _| Step::new(f64::from(action as u32 == time % 2), time == 5));
    let env = env.showing(Space::floats(&[1]), |time, obs| obs.values.push(time as f32));
    let mut driven = Agent::new(env.clone(), &options("steps=1000")).unwrap();
    for time in (0..5).cycle().take(1000) {
        let action = driven.act(&[time as f32]).unwrap();
        let step = Step::new(f64::from(action == (time + 1) % 2), time == 4);
        driven.observe(step, Obs::from(&[time as f32 + 1.0])).unwrap();
    }
    assert_eq!(weights(&driven), weights(&trained(env, "steps=1000", 1000)));
}

#[test]
fn many_short_calls_learn_as_one_long_call_does() {
    let mut agent = Agent::new("cartpole", &options("")).unwrap();
    (0..10).for_each(|_| agent.learn(1000).unwrap());
    assert_eq!(weights(&agent), weights(&trained("cartpole", "", 10_000)));
}

#[test]
fn exploring_does_not_lower_the_defaults_values() {
    // Action 0 pays 1 for ever, so it is worth 10. Sums through random actions would give less.
    let env = Scripted::new(|_, action, _| Step::new(f64::from(action == 0), false));
    let words = "model=network gamma=0.9 exploration_final_eps=0.8 exploration_max_repeat=1";
    let value = trained(env, words, 10_000).q_values(&[0.0]).unwrap()[0];
    assert!((value - 10.0).abs() < 0.1, "{value}");
}

#[test]
fn a_large_penalty_for_one_action_does_not_drown_the_small_rewards() {
    let side = |time: u32| (time * time / 3) % 2;
    let env = Scripted::new(move |time, action, _| {
        let matches = action as u32 == side(time - 1);
        Step::new(if action == 2 { -1000.0 } else { f64::from(matches) }, false)
    });
    let env = env.showing(Space::floats(&[1]), move |time, obs| obs.values.push(side(time) as f32));
    let env = Scripted { actions: Space::discrete(3), ..env.cut_at(100) };
    assert_eq!(trained(env, "", 20_000).evaluate(1).unwrap().mean, 100.0);
}

#[test]
fn the_default_learns_chase_from_pixels() {
    // Random play scores about -3.
    let score = trained("chase", "", 30_000).evaluate(50).unwrap().mean;
    assert!(score > 2.0, "{score}");
}

#[test]
fn noisy_layers_explore_by_themselves_and_learn() {
    let greedy = "noisy=true exploration_initial_eps=0 exploration_final_eps=0 learning_starts=0";
    // Before any update, the noise alone must vary the actions, from step to step and lane to lane.
    for lanes in [1, 64] {
        let env = Scripted::new(|_, action, _| Step::new(action as f64, true))
            .showing(Space::floats(&[1]), |_, obs| obs.values.push(1.0));
        let words =
            format!("preset=dqn {greedy} net_arch=[] train_freq=100 steps=1000 n_envs={lanes}");
        let share = trained(env, &words, 64).progress().recent_return.unwrap();
        assert!(0.0 < share && share < 1.0, "{lanes}: {share}");
    }
    let env =
        Scripted::new(|time, action, _| Step::new(f64::from(action as u32 == time % 2), false))
            .showing(Space::floats(&[1]), |time, obs| obs.values.push((time % 2) as f32));
    let score = |noisy: bool| {
        let words = format!("preset=dqn {greedy}").replace("true", &noisy.to_string());
        trained(env.clone().cut_at(20), &words, 5000).evaluate(1).unwrap().mean
    };
    assert!(score(true) == 20.0 && score(false) < 20.0);
    assert!(trained("cartpole", "noisy=true", 30_000).evaluate(20).unwrap().mean >= 400.0);
}

#[test]
fn labels_with_many_values_are_learned_beside_other_features() {
    // The right action is the label's parity, or the other one where the feature is 1.
    let state = |time: u32| ([7, 99_999, 300, 41_000, 41_001][time as usize % 5], time % 2);
    let env = Scripted::new(move |time, action, _| {
        let (label, flag) = state(time - 1);
        Step::new(f64::from(action as u32 == (label + flag) % 2), time == 10)
    });
    let space = Space::Tuple(vec![Space::discrete(100_000), Space::floats(&[1])]);
    let env = env.showing(space, move |time, obs| {
        obs.values.extend([state(time).0 as f32, state(time).1 as f32])
    });
    let mut agent = trained(env, "", 10_000);
    assert_eq!(agent.evaluate(1).unwrap().mean, 10.0);
    assert!(agent.predict(&[100_000.0, 0.0]).is_err());
}

#[test]
fn bfloat16_learns_or_is_refused() {
    match Agent::new("cartpole", &options("precision=bf16")) {
        Ok(mut agent) => {
            agent.learn(30_000).unwrap();
            assert!(agent.evaluate(20).unwrap().mean >= 400.0);
            assert_ne!(
                weights(&trained("cartpole", "precision=bf16", 200)),
                weights(&trained("cartpole", "precision=f32", 200))
            );
        }
        Err(error) => {
            assert!(!swiftq_nn::has_bf16() && error.to_string().contains("precision = auto"))
        }
    }
}
