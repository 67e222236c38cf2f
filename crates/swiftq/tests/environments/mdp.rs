//! The exact solver, against hand-worked values and brute force.

use rand::RngExt;
use swiftq::Env;
use swiftq::env::builtin::Grid;
use swiftq::env::{Mdp, MdpDefinition, Transition};

use crate::{assert_near, assert_refused, observe, rng};

fn define(states: usize, actions: usize, gamma: f64, transitions: &[Transition]) -> MdpDefinition {
    MdpDefinition { transitions: transitions.into(), ..MdpDefinition::new(states, actions, gamma) }
}

fn make(states: usize, actions: usize, gamma: f64, transitions: &[Transition]) -> Mdp {
    Mdp::new(define(states, actions, gamma, transitions)).unwrap()
}

fn go(state: usize, action: usize, next_state: usize, reward: f64) -> Transition {
    Transition::new(state, action, next_state, reward)
}

#[test]
fn values_discount_and_returns_do_not() {
    let mdp = make(1, 2, 0.9, &[go(0, 0, 0, 1.0), go(0, 1, 0, 3.0).ending()]);
    let best = mdp.solve().unwrap();
    assert_near(best.values[0], 10.0, 1e-11);
    assert_eq!((best.q(0, 1), best.q(0, 2), best.q(1, 0)), (Some(3.0), None, None));
    assert_near(mdp.evaluate(&[1]).unwrap().q(0, 0).unwrap(), 3.7, 1e-12);
    assert_eq!(mdp.expected_return(&best.policy, 5).unwrap(), 5.0);
    assert_eq!(mdp.best_return(5).unwrap(), 7.0);
    assert_refused(mdp.best_return(u64::MAX), "at most");
    assert_refused(mdp.evaluate(&[]), "one for each");
    assert_refused(mdp.evaluate(&[usize::MAX]), "not legal");
}

#[test]
fn the_solution_is_the_best_of_all_policies_by_their_series() {
    let mut rng = rng(0);
    for (gamma, most) in [0.0, 0.5, 0.9, 1.0].repeat(6).into_iter().zip([1.0, 1.0, 0.0].repeat(8)) {
        let mut transitions = Vec::new();
        for (state, action) in (0..8).map(|pair| (pair / 2, pair % 2)) {
            for (probability, terminated) in [(0.5, false), (0.3, false), (0.2, true)] {
                let one = go(state, action, rng.random_range(0..4), rng.random_range(-1.0..most));
                transitions.push(Transition { probability, terminated, ..one });
            }
        }
        transitions.reverse();
        let mdp = make(4, 2, gamma, &transitions);
        let mut best = f64::MIN;
        for policy in (0..16).map(|bits: usize| [0, 1, 2, 3].map(|state| bits >> state & 1)) {
            // Follows the chance of being in each state forwards, where the solver works backwards.
            let (mut chances, mut value) = ([1.0, 0.0, 0.0, 0.0], 0.0);
            for _ in 0..150 {
                let now = std::mem::take(&mut chances);
                for one in transitions.iter().filter(|one| one.action == policy[one.state]) {
                    let chance = now[one.state] * one.probability;
                    value += chance * one.reward;
                    chances[one.next_state] += if one.terminated { 0.0 } else { gamma * chance };
                }
            }
            assert_near(mdp.evaluate(&policy).unwrap().start_value, value, 1e-10);
            best = best.max(value);
        }
        let solution = mdp.solve().unwrap();
        assert_near(solution.start_value, best, 1e-10);
        assert_near(mdp.evaluate(&solution.policy).unwrap().start_value, best, 1e-10);
    }
}

#[test]
fn play_follows_the_chances_the_noise_and_the_masks() {
    let transitions = [
        go(0, 0, 2, 0.0).ending().with_probability(0.9),
        go(0, 0, 2, 10.0).ending().with_probability(0.1),
        go(1, 1, 2, -0.1).ending().with_noise(2.0),
    ];
    let start = vec![(0, 0.25), (2, 0.0), (1, 0.75)];
    let mut mdp = Mdp::new(MdpDefinition { start, ..define(3, 2, 1.0, &transitions) }).unwrap();
    assert_eq!(mdp.observation_at(1).unwrap().mask, [false, true]);
    assert_eq!(mdp.observation_at(2), None);
    let (mut rng, mut rewards) = (rng(0), [vec![], vec![]]);
    for _ in 0..40_000 {
        mdp.reset(&mut rng).unwrap();
        let state = observe(&mdp).values[0] as usize;
        assert!(mdp.step(1 - state, &mut rng).is_err());
        rewards[state].push(mdp.step(state, &mut rng).unwrap().reward);
    }
    let moment = |of: &[f64], n| of.iter().map(|x| x.powi(n)).sum::<f64>() / of.len() as f64;
    assert_near(rewards[0].len() as f64, 10_000.0, 300.0);
    assert_near(moment(&rewards[0], 1), 1.0, 0.1);
    assert_near(moment(&rewards[1], 1), -0.1, 0.04);
    assert_near(moment(&rewards[1], 2), 4.01, 0.12);
    assert_near(mdp.solve().unwrap().start_value, 0.175, 1e-12);
}

#[test]
fn with_no_discount_the_policy_still_arrives() {
    let mdp = Grid::parse("step_reward = 0\nS...\n.#P.\n...G").unwrap().mdp(1.0).unwrap();
    assert_eq!(mdp.expected_return(&mdp.solve().unwrap().policy, 5).unwrap(), 1.0);

    let absorbing = make(2, 2, 1.0, &[go(0, 0, 0, 0.0), go(0, 1, 1, 4.0), go(1, 0, 1, 0.0)]);
    let solution = absorbing.solve().unwrap();
    assert_eq!((solution.values, solution.policy), (vec![4.0, 0.0], vec![1, 0]));
}

#[test]
fn with_no_discount_values_that_never_settle_are_errors() {
    assert_refused(make(1, 1, 1.0, &[go(0, 0, 0, -1.0)]).solve(), "none does from state 0");
    let mut ring: Vec<_> = (0..7).map(|state| go(state, 0, (state + 3) % 7, 0.0)).collect();
    ring[0].reward = 1e-3;
    ring.push(go(0, 1, 0, 5.0).ending());
    assert_refused(make(7, 2, 1.0, &ring).solve(), "a loop pays for ever");
    let cliff = Grid::named("cliff").unwrap().mdp(1.0).unwrap();
    assert_refused(cliff.evaluate(&[0; 48]), "gamma below 1");
    assert_refused(make(1, 1, 1.0 - 1e-12, &[go(0, 0, 0, 1.0)]).solve(), "had not settled");
}

#[test]
fn with_no_discount_a_reward_that_must_be_repaid_is_not_counted() {
    let loan = [go(1, 0, 1, 0.0), go(1, 1, 0, 1.0), go(0, 0, 0, -2.0).ending()];
    let start = vec![(1, 1.0)];
    let mdp = Mdp::new(MdpDefinition { start, ..define(2, 2, 1.0, &loan) }).unwrap();
    // Iteration settles on 1 for state 1, which no policy earns.
    assert_refused(mdp.solve(), "cannot value state 1");
}

#[test]
fn a_million_states_solve() {
    let states = 1_000_000;
    let mut chain: Vec<_> = (0..states - 1).map(|state| go(state, 0, state + 1, -1.0)).collect();
    chain[states - 2].terminated = true;
    assert_eq!(make(states, 1, 1.0, &chain).solve().unwrap().start_value, -999_999.0);
}

#[test]
fn faulty_definitions_are_refused() {
    let sound = || define(2, 1, 0.9, &[go(0, 0, 1, 0.0).ending()]);
    let with = |transition| define(2, 1, 0.9, &[transition]);
    for (definition, words) in [
        (with(go(0, 0, 2, 0.0)), "transition 0: there is no state 2"),
        (with(go(0, 1, 0, 0.0)), "no action 1"),
        (with(go(0, 0, 0, f64::NAN)), "reward"),
        (with(go(0, 0, 0, 0.0).with_noise(-1.0)), "noise"),
        (with(go(0, 0, 0, 0.0).with_probability(f64::NAN)), "probability"),
        (with(go(0, 0, 0, 0.0).with_probability(0.9)), "state 0, action 0 sum to 0.9"),
        (with(go(0, 0, 1, 0.0)), "leads to state 1, which has no transitions"),
        (with(go(1, 0, 1, 0.0)), "starting state 0"),
        (MdpDefinition { gamma: 1.5, ..sound() }, "gamma"),
        (MdpDefinition { states: 0, ..sound() }, "states, not 0"),
        (MdpDefinition { states: 1 << 24, actions: 1 << 16, ..sound() }, "pairs"),
        (MdpDefinition { start: vec![], ..sound() }, "sum to 0"),
        (MdpDefinition { start: vec![(5, 1.0)], ..sound() }, "no state 5"),
        (MdpDefinition { time_limit: Some(0), ..sound() }, "time limit"),
        (MdpDefinition { action_names: vec![String::new(); 2], ..sound() }, "2 action names"),
    ] {
        assert_refused(Mdp::new(definition), words);
    }
}
