//! What a pass multiplies by: the parameters themselves, or copies with noise or in bfloat16.

use std::slice::from_ref;

use super::kernels::matrix::{Line, grown};
use super::layout::take;
use super::pool::ThreadPool;
use super::program::Program;
use super::stage::Weights;

/// The copies of some parameters that one pass needs, which are made again when they are stale.
#[derive(Default)]
pub struct Copies {
    pub noise: Vec<f32>,
    /// The means plus the scaled noise, in a noisy network.
    perturbed: Vec<Line>,
    /// The weights of the stages that multiply in bfloat16.
    pub paired: Vec<Line>,
    pub is_fresh: bool,
}

impl Copies {
    /// What the layers multiply by, once these are fresh copies of `parameters`.
    #[inline]
    pub fn weights<'a>(&'a self, program: &Program, parameters: &'a [Line]) -> Weights<'a> {
        let plain = program.weights(parameters);
        let exact = if self.perturbed.is_empty() { plain.exact } else { &self.perturbed };
        Weights { exact, paired: &self.paired, ..plain }
    }

    /// Makes the copies of `parameters`, under `self.noise`.
    pub fn refresh(
        &mut self,
        program: &Program,
        parameters: &[Line],
        pool: &mut ThreadPool,
        threads: usize,
    ) {
        let (layout, noise) = (&program.layout, &self.noise);
        let mut perturbed = layout
            .halves(grown(&mut self.perturbed, if layout.sigmas > 0 { layout.means } else { 0 }));
        let mut paired = grown(&mut self.paired, layout.paired);
        let tasks = layout.bundles(threads, 1).map(|bundle| {
            (bundle, take(&mut perturbed, bundle), layout.take_paired(&mut paired, bundle))
        });
        pool.for_each(threads, tasks, |(bundle, mut perturbed, mut paired)| {
            for piece in bundle {
                let [out, _] = take(&mut perturbed, from_ref(piece));
                let exact = if layout.sigmas > 0 {
                    layout.perturb(program.level, piece, parameters, noise, out);
                    out
                } else {
                    &parameters[piece.lines.clone()]
                };
                layout.pair(piece, exact, layout.take_paired(&mut paired, from_ref(piece)));
            }
        });
        self.is_fresh = true;
    }
}
