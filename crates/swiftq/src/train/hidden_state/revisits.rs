//! The test for a layout that is hidden, and stays the same through an episode.
//!
//! It takes the second time that an episode makes some move, which is one action at exactly one
//! observation. If the observation holds all that matters, the first time is just one more draw of
//! that move's outcome, and predicts it no better than the first time of another episode that repeats it.

use std::collections::BTreeMap;

use super::{SURE, Sighting, clear_share};

/// The share of the chance in repeated moves that their first outcomes clearly explain.
pub(super) fn explained(steps: &[Sighting]) -> Option<f32> {
    let the_move = |step: &Sighting| (step.sketch.map(f32::to_bits), step.action);
    let mut sorted: Vec<_> = steps.iter().collect();
    sorted.sort_by_key(|step| the_move(step));
    // For each episode, the squared misses of another's first outcomes and of its own.
    let mut misses = BTreeMap::<usize, [f32; 2]>::new();
    for visits in sorted.chunk_by(|a, b| the_move(a) == the_move(b)) {
        // A first time that ended its episode is no fair match for one that was repeated.
        let repeats = visits.chunk_by(|a, b| a.first == b.first).filter(|own| own.len() > 1);
        for (other, own) in repeats.clone().zip(repeats.skip(1)) {
            for (sum, guess) in
                misses.entry(own[0].first).or_default().iter_mut().zip([other[0], own[0]])
            {
                *sum += (own[1].error - guess.error).powi(2);
            }
        }
    }
    // The moves of an episode share its layout, so it has one vote, however large its errors are.
    misses.retain(|_, [plain, informed]| *plain + *informed > 0.0);
    let votes = misses.values().map(|[plain, informed]| (plain - informed) / (plain + informed));
    clear_share(votes, SURE, misses.len() as f32)
}

#[test]
fn an_outcome_that_holds_for_an_episode_is_found_and_one_drawn_each_time_is_not() {
    use rand::{RngExt, SeedableRng};

    let mut rng = crate::Rng::seed_from_u64(0);
    let draws: Vec<f32> = (0..600).map(|_| rng.random_range(-1.0..1.0)).collect();
    // Each episode makes the same move three times.
    let episodes = |error: &dyn Fn(usize) -> f32| {
        let (sketch, action, reward, discount) = Default::default();
        let step =
            |i| Sighting { sketch, action, first: i / 3 * 3, error: error(i), reward, discount };
        explained(&(0..600).map(step).collect::<Vec<_>>())
    };
    assert!(episodes(&|i| draws[i / 3]).is_some_and(|share| share > 0.99));
    assert_eq!([episodes(&|i| draws[i]), episodes(&|_| 0.3)], [None; 2]);
}
