//! A learner's online or target parameters, with their noise.

use std::slice::from_ref;

use super::kernels::matrix::{Line, grown};
use super::layout::take;
use super::pool::ThreadPool;
use super::program::Program;

#[derive(Default)]
pub struct Weights {
    parameters: Vec<Line>,
    noise: Vec<f32>,
    /// The means plus the scaled noise, in a noisy network.
    perturbed: Vec<Line>,
    /// The count of updates that `perturbed` is right for.
    perturbed_at: Option<u64>,
}

impl Weights {
    pub fn new(parameters: Vec<Line>) -> Self {
        Self { parameters, ..Self::default() }
    }

    pub fn parameters(&self) -> &[Line] {
        &self.parameters
    }

    pub fn parameters_mut(&mut self) -> &mut [Line] {
        self.perturbed_at = None;
        &mut self.parameters
    }

    pub fn noise(&self) -> &[f32] {
        &self.noise
    }

    /// What the layers multiply by. In a noisy network, [`Self::perturb`] must come first.
    pub fn effective(&self) -> &[Line] {
        if self.perturbed_at.is_some() { &self.perturbed } else { &self.parameters }
    }

    /// Applies the noise that `draw` gives for this count of updates, unless that is done.
    pub fn perturb(
        &mut self,
        program: &Program,
        pool: &mut ThreadPool,
        threads: usize,
        updates: u64,
        draw: impl FnOnce(&mut Vec<f32>),
    ) {
        if self.perturbed_at.replace(updates) != Some(updates) {
            draw(&mut self.noise);
            let layout = &program.layout;
            let mut rest = layout.halves(grown(&mut self.perturbed, layout.means));
            let tasks = layout.bundles(threads).map(|bundle| (bundle, take(&mut rest, bundle)));
            pool.for_each(threads, tasks, |(bundle, mut rest)| {
                for piece in bundle {
                    layout.perturb(
                        program.level,
                        piece,
                        &self.parameters,
                        &self.noise,
                        take(&mut rest, from_ref(piece))[0],
                    );
                }
            });
        }
    }
}
