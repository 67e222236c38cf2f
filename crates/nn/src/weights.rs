//! A learner's online or target parameters, with their noise.

use std::slice::from_ref;

use crate::kernels::matrix::{Line, grown};
use crate::piece::take;
use crate::plan::Plan;
use crate::team::Team;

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
        plan: &Plan,
        team: &mut Team,
        threads: usize,
        updates: u64,
        draw: impl FnOnce(&mut Vec<f32>),
    ) {
        if self.perturbed_at.replace(updates) != Some(updates) {
            draw(&mut self.noise);
            let mut rest = plan.halves(grown(&mut self.perturbed, plan.means));
            let tasks = plan.bundles(threads).map(|bundle| (bundle, take(&mut rest, bundle)));
            team.for_each(threads, tasks, |(bundle, mut rest)| {
                for piece in bundle {
                    plan.perturb(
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
