//! Agents that remember, and the finding that asks for one.

use rand::{RngExt, SeedableRng};
use swiftq::env::IntoEnvSource;
use swiftq::monitor::Finding;
use swiftq::{Agent, Checkpoint, Env, Observation, Options, Rng, Space, Step};

use crate::scripted::{Machine, options, trained, weights};

/// A coin is shown at the start, and must be named `delay` steps later, for 1 or -1.
fn errand(delay: u32, keeps_showing: bool) -> Machine<(u32, usize)> {
    let rule = move |(time, coin): &mut (u32, usize), action, _: &mut Rng| {
        *time += 1;
        let pay = if action == *coin { 1.0 } else { -1.0 };
        Step::new(if *time > delay { pay } else { 0.0 }, *time > delay)
    };
    let view = move |&(time, coin): &(u32, usize), obs: &mut Observation| {
        let shown = if time == 0 || keeps_showing { 2.0 * coin as f32 - 1.0 } else { 0.0 };
        obs.values.extend([shown, f32::from(time == delay)]);
    };
    Machine::new((Space::floats(&[2]), 2), |rng| (0, rng.random_range(0..2)), rule, view)
}

/// Name the coin that was shown two steps ago, until an ending that nothing shows.
fn echo_until(length: u32) -> Machine<(usize, u32)> {
    let rule = move |(coins, time): &mut (usize, u32), action, rng: &mut Rng| {
        let is_right = action == *coins >> 2;
        (*coins, *time) = ((*coins << 1 & 7) | rng.random_range(0..2), *time + 1);
        Step::new(is_right.into(), *time == length)
    };
    let view =
        |(coins, _): &(usize, u32), obs: &mut Observation| obs.values.push((coins & 1) as f32);
    Machine::new((Space::discrete(2), 2), |_| (0, 0), rule, view)
}

fn echo() -> Machine<(usize, u32)> {
    echo_until(u32::MAX)
}

fn needs_memory(agent: &Agent) -> bool {
    agent.findings().iter().any(|finding| matches!(finding, Finding::NeedsMemory { .. }))
}

#[test]
fn a_finding_asks_for_memory_where_it_is_needed_and_that_mends_the_run() {
    assert!(needs_memory(&trained(errand(20, false), "", 20_000)));
    assert!(!needs_memory(&trained(errand(20, true), "", 20_000)));
    let mut agent = trained(errand(20, false), "recurrent=true", 20_000);
    assert_eq!(agent.evaluate(50).unwrap().mean, 1.0);
    assert!(!needs_memory(&agent));
}

#[test]
fn an_endless_episode_is_learned_from_stored_states() {
    assert!(needs_memory(&trained(echo(), "", 10_000)));
    let rollouts = "experience=rollout n_envs=4 rollout_steps=16 minibatches=2 gamma=0.5";
    for words in ["", rollouts] {
        let agent = trained(echo(), &format!("recurrent=true {words}"), 12_000);
        let scores = agent.policy().unwrap().evaluate(echo().cut_at(500), 2).unwrap();
        assert!(scores.mean > 490.0, "{words}: {}", scores.mean);
    }
}

#[test]
fn unforeseen_endings_do_not_hide_the_need_for_memory() {
    assert!(needs_memory(&trained(echo_until(50), "gamma=0.99", 20_000)));
}

#[test]
fn a_history_that_only_tells_more_of_the_observation_is_no_reason_for_memory() {
    // What a step changed shows where the player is, which is hard to pick out of the whole board.
    assert!(!needs_memory(&trained("gridworld-random", "train_freq=16", 70_000)));
}

#[test]
fn a_single_picture_asks_for_memory_only_if_the_one_before_says_more_of_the_reward() {
    // Name the way that a bar has just moved, which it may also show by its brightness.
    let bar = |shows_its_way: bool| {
        let rule = |(place, way, specks): &mut (usize, usize, u64), action, rng: &mut Rng| {
            // Specks keep any picture from recurring.
            *specks = rng.random();
            let pay = if action == *way { 1.0 } else { -1.0 };
            *way = rng.random_range(0..2);
            *place = (*place + 20 - 16 * *way) % 24;
            Step::new(pay + rng.random_range(-1.0..1.0), false)
        };
        let view = move |&(place, way, specks): &(usize, usize, u64), obs: &mut Observation| {
            let shade = if shows_its_way && way == 0 { 130 } else { 255 };
            obs.bytes.extend((0..64).map(|bit| 255 * (specks >> bit & 1) as u8));
            obs.bytes.extend((64..24 * 24).map(|at| shade * u8::from(at % 24 == place)));
        };
        Machine::new((Space::bytes(&[24, 24]), 2), |_| (0, 0, 0), rule, view).cut_at(100)
    };
    let words = "frame_stack=1 convs=8x4/4 train_freq=32";
    let found = [false, true].map(|shows| needs_memory(&trained(bar(shows), words, 10_000)));
    assert_eq!(found, [true, false]);
}

#[test]
fn turning_it_off_leaves_the_default_as_it_is() {
    assert_eq!(
        trained(echo(), "recurrent=false", 10).settings(),
        trained(echo(), "", 10).settings()
    );
}

#[test]
fn a_run_resumes_exactly_in_the_middle_of_a_long_episode() {
    let words = "recurrent=true steps=900 sequence_length=32 buffer_size=300 n_envs=2";
    let mut broken = trained(echo(), words, 430);
    let checkpoint = Checkpoint::from_bytes(broken.to_bytes().unwrap()).unwrap();
    broken = checkpoint.resume(echo().into_source().ok(), &Options::new()).unwrap();
    broken.learn(470).unwrap();
    assert!(weights(&broken) == weights(&trained(echo(), words, 900)));
}

#[test]
fn only_a_player_predicts_and_it_has_the_values_of_the_task() {
    let agent = trained(errand(2, false), "recurrent=true gamma=0.5", 10_000);
    for error in [agent.predict(&[1.0, 0.0]).unwrap_err(), agent.q_values(&[1.0, 0.0]).unwrap_err()]
    {
        assert!(error.to_string().contains("`player()`"), "{error}");
    }
    let (mut env, mut player) = (errand(2, false), agent.policy().unwrap().player());
    let rng = &mut Rng::seed_from_u64(0);
    assert!(player.took(0).is_err());
    for _ in 0..10 {
        env.reset(rng).unwrap();
        player.reset();
        for exact in [0.25, 0.5, 1.0] {
            let mut obs = Observation::default();
            env.observe(&mut obs);
            let action = player.predict(&obs).unwrap();
            assert!((player.q_values().unwrap()[action] - exact).abs() < 0.05);
            assert_eq!(env.step(action, rng).unwrap().reward, f64::from(exact == 1.0));
        }
    }
    assert!(player.took(2).is_err());
}

#[test]
fn acting_twice_on_one_observation_moves_the_state_once() {
    let policy = |asks: usize| {
        let words = "recurrent=true steps=600 exploration_initial_eps=0 learning_starts=0 directed_exploration=false";
        let (mut agent, mut env) = (Agent::new(echo(), &options(words)).unwrap(), echo());
        let (rng, mut obs) = (&mut Rng::seed_from_u64(0), Observation::default());
        env.observe(&mut obs);
        for _ in 0..600 {
            let action = (0..asks).fold(0, |_, _| agent.act(&obs).unwrap());
            let step = env.step(action, rng).unwrap();
            obs.clear();
            env.observe(&mut obs);
            agent.observe(step, &obs).unwrap();
        }
        agent.policy().unwrap().to_bytes()
    };
    assert!(policy(1) == policy(2));
}

#[test]
fn what_cannot_be_recurrent_is_refused_with_the_cure() {
    for (words, cure) in [
        ("recurrent=true model=table", "`model = network`"),
        ("recurrent=true preset=online", "`experience = replay`"),
        ("recurrent=true state_size=100", "112"),
        ("recurrent=true buffer_size=20", "at least 32"),
        ("sequence_length=64", "`recurrent = true`"),
    ] {
        let error = Agent::new(echo(), &options(words)).unwrap_err().to_string();
        assert!(error.contains(cure), "{words}: {error}");
    }
}
