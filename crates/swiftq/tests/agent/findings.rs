//! Each finding comes where it should, and each cure that it names mends the run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rand::RngExt;
use swiftq::monitor::{Cure, Finding};
use swiftq::{Agent, Rng, Space, Step};

use crate::scripted::{Scripted, open_map, trained};

/// An environment whose state is one number, which `rule` may change and `view` shows.
fn with_state(
    space: Space,
    rule: impl Fn(&mut usize, usize, &mut Rng) -> Step + Send + Sync + 'static,
    view: impl Fn(usize) -> f32 + Send + Sync + 'static,
) -> Scripted {
    let state = Arc::new(AtomicUsize::new(0));
    let shown = state.clone();
    let rule = move |_, action, rng: &mut Rng| {
        let mut now = state.load(Relaxed);
        let step = rule(&mut now, action, rng);
        state.store(now, Relaxed);
        step
    };
    Scripted::new(rule).showing(space, move |time, obs| {
        if time == 0 {
            shown.store(0, Relaxed);
        }
        obs.values.push(view(shown.load(Relaxed)));
    })
}

/// Name the coin that was shown `delay` steps ago, as `offset` or one more, for 1 above `constant`.
/// Each step ends the episode with the chance `ending`.
fn coins(delay: usize, offset: f32, constant: f64, ending: f64) -> Scripted {
    let rule = move |coins: &mut usize, action, rng: &mut Rng| {
        let right = action == *coins >> delay & 1;
        *coins = *coins << 1 | rng.random_range(0..2);
        Step::new(constant + f64::from(right), rng.random_bool(ending))
    };
    with_state(Space::floats(&[1]), rule, move |coins| offset + (coins & 1) as f32).cut_at(20)
}

/// The goal is `length` steps to the right, and a step to the left goes back to the start.
fn corridor(length: usize, cost: f64) -> Scripted {
    let rule = move |place: &mut usize, action, _: &mut Rng| {
        *place = (*place + 1) * action;
        Step::new(f64::from(*place == length) - cost, *place == length)
    };
    with_state(Space::discrete(length + 1), rule, |place| place as f32).cut_at(2 * length as u64)
}

/// The mean reward for a step of the greedy policy.
fn rate(agent: &mut Agent) -> f64 {
    let scores = agent.evaluate(50).unwrap();
    scores.returns.iter().sum::<f64>() / scores.lengths.iter().sum::<u64>() as f64
}

fn solves(mut agent: Agent) -> bool {
    let scores = agent.evaluate(5).unwrap();
    scores.lengths[0] < agent.env().time_limit.unwrap() && agent.findings().is_empty()
}

#[test]
fn a_run_that_learns_has_no_findings() {
    for (env, steps) in [("cartpole", 30_000), ("cliff", 20_000), ("gridworld", 10_000)] {
        let mut agent = trained(env, "", steps);
        agent.evaluate(20).unwrap();
        assert_eq!(agent.findings(), [], "{env}");
    }
}

#[test]
fn a_goal_that_was_not_found_needs_more_steps_or_longer_random_actions() {
    for (cost, finding) in [(0.0, Finding::NoReward), (0.01, Finding::NothingToTellApart)] {
        let (env, words) =
            (|| corridor(30, cost), "model=network net_arch=32 directed_exploration=false");
        let dithering = trained(
            env(),
            &format!("{words} exploration_max_repeat=1 exploration_final_eps=1"),
            3000,
        );
        assert_eq!(dithering.findings(), [finding.clone(), Finding::Dithering]);
        assert!(solves(trained(env(), words, 10_000)));

        let env = || corridor(400, cost);
        let findings =
            trained(env(), "steps=8000 exploration_max_repeat=10 directed_exploration=false", 8000)
                .findings();
        assert_eq!(findings, [finding]);
    }
    let short = |steps| trained(corridor(12, 0.0), "preset=tabular", steps);
    assert_eq!(short(1000).findings(), [Finding::NoReward, Finding::Dithering]);
    assert!(solves(short(400_000)));

    let first = AtomicBool::new(true);
    let lucky_once =
        Scripted::new(move |_, _, _| Step::new(-1.0, first.swap(false, Relaxed))).cut_at(9);
    assert_eq!(trained(lucky_once, "", 500).findings(), [Finding::GoalNotLearned]);
    let silent = trained(Scripted::new(|_, _, _| Step::new(0.0, false)), "", 2000);
    assert_eq!(silent.findings(), [Finding::NoReward, Finding::NoEpisodeEnded]);
}

#[test]
fn play_no_better_than_random_is_mended_by_each_of_its_cures() {
    let slow = "gamma=0 train_freq=2000";
    let cases = [
        (
            Cure::LowerLearningRate,
            coins(0, 0.0, 0.0, 0.0),
            "learning_rate=100 layer_norm=false",
            "layer_norm=false",
            5000,
        ),
        (Cure::FrameStack, coins(1, 0.0, 0.0, 0.0), "", "frame_stack=4", 5000),
        (Cure::NoPreset, coins(0, 300.0, 0.0, 0.0), "preset=dqn", "", 5000),
        (
            Cure::NormalizeObservations,
            coins(0, 300.0, 0.0, 0.0),
            "preset=dqn",
            "preset=dqn normalize_observations=true",
            5000,
        ),
        (Cure::MoreSteps, coins(0, 0.0, 0.0, 0.0), slow, slow, 400_000),
    ];
    for (cure, env, before, after, steps) in cases {
        let findings = trained(env.clone(), before, 5000).findings();
        let found =
            findings.iter().find(|found| matches!(found, Finding::NoBetterThanRandom { .. }));
        assert!(found.is_some_and(|found| found.cures().contains(&cure)), "{cure:?}: {findings:?}");
        assert!(rate(&mut trained(env, after, steps)) > 0.9, "{cure:?}");
    }
    let findings = trained(coins(0, 0.0, -1e4, 0.2), "", 5000).findings();
    let &[Cure::Subtract(constant), ..] = findings[0].cures() else { panic!("{findings:?}") };
    let left = -1e4 - f64::from(constant);
    assert!(rate(&mut trained(coins(0, 0.0, left, 0.2), "", 5000)) - left > 0.9);
}

#[test]
fn a_run_that_is_still_improving_does_better_with_more_steps() {
    let mut short =
        trained("gridworld-random", "directed_exploration=false idle_margin=0", 100_000);
    assert!(
        matches!(short.findings()[..], [Finding::StillImproving { .. }]),
        "{:?}",
        short.findings()
    );
    let before = short.evaluate(1000).unwrap().mean;
    short.learn(50_000).unwrap();
    assert!(short.evaluate(1000).unwrap().mean > before + 2.0);
}

#[test]
fn greedy_play_far_below_training_is_mended_by_each_of_its_cures() {
    // Sutton and Barto's short corridor: every place looks alike, and the second swaps the moves.
    let rule = |place: &mut usize, action: usize, _: &mut Rng| {
        *place = if (action == 1) != (*place == 1) { *place + 1 } else { place.saturating_sub(1) };
        Step::new(-1.0, *place == 3)
    };
    let alike = || with_state(Space::discrete(1), rule, |_| 0.0).cut_at(1000);
    let stuck = |agent: &mut Agent| {
        let score = agent.evaluate(20).unwrap().mean;
        match agent
            .findings()
            .into_iter()
            .find(|found| matches!(found, Finding::GreedyBelowTraining { .. }))
        {
            Some(found) => Err((score, found.cures().to_vec())),
            None => Ok(score),
        }
    };
    let cures = vec![Cure::MoreSteps, Cure::RandomActions];
    assert_eq!(stuck(&mut trained(alike(), "", 20_000)), Err((-1000.0, cures)));
    assert!(trained(alike(), "eval_epsilon=0.1", 20_000).evaluate(20).unwrap().mean > -100.0);

    let map = open_map(25);
    let words = "learning_rate=0.2 exploration_max_repeat=1 directed_exploration=false exploration_patience=0 gamma=0.99";
    let after = |steps| stuck(&mut trained(map.path().to_str().unwrap(), words, steps));
    assert!(after(70_000).is_err());
    assert!(after(400_000).is_ok_and(|score| score > 0.5));
}

#[test]
fn runaway_values_are_mended_by_each_of_their_cures() {
    let runaway = |agent: Agent| {
        agent.findings().into_iter().find(|found| matches!(found, Finding::ImpossibleValues { .. }))
    };
    let online = "preset=dqn target_network=none learning_rate=1e-3 train_freq=1";
    let found = runaway(trained("cartpole", online, 4000)).unwrap();
    assert_eq!(found.cures(), [Cure::NormalizeObservations, Cure::LayerNorm, Cure::TargetNetwork]);
    for change in ["layer_norm=true", "target_network=periodic target_update_interval=1000"] {
        assert_eq!(runaway(trained("cartpole", &format!("{online} {change}"), 4000)), None);
    }
    let far = |words| runaway(trained(coins(0, 1e4, 0.0, 0.0), words, 5000));
    // These settings have a slow target network already.
    assert_eq!(far("preset=dqn").unwrap().cures(), [Cure::NormalizeObservations, Cure::LayerNorm]);
    assert_eq!(far("preset=dqn normalize_observations=true"), None);
}

#[test]
fn a_vast_penalty_is_mended_by_each_of_its_cures() {
    let harsh = |masked: bool| {
        let env = Scripted::new(|time, action, _| {
            Step::new(
                if action == 2 { -1e7 } else { f64::from(action == time as usize % 2) },
                time == 8,
            )
        });
        let env = env.showing(Space::floats(&[1]), move |time, obs| {
            obs.values.push(time as f32);
            obs.mask.extend([true, true, false].iter().filter(|_| masked));
        });
        Scripted { actions: Space::discrete(3), ..env }
    };
    let mut plain = trained(harsh(false), "normalize_values=false", 10_000);
    let findings = plain.findings();
    let found = findings.iter().find(|found| matches!(found, Finding::PenaltyTooLarge { .. }));
    assert_eq!(found.map(Finding::cures), Some(&[Cure::NormalizeValues, Cure::Mask][..]));
    assert!(rate(&mut plain) < 1.0);
    assert_eq!(rate(&mut trained(harsh(false), "", 10_000)), 1.0);
    assert_eq!(rate(&mut trained(harsh(true), "normalize_values=false", 10_000)), 1.0);
}

#[test]
fn returns_beyond_a_categorical_head_are_mended_by_each_cure() {
    let run = |words| trained(Scripted::new(|_, _, _| Step::new(20.0, true)), words, 3000);
    let narrow = run("head=categorical");
    assert!(matches!(narrow.findings()[..], [Finding::ReturnsBeyondSupport { .. }]));
    for agent in [run("head=categorical v_max=30"), run("head=quantile")] {
        assert_eq!(agent.findings(), []);
        assert!((agent.q_values(&[0.0]).unwrap()[0] - 20.0).abs() < 1.0);
    }
}
