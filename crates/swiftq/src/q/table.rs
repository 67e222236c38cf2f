//! A Q-table. A step of SGD on half the squared error of one transition is the textbook rule,
//! `Q(s,a) += α (y - Q(s,a))`.

use rand::{Rng as _, SeedableRng};
use swiftq_nn::{Batch, Inputs, LossFn, Outputs, Part};

use super::QFunction;
use crate::{Result, Rng};

/// One table, or the two of Double Q-learning (van Hasselt 2010). The second is its "target" part.
pub(super) struct QTable {
    tables: Vec<Vec<f32>>,
    actions: usize,
    coin_seed: u64,
    fits: u64,
    /// The three outputs of a fit, and the gradient.
    scratch: [Vec<f32>; 4],
}

/// The rows of `table` for the states in `inputs`.
pub(crate) fn look_up<'a>(
    table: &'a [f32],
    actions: usize,
    inputs: Inputs<'a>,
) -> impl Iterator<Item = &'a f32> {
    inputs.floats.iter().flat_map(move |&state| &table[state as usize * actions..][..actions])
}

impl QTable {
    pub(super) fn new(states: usize, actions: usize, twin: bool, coin_seed: u64) -> Self {
        let tables = (0..=usize::from(twin)).map(|_| vec![0.0; states * actions]).collect();
        Self { tables, actions, coin_seed, fits: 0, scratch: Default::default() }
    }
}

impl QFunction for QTable {
    /// Two tables act on their sum. Their mean chooses the same, in the reward's units.
    fn predict(&mut self, inputs: Inputs<'_>, _draw: u64, out: &mut [f32]) -> Result<()> {
        let share = 1.0 / self.tables.len() as f32;
        out.fill(0.0);
        for table in &self.tables {
            look_up(table, self.actions, inputs)
                .enumerate()
                .for_each(|(i, value)| out[i] += share * value);
        }
        Ok(())
    }

    fn fit(&mut self, batch: Batch<'_>, rate: f32, loss: LossFn<'_>) -> Result<Option<f32>> {
        let last = self.tables.len() - 1;
        let coin = || {
            (Rng::seed_from_u64(self.coin_seed.wrapping_add(self.fits)).next_u64() >> 63) as usize
        };
        let learner = if last == 0 { 0 } else { coin() };
        let passes = [
            (Some(batch.learned), learner),
            (batch.online, learner),
            (batch.target, last - learner),
        ];
        for (out, (inputs, table)) in self.scratch.iter_mut().zip(passes) {
            out.clear();
            inputs
                .into_iter()
                .flat_map(|inputs| look_up(&self.tables[table], self.actions, inputs))
                .for_each(|&value| out.push(value));
        }
        let [learned, online, target, gradient] = &mut self.scratch;
        gradient.clear();
        gradient.resize(learned.len(), 0.0);
        if !loss(Outputs { learned, online, target }, gradient) {
            return Ok(None);
        }
        for (&state, slopes) in batch.learned.floats.iter().zip(gradient.chunks_exact(self.actions))
        {
            let row = &mut self.tables[learner][state as usize * self.actions..];
            row.iter_mut().zip(slopes).for_each(|(value, slope)| *value -= rate * slope);
        }
        self.fits += 1;
        Ok(Some(gradient.iter().map(|slope| slope.abs()).sum()))
    }

    fn blend_target(&mut self, _tau: f32) -> Result<()> {
        unreachable!("a table's schedule never moves a target")
    }

    fn parts(&self) -> Vec<Part> {
        [Part::Online, Part::Target][..self.tables.len()].to_vec()
    }

    fn read(&self, part: Part) -> Result<Vec<f32>> {
        Ok(self.tables[usize::from(part == Part::Target)].clone())
    }

    fn write(&mut self, part: Part, values: &[f32]) -> Result<()> {
        self.tables[usize::from(part == Part::Target)].copy_from_slice(values);
        Ok(())
    }

    fn fits(&self) -> u64 {
        self.fits
    }

    fn set_fits(&mut self, fits: u64) {
        self.fits = fits;
    }

    fn policy(&self) -> Result<Vec<f32>> {
        Ok(match self.tables.as_slice() {
            [a, b] => a.iter().zip(b).map(|(a, b)| 0.5 * a + 0.5 * b).collect(),
            _ => self.tables[0].clone(),
        })
    }
}
