//! The test for single pictures, which seldom recur.
//!
//! Two networks of the agent's own shape learn to predict the rewards of recent steps. One sees a
//! picture twice, and the other sees it beside the one before. They are judged on steps held back.

use rand::RngExt;
use rand::seq::IndexedRandom;
use swiftq_nn::{Architecture, Batch, Inputs, Learner, Optimizer, Training};

use super::{CHUNK, Trainer, clear_share};
use crate::Rng;
use crate::input::PICTURE_SIDE;
use crate::memory::Position;
use crate::options::plan::Approximator;

/// The most steps that are looked at, and about the most that are kept.
const LOOKED_AT: usize = 1 << 18;
const KEPT: usize = 4096;
const UPDATES: usize = 1000;
const BATCH: usize = 32;
const RATE: f32 = 2e-3;
/// Fewer standard errors will do than elsewhere: this is one comparison, and its gain must be large too.
const SURE: f32 = 3.0;

/// A step that had a reward, with the places of its picture and of the one before.
#[derive(Clone, Copy)]
struct Rewarded {
    pictures: [Position; 2],
    action: usize,
    reward: f32,
}

impl Trainer {
    /// The share of the unexplained reward that the picture before clearly explains.
    pub(super) fn explained_by_probe(&mut self, rng: &mut Rng) -> Option<f32> {
        let learners = [self.probe(&mut rng.clone())?, self.probe(&mut rng.clone())?];
        let steps = self.rewarded_steps(rng);
        if steps.len() < 3 * BATCH {
            return None;
        }
        let (learned, held_back) = steps.split_at(steps.len() / 3 * 2);
        let [plain, informed] = learners;
        let plain = misses(&self.guesses(plain, 0, [learned, held_back], rng)?, held_back);
        let informed = misses(&self.guesses(informed, 1, [learned, held_back], rng)?, held_back);
        let gains = plain.iter().zip(&informed).map(|(plain, informed)| plain - informed);
        // Where the picture alone says nearly all, one network is ahead by luck, which must not count.
        clear_share(gains.clone(), SURE, 3.0 * plain.len() as f32)?;
        clear_share(gains, SURE, plain.iter().sum())
    }

    /// What a network expects of the steps held back, once it has learned from the others.
    /// Beside each picture it sees the one that is `lag` steps earlier.
    fn guesses(
        &mut self,
        mut learner: Learner,
        lag: usize,
        [steps, held_back]: [&[Rewarded]; 2],
        rng: &mut Rng,
    ) -> Option<Vec<f32>> {
        let (actions, mut bytes) = (self.plan.head.actions, Vec::new());
        let pair = |step: &Rewarded| [step.pictures[0], step.pictures[lag]];
        for update in 0..UPDATES {
            let rows: Vec<_> = steps.sample(rng, BATCH).copied().collect();
            let learned = self.pictures(rows.iter().flat_map(pair), &mut bytes);
            let rate = RATE * (1.0 - update as f32 / UPDATES as f32);
            learner.fit(
                Batch { learned, online: None, target: None },
                rate,
                &mut |out, slopes| {
                    for (row, step) in rows.iter().enumerate() {
                        let taken = row * actions + step.action;
                        slopes[taken] = (out.learned[taken] - step.reward) / BATCH as f32;
                    }
                    true
                },
            )?;
        }
        let mut guesses = Vec::new();
        for rows in held_back.chunks(CHUNK) {
            let mut out = vec![0.0; rows.len() * actions];
            learner.predict(self.pictures(rows.iter().flat_map(pair), &mut bytes), 0, &mut out);
            guesses
                .extend(rows.iter().zip(out.chunks(actions)).map(|(step, out)| out[step.action]));
        }
        Some(guesses)
    }

    /// Recent steps in order, chosen in proportion to their squared rewards, which are then scaled.
    /// Choosing by the reward creates no link with the history.
    fn rewarded_steps(&self, rng: &mut Rng) -> Vec<Rewarded> {
        let memory = &self.state.memory;
        let mut steps = Vec::new();
        for at in memory.newest(LOOKED_AT / self.plan.lanes) {
            let (before, (action, reward)) =
                (Position { index: at.index.wrapping_sub(1), ..at }, memory.step(at));
            if reward != 0.0 && !memory.begins_episode(at) && memory.holds(before) {
                steps.push(Rewarded { pictures: [at, before], action, reward });
            }
        }
        let square = |step: &Rewarded| f64::from(step.reward).powi(2);
        let sum: f64 = steps.iter().map(square).sum();
        steps.retain(|step| rng.random::<f64>() * sum < KEPT as f64 * square(step));
        let size = (steps.iter().map(square).sum::<f64>() / steps.len() as f64).sqrt() as f32;
        steps.iter_mut().for_each(|step| step.reward /= size);
        steps
    }

    /// A network for pairs of pictures, if the agent reads one picture of bytes and nothing else.
    fn probe(&self, rng: &mut Rng) -> Option<Learner> {
        let Approximator::Network { architecture, init, training, .. } = &self.plan.model else {
            return None;
        };
        let [mut image] = <[_; 1]>::try_from(architecture.images.clone()).ok()?;
        let [channels, height, width] = image.shape;
        let is_single = self.plan.encoder.stack == 1 && channels <= 3;
        let is_all = self.plan.encoder.row == (0, channels * height * width);
        if !is_single
            || !is_all
            || architecture.embedding.is_some()
            || height.min(width) < PICTURE_SIDE
        {
            return None;
        }
        image.shape[0] *= 2;
        let (images, hidden) = (vec![image], architecture.hidden.clone());
        let outputs = vec![self.plan.head.actions];
        let graph =
            Architecture { images, hidden, outputs, layer_norm: true, ..Default::default() }
                .graph();
        let adam = Training::new(Optimizer::Adam { epsilon: 1e-8 });
        let training = Training { threads: training.threads, ..adam };
        Some(Learner::new(&graph, training, &graph.initialise(*init, rng)))
    }

    /// The pictures at these positions, two to a row.
    fn pictures<'a>(
        &mut self,
        positions: impl Iterator<Item = Position>,
        bytes: &'a mut Vec<u8>,
    ) -> Inputs<'a> {
        let Self { plan, q, state, batch, .. } = self;
        batch.clear();
        positions.for_each(|at| state.memory.read_with_return(at, 0.0, batch));
        let count = batch.transitions.len();
        plan.encoder.encode(batch.obs.view(), count, None, &mut q.rows[0]).bytes.clone_into(bytes);
        Inputs { rows: count / 2, bytes, ..Inputs::default() }
    }
}

/// The squared misses of the best straight line from `guesses` to the rewards. The line takes out
/// the confidence of a network that has learned its steps by heart.
fn misses(guesses: &[f32], steps: &[Rewarded]) -> Vec<f32> {
    let centred = |all: Vec<f32>| {
        let mean = all.iter().sum::<f32>() / all.len() as f32;
        all.into_iter().map(move |each| each - mean)
    };
    let pairs =
        centred(guesses.into()).zip(centred(steps.iter().map(|step| step.reward).collect()));
    let (along, squares) = pairs.clone().fold((0.0, 1e-9), |(a, b), (x, y)| (a + x * y, b + x * x));
    pairs.map(|(guess, reward)| (reward - guess * along / squares).powi(2)).collect()
}
