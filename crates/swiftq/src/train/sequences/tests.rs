use std::collections::HashMap;

use rand::{RngExt, SeedableRng};

use super::*;
use crate::Rng;
use crate::env::{EnvSpec, LaneStep, Observation, Space, Step};
use crate::options::Options;
use crate::options::plan::Plan;

const LANES: usize = 3;

/// The values that acting gave each observation, by its serial number.
type Acted = HashMap<u32, Vec<f32>>;

/// Plays random episodes with no learning. Lanes restart in the step that ends an episode, or in the
/// next, or all at once in the middle of their episodes.
fn played(options: &str, rng: &mut Rng) -> (Trainer, Acted) {
    let env = EnvSpec::new(Space::floats(&[2]), Space::discrete(3));
    let shared = format!(
        "recurrent = true\nn_envs = {LANES}\nseed = 0\nstate_size = 16\nsequence_length = 48"
    );
    let options =
        Options::parse(&format!("{shared}\nnormalize_observations = false\n{options}")).unwrap();
    let mut trainer =
        Trainer::new(Plan::new(&options.resolve(&env).unwrap(), &env).unwrap()).unwrap();
    let (mut acted, mut serial, ending) = (Acted::new(), 0.0, rng.random_range(0.01..0.3));
    let mut fresh = |rng: &mut Rng| {
        serial += 1.0;
        Observation { values: vec![serial / 1024.0, rng.random()], ..Observation::default() }
    };
    for _ in 0..300 {
        if rng.random_ratio(1, 100) {
            trainer.abandon_episodes();
        }
        let report = |actor: &crate::actor::Actor| {
            let (terminated, truncated) = (rng.random_bool(ending), rng.random_bool(ending / 4.0));
            let step = actor.age.map(|_| Step { truncated, ..Step::new(1.0, terminated) });
            let started = step.is_none_or(|step| step.ended() && rng.random());
            LaneStep {
                step,
                started,
                next_obs: fresh(rng),
                first_obs: fresh(rng),
                life_lost: false,
            }
        };
        let mut results: Vec<_> = trainer.state.actors.iter().map(report).collect();
        trainer.store(&mut results).unwrap();
        trainer.act().unwrap();
        let Trainer { plan, q, seen, pasts, .. } = &mut trainer;
        if pasts.len() > 0 {
            let values = q.values(plan, (seen.view(), pasts), pasts.len(), 0).unwrap().0;
            acted.extend(seen.values.chunks(2).map(number).zip(values.chunks(3).map(Vec::from)));
        }
    }
    (trainer, acted)
}

fn number(obs: &[f32]) -> u32 {
    (1024.0 * obs[0]) as u32
}

/// Checks the latest batch against what acting gave, and gives the serial number of each transition.
fn replayed(trainer: &mut Trainer, acted: &Acted) -> Vec<u32> {
    let Trainer { plan, q, batch, .. } = trainer;
    let pasts = &batch.sequences.pasts;
    let values = q.values(plan, (batch.obs.view(), pasts), pasts.len(), 0).unwrap().0;
    let numbers: Vec<_> = batch.obs.values.chunks(2).map(number).collect();
    for (&[row, next], transition) in batch.sequences.rows.iter().zip(&batch.transitions) {
        assert_eq!(values[3 * row..][..3], acted[&numbers[row]]);
        // The last observation of a truncated episode is never acted on.
        assert!(acted.get(&numbers[next]).is_none_or(|then| values[3 * next..][..3] == *then));
        assert!(
            transition.discount == 0.0
                || transition.discount == plan.gamma.powi((next - row) as i32)
        );
    }
    batch.sequences.rows.iter().map(|&[row, _]| numbers[row]).collect()
}

#[test]
fn training_on_a_sequence_gives_the_values_that_acting_gave() {
    let ways = ["n_steps = 2", "buffer_size = 200\nn_steps = 1", "prioritized = true\nn_steps = 2"];
    for seed in 0..30 {
        let (mut trainer, acted) = played(ways[seed % 3], &mut Rng::seed_from_u64(seed as u64));
        for _ in 0..20 {
            trainer.sample(None).unwrap();
            assert!(replayed(&mut trainer, &acted).len() >= 64);
            // With no step taken, the renewed states are the same again.
            trainer.fit_sequences(trainer.plan.cell.unwrap(), 0.0).unwrap().unwrap();
        }
    }
}

#[test]
fn an_epoch_of_a_rollout_replays_each_step_once_from_its_true_state() {
    for seed in 0..10 {
        let options = "experience = 'rollout'\nrollout_steps = 200\nminibatches = 7";
        let (mut trainer, acted) = played(options, &mut Rng::seed_from_u64(seed));
        let (mut seen, count) = (Vec::new(), trainer.state.unused.len().min(200 * LANES));
        for _ in 0..7 {
            trainer.sample(None).unwrap();
            seen.extend(replayed(&mut trainer, &acted));
        }
        seen.sort();
        assert!(seen.len() == count && seen.is_sorted_by(|a, b| a < b), "{seed}");
    }
}

#[test]
fn every_step_is_replayed_about_as_often() {
    for way in ["", "prioritized = true"] {
        let (mut trainer, _) = played(way, &mut Rng::seed_from_u64(1));
        let mut counts = HashMap::<_, f32>::new();
        for _ in 0..3000 {
            trainer.sample(None).unwrap();
            trainer
                .positions
                .iter()
                .for_each(|at| *counts.entry((at.lane, at.index)).or_default() += 1.0);
        }
        let mean = counts.values().sum::<f32>() / trainer.steps() as f32;
        assert_eq!(counts.len() as u64, trainer.steps());
        assert!(counts.values().all(|count| (count - mean).abs() < 5.0 * mean.sqrt()), "{way}");
    }
}

#[test]
fn equal_priorities_give_equal_weights_across_a_change_of_unit() {
    let (mut trainer, _) = played("prioritized = true", &mut Rng::seed_from_u64(1));
    (0..100).for_each(|_| trainer.sample(None).unwrap());
    trainer.change_unit(1.0, 16.0).unwrap();
    for _ in 0..20 {
        trainer.sample(None).unwrap();
        assert!(trainer.batch.transitions.iter().all(|row| (row.weight - 1.0).abs() < 1e-4));
    }
}
