//! Grids of codes, rows for actions and sets are learned far sooner than plain numbers.

use rand::RngExt;
use swiftq::env::Element;
use swiftq::options::GridCodes;
use swiftq::{Env, Policy, Space, Step};

use crate::scripted::{Machine, assert_resumes, options, trained};

/// One choice, which is right if `best` names it.
fn quiz(
    spaces: (Space, usize),
    draw: fn(&mut swiftq::Rng) -> Vec<f32>,
    best: fn(&[f32]) -> usize,
) -> Machine<Vec<f32>> {
    let rule = move |state: &mut Vec<f32>, action, _: &mut _| {
        Step::new(f64::from(action == best(state)), true)
    };
    Machine::new(spaces, draw, rule, |state, obs| obs.values.extend(state))
}

/// The share of right answers, by the policy as its file holds it.
fn score(env: &(impl Env + Clone), words: &str, steps: u64) -> f64 {
    let bytes = trained(env.clone(), words, steps).policy().unwrap().to_bytes();
    Policy::from_bytes(&bytes).unwrap().evaluate(env.clone(), 500).unwrap().mean
}

#[test]
fn the_numbers_on_a_grid_are_codes_whatever_their_type() {
    for element in
        [Element::Int(vec![0], vec![15]), Element::Int(vec![0], vec![9999]), Element::Float]
    {
        let env = quiz(
            (Space::Box { shape: vec![7, 7], element }, 2),
            |rng| (0..49).map(|_| rng.random_range(0..16) as f32).collect(),
            |cells| cells[24] as usize % 2,
        );
        assert!(score(&env, "", 10_000) > 0.95 && score(&env, "grid_codes=none", 10_000) < 0.7);
    }
    let fractions = quiz(
        (Space::floats(&[7, 7]), 2),
        |_| (0..49).map(|i| (i % 4) as f32 / 2.0).collect(),
        |_| 0,
    );
    assert_eq!(trained(fractions, "", 10).settings().grid_codes, GridCodes::Integers);
}

#[test]
fn each_action_is_scored_from_its_own_row() {
    let env = quiz(
        (Space::floats(&[12, 2]), 12),
        |rng| (0..24).map(|_| rng.random()).collect(),
        |rows| {
            (0..12)
                .max_by(|a, b| {
                    (rows[2 * a] * rows[2 * a + 1]).total_cmp(&(rows[2 * b] * rows[2 * b + 1]))
                })
                .unwrap()
        },
    );
    let [shared, plain] = ["", "row_arch=[]"].map(|words| score(&env, words, 10_000));
    assert!(shared > 0.9 && plain < 0.8, "{shared} {plain}");
    for words in ["head=quantile atoms=3", "dueling=false noisy=true frame_stack=2"] {
        assert_resumes(env.clone(), words, 1000);
    }
}

#[test]
fn a_sequence_is_a_set_whose_order_changes_nothing() {
    // Is any of up to eight members near 1?
    let env = quiz(
        (Space::sequence(Space::floats(&[1]), 8), 2),
        |rng| {
            let count = rng.random_range(0..=8);
            (0..8)
                .flat_map(|i| if i < count { [1.0, rng.random_range(0.0..3.0)] } else { [0.0; 2] })
                .collect()
        },
        |rows| rows.chunks(2).any(|row| (row[1] - 1.0).abs() < 0.3).into(),
    );
    let mut agent = trained(env, "", 10_000);
    assert!(agent.evaluate(500).unwrap().mean > 0.95);
    let [one, other] = [[0.2, 2.5], [2.5, 0.2]]
        .map(|[a, b]| agent.q_values(&[&[1.0, a, 1.0, b][..], &[0.0; 12]].concat()).unwrap());
    assert!((one[0] - other[0]).abs() < 1e-5);
}

#[test]
fn a_small_grid_beside_a_picture_has_convolutions_of_its_own() {
    let inventory = Space::Box { shape: vec![4, 5], element: Element::Int(vec![0], vec![9]) };
    let space = Space::Tuple(vec![Space::bytes(&[84, 84, 3]), inventory]);
    for words in ["", "convs=8x8/4"] {
        swiftq::Agent::from_spaces(space.clone(), Space::discrete(2), &options(words)).unwrap();
    }
}
