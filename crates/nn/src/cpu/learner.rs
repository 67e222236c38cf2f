//! Training: the state of a learner.

use std::time::Instant;

use fearless_simd::Level;

use super::copies::Copies;
use super::division::{Division, share};
use super::kernels::bf16::Bf16;
use super::kernels::elementwise::blend;
use super::kernels::matrix::{LANES, Line, floats_mut};
use super::layout::Piece;
use super::lowering::lower;
use super::network::Scratch;
use super::pool::ThreadPool;
use super::program::Program;
use super::tuner::{ThreadTuner, Threading};
use super::update::{Update, Workspace};
use crate::{Batch, Draw, Graph, Inputs, LossFn, Part, Training, noise};

/// The multiply-adds that make another thread worth its cost.
const WORK_PER_THREAD: usize = 1_500_000;
/// The cost of a pass over the parameters, in multiply-adds each.
const PASS_WORK: usize = 16;

/// Whether this processor can multiply in [bfloat16](crate::Precision).
pub fn has_bf16() -> bool {
    Bf16::detect(Level::new()).is_some()
}

/// A network that learns, with its target copy, its optimizer and its own threads.
///
/// Its [`Part`]s and its count of updates are its whole state: a learner that is given the same
/// ones continues bit for bit, with any number of threads.
pub struct Learner {
    program: Program,
    training: Training,
    /// Each [`Part`], which is empty if the learner has none.
    parts: [Vec<Line>; 4],
    /// For each pass of a batch. Without noise, the second pass uses those of the first.
    copies: [Copies; 3],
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
        let program = lower(graph, level, training.precision);
        let (online, pool) = (program.import(parameters), ThreadPool::new(training.threads));
        let sharing = ((program.work / WORK_PER_THREAD).clamp(1, pool.size()), false);
        let [target, first, second] =
            [Part::Target, Part::FirstMoment, Part::SecondMoment].map(|part| match part {
                _ if !training.parts().contains(&part) => Vec::new(),
                Part::Target => online.clone(),
                _ => vec![Line::ZERO; online.len()],
            });
        Self {
            training,
            parts: [online, target, first, second],
            copies: Default::default(),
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

    /// Writes a row of `out` for each row of `inputs`, by the online weights. In a noisy network,
    /// the rows have the [draws](Draw::Action) from `draw` on. A row's bits do not depend on other sequences.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&mut self, inputs: Inputs, draw: u64, mut out: &mut [f32]) {
        self.program.check_prediction(inputs, out);
        let is_noisy = self.program.layout.sigmas > 0;
        if !is_noisy {
            self.refresh(0);
        }
        // A few rows do not pay for carrying the weights to other cores.
        let most = if inputs.rows < 256 { self.sharing.0.min(inputs.rows) } else { usize::MAX };
        let threads = self.threads(self.work(inputs.rows, 0)).min(most);
        let (program, online, seed) = (&self.program, &self.parts[0], self.training.noise_seed);
        let weights = if is_noisy {
            program.weights(online)
        } else {
            self.copies[0].weights(program, online)
        };
        let tasks = self.scratches[..threads].iter_mut().enumerate().map(|(i, scratch)| {
            let rows = program.whole(inputs, share(inputs.rows, threads, i));
            let out = out.split_off_mut(..rows.len() * program.output_width).unwrap_or_default();
            (rows, scratch, out)
        });
        self.pool.for_each(
            threads,
            tasks,
            |(rows, Scratch { tape, chunk, noise: factors }, out)| {
                factors.clear();
                for row in rows.clone().take_while(|_| is_noisy) {
                    noise(&program.graph, seed, Draw::Action(draw + row as u64), factors);
                }
                program.predict(weights, factors, program.rows(inputs, rows), tape, chunk, out);
            },
        );
    }

    /// Makes one update: the forward passes, `loss` once on the calling thread, the backward pass,
    /// clipping and a step of the optimizer.
    ///
    /// Returns the norm of the gradient before clipping. Returns `None`, with nothing changed, if
    /// `loss` returned false or the norm is not finite.
    ///
    /// # Panics
    /// If a slice has the wrong length for its rows, or there are target rows and no target.
    pub fn fit(&mut self, batch: Batch, rate: f32, loss: LossFn) -> Option<f32> {
        let passes =
            [batch.learned, batch.online.unwrap_or_default(), batch.target.unwrap_or_default()];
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
        if batch.target.is_some() {
            self.expect(Part::Target);
        }
        let is_noisy = self.program.layout.sigmas > 0;
        let copies = [0, usize::from(is_noisy), 2];
        (0..3)
            .filter(|&pass| pass == 0 || rows[pass] > 0)
            .for_each(|pass| self.refresh(copies[pass]));

        let (program, space, pool) = (&self.program, &mut self.space, &mut self.pool);
        let division = Division::new(program, rows, threads);
        let mut update = Update { program, passes, division, space, pool, streamed };
        let weights = copies.map(|i| self.copies[i].weights(program, &self.parts[i / 2]));
        update.forward(weights);
        let norm = update.apply(loss).then(|| update.backward(weights[0], &self.copies[0].noise));
        let norm = norm.filter(|norm| norm.is_finite())?;

        let (training, updates) = (self.training, self.updates);
        let clip =
            training.max_grad_norm.filter(|&most| norm > most).map_or(1.0, |most| most / norm);
        let [online, _, first, second] = &mut self.parts;
        let paired = if is_noisy { &mut [] } else { &mut self.copies[0].paired[..] };
        update.descend(
            training.optimizer.step(rate, updates),
            clip,
            [online, first, second],
            paired,
        );
        update.descend_table(
            || training.table_step(program.table_rows(), rate, updates),
            clip,
            [online, second],
        );
        self.set_updates(updates + 1);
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
        let [online, target, ..] = &mut self.parts;
        let layers = program.layout.layers();
        let ((mut online, table), (mut rest, target_table)) =
            (online.split_at(layers), target.split_at_mut(layers));
        if !table.is_empty() {
            let sweep = self.training.table_blend(program.table_rows(), tau, self.updates);
            let stride = table.len() / program.table_rows();
            let lines = sweep.rows.start * stride..sweep.rows.end * stride;
            blend(
                program.level,
                1.0 - sweep.factor,
                &table[lines.clone()],
                &mut target_table[lines],
                false,
            );
        }
        self.copies[2].is_fresh = false;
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
        self.program.export(&self.parts[part as usize])
    }

    /// Replaces `part` with `values`, in the layout of [`Graph::tensors`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`], or `values` has the wrong length.
    pub fn write(&mut self, part: Part, values: &[f32]) {
        self.expect(part);
        self.parts[part as usize] = self.program.import(values);
        self.forget_copies();
    }

    /// Multiplies what `part` has for the outputs' layers by `last`, and all else by `others`.
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`].
    pub fn scale(&mut self, part: Part, [others, last]: [f32; 2]) {
        self.expect(part);
        let (layout, buffer) = (&self.program.layout, &mut self.parts[part as usize]);
        let mut multiply = |lines: std::ops::Range<usize>, factor: f32| {
            if factor != 1.0 {
                floats_mut(&mut buffer[lines]).iter_mut().for_each(|value| *value *= factor);
            }
        };
        for Piece { stage, lines, noisy, .. } in &layout.pieces {
            let factor = if layout.sections[*stage][0].is_output { last } else { others };
            multiply(lines.clone(), factor);
            if *noisy {
                multiply(lines.start + layout.sigmas..lines.end + layout.sigmas, factor);
            }
        }
        // A table has no first moment.
        if part != Part::FirstMoment {
            multiply(layout.layers()..layout.layers() + layout.table, others);
        }
        self.forget_copies();
    }

    /// The count of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// Sets the count of updates, which decides the noise and Adam's bias corrections.
    pub fn set_updates(&mut self, updates: u64) {
        self.updates = updates;
        if self.program.layout.sigmas > 0 {
            self.forget_copies();
        }
    }

    fn expect(&self, part: Part) {
        assert!(!self.parts[part as usize].is_empty(), "this learner has no {part:?}");
    }

    /// The cost of `rows` forward passes and of `passes` passes over the parameters.
    fn work(&self, rows: usize, passes: usize) -> usize {
        rows.saturating_mul(self.program.work)
            .saturating_add(passes * PASS_WORK * LANES * self.program.layout.layers())
    }

    fn threads(&self, work: usize) -> usize {
        (work / WORK_PER_THREAD).clamp(1, self.pool.size())
    }

    fn forget_copies(&mut self) {
        self.copies.iter_mut().for_each(|copies| copies.is_fresh = false);
    }

    /// Makes the copies of the weights that a pass needs, unless it has them.
    #[inline]
    fn refresh(&mut self, pass: usize) {
        let (program, copies) = (&self.program, &mut self.copies[pass]);
        if !copies.is_fresh && program.layout.sigmas + program.layout.paired > 0 {
            copies.noise.clear();
            noise(
                &program.graph,
                self.training.noise_seed,
                Draw::Pass(pass, self.updates),
                &mut copies.noise,
            );
            copies.refresh(program, &self.parts[pass / 2], &mut self.pool, self.sharing.0);
        }
    }
}
