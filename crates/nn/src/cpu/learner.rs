//! Training: the state of a learner.

use std::time::Instant;

use fearless_simd::Level;

use super::division::{Division, share};
use super::kernels::elementwise::blend;
use super::kernels::matrix::{LANES, Line};
use super::lowering::lower;
use super::network::Scratch;
use super::pool::ThreadPool;
use super::program::Program;
use super::tuner::{ThreadTuner, Threading};
use super::update::{Update, Workspace};
use super::weights::Weights;
use crate::{Batch, Graph, Inputs, Loss, Part, Training, noise};

/// The multiply-adds that make another thread worth its cost.
const WORK_PER_THREAD: usize = 1_500_000;
/// The cost of a pass over the parameters, in multiply-adds each.
const PASS_WORK: usize = 16;

/// A network that learns, with its target copy, its optimizer and its own threads.
///
/// Its [`Part`]s and its count of updates are its whole state: a learner that is given the same
/// ones continues bit for bit, with any number of threads.
pub struct Learner {
    program: Program,
    training: Training,
    online: Weights,
    target: Weights,
    /// Empty where the optimizer has none.
    moments: [Vec<Line>; 2],
    updates: u64,
    pool: ThreadPool,
    pub(crate) tuner: ThreadTuner,
    /// The threads of the last update, whose caches hold the weights, and whether they streamed.
    sharing: (usize, bool),
    /// Seconds of blending since then, which count against its way of threading.
    blending: f64,
    space: Workspace,
    /// One for each thread's share of a prediction.
    scratches: Vec<Scratch>,
}

impl Learner {
    /// Takes `parameters` in the layout of [`Graph::tensors`]. The target starts as a copy.
    ///
    /// # Panics
    /// If their count is not [`Graph::parameters`].
    pub fn new(graph: &Graph, training: Training, parameters: &[f32]) -> Self {
        Self::with_level(graph, training, parameters, Level::new())
    }

    pub(crate) fn with_level(
        graph: &Graph,
        training: Training,
        parameters: &[f32],
        level: Level,
    ) -> Self {
        let program = lower(graph, level);
        let (online, pool) = (program.import(parameters), ThreadPool::new(training.threads));
        let sharing = ((program.work / WORK_PER_THREAD).clamp(1, pool.size()), false);
        let zeros = |part| {
            vec![Line::ZERO; if training.parts().contains(&part) { online.len() } else { 0 }]
        };
        Self {
            training,
            moments: [Part::FirstMoment, Part::SecondMoment].map(zeros),
            target: Weights::new(if training.target { online.clone() } else { Vec::new() }),
            online: Weights::new(online),
            updates: 0,
            tuner: ThreadTuner::default(),
            sharing,
            blending: 0.0,
            space: Workspace::default(),
            scratches: (0..pool.size()).map(|_| Scratch::default()).collect(),
            pool,
            program,
        }
    }

    /// Writes a row of `out` for each row of `inputs`, by the online weights with their current
    /// noise. A row's bits do not depend on the others.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&mut self, inputs: Inputs, mut out: &mut [f32]) {
        self.program.check_prediction(inputs, out);
        self.perturb(Part::Online);
        // A few rows do not pay for carrying the weights to other cores.
        let most = if inputs.rows < 256 { self.sharing.0.min(inputs.rows) } else { usize::MAX };
        let threads = self.threads(self.work(inputs.rows, 0)).min(most);
        let (program, weights) = (&self.program, self.online.effective());
        let tasks = self.scratches[..threads].iter_mut().enumerate().map(|(i, scratch)| {
            let rows = share(inputs.rows, threads, i);
            let out = out.split_off_mut(..rows.len() * program.output_width).unwrap_or_default();
            (program.rows(inputs, rows), scratch, out)
        });
        self.pool.for_each(threads, tasks, |(inputs, scratch, out)| {
            program.predict(weights, inputs, &mut scratch.tape, &mut scratch.chunk, out);
        });
    }

    /// Makes one update: the forward passes, `loss` once on the calling thread, the backward pass,
    /// clipping and a step of the optimizer.
    ///
    /// Returns the norm of the gradient before clipping. Returns `None`, with nothing changed, if
    /// `loss` returned false or the norm is not finite.
    ///
    /// # Panics
    /// If a slice has the wrong length for its rows, or there are target rows and no target.
    pub fn fit(&mut self, batch: Batch, rate: f32, loss: Loss) -> Option<f32> {
        let none = Inputs { rows: 0, floats: &[], bytes: &[] };
        let passes = [batch.learned, batch.online.unwrap_or(none), batch.target.unwrap_or(none)];
        passes.iter().for_each(|&inputs| self.program.check(inputs));
        let rows @ [learned, online, target] = passes.map(|inputs| inputs.rows);
        let work = self.work(3 * learned + online + target, 1);
        let most = Division::new(&self.program, rows, self.threads(work)).threads;
        let start = (most > 1).then(Instant::now);
        let (threads, streamed) = match self.tuner.way() {
            Threading::Alone => (1, false),
            way => (most, most > 1 && way == Threading::Streamed),
        };
        self.sharing = (threads, streamed);
        self.perturb(Part::Online);
        if batch.target.is_some() {
            self.expect(Part::Target);
            self.perturb(Part::Target);
        }

        let (program, space, pool) = (&self.program, &mut self.space, &mut self.pool);
        let division = Division::new(program, rows, threads);
        let mut update = Update { program, passes, division, space, pool, streamed };
        update.forward([&self.online, &self.online, &self.target].map(Weights::effective));
        let norm = update
            .apply(loss)
            .then(|| update.backward(&self.online))
            .filter(|norm| norm.is_finite())?;
        let clip =
            self.training.max_grad_norm.filter(|&most| norm > most).map_or(1.0, |most| most / norm);
        let (step, [first, second]) =
            (self.training.optimizer.step(rate, self.updates), &mut self.moments);
        update.descend(step, clip, [self.online.parameters_mut(), first, second]);
        self.updates += 1;
        if let Some(start) = start {
            let seconds = start.elapsed().as_secs_f64() + std::mem::take(&mut self.blending);
            self.tuner.record(seconds / work as f64);
        }
        Some(norm)
    }

    /// Sets `target = tau * online + (1 - tau) * target`. A `tau` of 1 makes an exact copy.
    ///
    /// # Panics
    /// If there is no target.
    pub fn blend_target(&mut self, tau: f32) {
        self.expect(Part::Target);
        let (program, (threads, streamed)) = (&self.program, self.sharing);
        let start = (self.pool.size() > 1 && tau < 1.0).then(Instant::now);
        let (mut online, mut rest) = (self.online.parameters(), self.target.parameters_mut());
        let all = online.len();
        let tasks = (0..threads).map_while(|i| {
            let len = share(all, threads, i).len();
            online.split_off(..len).zip(rest.split_off_mut(..len))
        });
        self.pool.for_each(threads, tasks, |(online, target)| {
            blend(program.level, tau, online, target, streamed);
        });
        self.blending = start.map_or(0.0, |start| start.elapsed().as_secs_f64());
    }

    /// A copy of `part`, in the layout of [`Graph::tensors`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`].
    pub fn read(&self, part: Part) -> Vec<f32> {
        self.expect(part);
        self.program.export(match part {
            Part::Online => self.online.parameters(),
            Part::Target => self.target.parameters(),
            Part::FirstMoment => &self.moments[0],
            Part::SecondMoment => &self.moments[1],
        })
    }

    /// Replaces `part` with `values`, in the layout of [`Graph::tensors`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`], or `values` has the wrong length.
    pub fn write(&mut self, part: Part, values: &[f32]) {
        self.expect(part);
        let buffer = match part {
            Part::Online => self.online.parameters_mut(),
            Part::Target => self.target.parameters_mut(),
            Part::FirstMoment => &mut self.moments[0],
            Part::SecondMoment => &mut self.moments[1],
        };
        buffer.copy_from_slice(&self.program.import(values));
    }

    /// The count of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// Sets the count of updates, which decides the noise and Adam's bias corrections.
    pub fn set_updates(&mut self, updates: u64) {
        self.updates = updates;
    }

    fn expect(&self, part: Part) {
        let present = match part {
            Part::Online => true,
            Part::Target => self.training.target,
            Part::FirstMoment => !self.moments[0].is_empty(),
            Part::SecondMoment => !self.moments[1].is_empty(),
        };
        assert!(present, "this learner has no {part:?}");
    }

    /// The cost of `rows` forward passes and of `passes` passes over the parameters.
    fn work(&self, rows: usize, passes: usize) -> usize {
        rows.saturating_mul(self.program.work)
            .saturating_add(passes * PASS_WORK * LANES * self.online.parameters().len())
    }

    fn threads(&self, work: usize) -> usize {
        (work / WORK_PER_THREAD).clamp(1, self.pool.size())
    }

    fn perturb(&mut self, part: Part) {
        if self.program.layout.sigmas > 0 {
            let (threads, seed, updates) = (self.sharing.0, self.training.noise_seed, self.updates);
            let weights = if part == Part::Online { &mut self.online } else { &mut self.target };
            weights.perturb(&self.program, &mut self.pool, threads, updates, |out| {
                noise(&self.program.graph, seed, updates, part, out);
            });
        }
    }
}
