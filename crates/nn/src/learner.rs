//! Training: the state of a learner, and the phases of an update.

use std::ops::Range;

use fearless_simd::Level;

use crate::conv::Chunk;
use crate::kernels::elementwise::{blend, descend};
use crate::kernels::matrix::{LANES, Line};
use crate::piece::{Piece, cut};
use crate::plan::Plan;
use crate::team::Team;
use crate::weights::Weights;
use crate::{Architecture, Batch, Inputs, Loss, Outputs, Part, Scratch, Training, noise};

/// The multiply-adds that make another thread worth its cost.
const WORK_PER_THREAD: usize = 1_500_000;
/// The cost of a pass over the parameters, in multiply-adds each.
const PASS_WORK: usize = 16;

/// A network that learns, with its target copy, its optimizer and its own threads.
///
/// Its [`Part`]s and its count of updates are its whole state: a learner that is given the same
/// ones continues bit for bit, with any number of threads.
pub struct Learner {
    plan: Plan,
    pieces: Vec<Piece>,
    training: Training,
    online: Weights,
    target: Weights,
    /// Empty where the optimizer has none.
    moments: [Vec<Line>; 2],
    updates: u64,
    team: Team,
    /// The learned rows, then the other online rows, then the target rows.
    tape: Vec<Line>,
    outputs: Vec<f32>,
    output_gradient: Vec<f32>,
    gradient: Vec<Line>,
    /// The gradient's sum of squares in each piece.
    squares: Vec<f32>,
    /// Working memory for each thread's share of a prediction, and of a backward pass.
    scratches: Vec<Scratch>,
    buffers: Vec<Vec<Line>>,
    /// The convolutions of the learned rows, then of each share of the other rows.
    chunks: Vec<Chunk>,
}

/// `0..rows` in `parts` nearly equal ranges, less the empty ones.
fn shares(rows: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let size = if parts == 1 { rows } else { rows.div_ceil(parts.max(1)) };
    (0..parts).map(move |i| i * size..rows.min((i + 1) * size)).filter(|share| !share.is_empty())
}

impl Learner {
    /// Takes `parameters` in the layout of [`Architecture::layers`]. The target starts as a copy.
    ///
    /// # Panics
    /// If their count is not [`Architecture::parameters`].
    pub fn new(architecture: &Architecture, training: Training, parameters: &[f32]) -> Self {
        Self::with_level(architecture, training, parameters, Level::new())
    }

    pub(crate) fn with_level(
        architecture: &Architecture,
        training: Training,
        parameters: &[f32],
        level: Level,
    ) -> Self {
        let plan = Plan::new(architecture, level);
        let (pieces, online, team) =
            (plan.pieces(), plan.import(parameters), Team::new(training.threads));
        let zeros = |part| {
            vec![Line::ZERO; if training.parts().contains(&part) { online.len() } else { 0 }]
        };
        Self {
            training,
            moments: [Part::FirstMoment, Part::SecondMoment].map(zeros),
            gradient: zeros(Part::Online),
            target: Weights::new(if training.target { online.clone() } else { Vec::new() }),
            online: Weights::new(online),
            updates: 0,
            tape: Vec::new(),
            chunks: Vec::new(),
            outputs: Vec::new(),
            output_gradient: Vec::new(),
            squares: vec![0.0; pieces.len()],
            scratches: (0..team.size()).map(|_| Scratch::default()).collect(),
            buffers: vec![Vec::new(); team.size()],
            team,
            pieces,
            plan,
        }
    }

    /// Writes a row of `out` for each row of `inputs`, by the online weights with their current
    /// noise. A row's bits do not depend on the others.
    ///
    /// # Panics
    /// If a slice has the wrong length for `inputs.rows` rows.
    pub fn predict(&mut self, inputs: Inputs, mut out: &mut [f32]) {
        self.plan.check_prediction(inputs, out);
        self.perturb(Part::Online);
        let threads = self.threads(inputs.rows, 0);
        let (plan, weights) = (&self.plan, self.online.effective());
        let tasks = shares(inputs.rows, threads).zip(&mut self.scratches).map(|(rows, scratch)| {
            let out = out.split_off_mut(..rows.len() * plan.output().outputs).unwrap_or_default();
            (plan.rows(inputs, rows), scratch, out)
        });
        self.team.for_each(threads, tasks, |(inputs, scratch, out)| {
            plan.predict(weights, inputs, scratch, out);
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
        passes.iter().for_each(|&inputs| self.plan.check(inputs));
        self.perturb(Part::Online);
        if batch.target.is_some() {
            self.expect(Part::Target);
            self.perturb(Part::Target);
        }
        let [learned, online, target] = passes.map(|inputs| inputs.rows);
        let threads = self.threads(3 * learned + online + target, 1);
        if self.plan.convs > 0 {
            self.convolve(passes, threads);
        }
        self.forward(passes, threads);

        let width = self.plan.output().outputs;
        let (first, rest) = self.outputs.split_at(learned * width);
        let (online, target) = rest.split_at(online * width);
        self.output_gradient.clear();
        self.output_gradient.resize(first.len(), 0.0);
        if !loss(Outputs { learned: first, online, target }, &mut self.output_gradient)
            || !self.output_gradient.iter().fold(true, |all, value| all & value.is_finite())
        {
            return None;
        }

        let norm = self.backward(learned, threads);
        norm.is_finite().then(|| {
            self.step(rate, norm, threads);
            norm
        })
    }

    /// Sets `target = tau * online + (1 - tau) * target`. A `tau` of 1 makes an exact copy.
    ///
    /// # Panics
    /// If there is no target.
    pub fn blend_target(&mut self, tau: f32) {
        self.expect(Part::Target);
        let (level, threads) = (self.plan.level, self.threads(0, 1));
        let online = self.online.parameters();
        let size = online.len().div_ceil(threads);
        let tasks = self.target.parameters_mut().chunks_mut(size).zip(online.chunks(size));
        self.team.for_each(threads, tasks, |(target, online)| {
            if tau == 1.0 {
                target.copy_from_slice(online)
            } else {
                blend(level, tau, online, target)
            }
        });
    }

    /// A copy of `part`, in the layout of [`Architecture::layers`].
    ///
    /// # Panics
    /// If `part` is not one of [`Training::parts`].
    pub fn read(&self, part: Part) -> Vec<f32> {
        self.expect(part);
        self.plan.export(match part {
            Part::Online => self.online.parameters(),
            Part::Target => self.target.parameters(),
            Part::FirstMoment => &self.moments[0],
            Part::SecondMoment => &self.moments[1],
        })
    }

    /// Replaces `part` with `values`, in the layout of [`Architecture::layers`].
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
        buffer.copy_from_slice(&self.plan.import(values));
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

    /// The threads that pay for `rows` forward passes and `passes` passes over the parameters.
    fn threads(&self, rows: usize, passes: usize) -> usize {
        let work = rows.saturating_mul(self.plan.work);
        let work = work.saturating_add(passes * PASS_WORK * LANES * self.gradient.len());
        (work / WORK_PER_THREAD).clamp(1, self.team.size())
    }

    fn perturb(&mut self, part: Part) {
        let architecture = &self.plan.architecture;
        if architecture.noisy {
            let (threads, seed, updates) =
                (self.threads(0, 1), self.training.noise_seed, self.updates);
            let weights = if part == Part::Online { &mut self.online } else { &mut self.target };
            weights.perturb(
                (&self.plan, &self.pieces),
                (&mut self.team, threads),
                updates,
                |out| {
                    noise(architecture, seed, updates, part, out);
                },
            );
        }
    }

    fn convolve(&mut self, passes: [Inputs; 3], threads: usize) {
        let (plan, online) = (&self.plan, self.online.effective());
        let parts = [plan.learned_chunks(passes[0].rows), threads, threads];
        if self.chunks.len() < parts.iter().sum() {
            self.chunks.resize_with(parts.iter().sum(), Chunk::default);
        }
        let mut tape = plan.tape(&mut self.tape, passes.iter().map(|inputs| inputs.rows).sum());
        let weights = [online, online, self.target.effective()];
        let tasks =
            (0..3).flat_map(|i| shares(passes[i].rows, parts[i]).map(move |rows| (i, rows)));
        let tasks = tasks.map(|(i, rows)| (tape.take(rows.len()), i, plan.rows(passes[i], rows)));
        self.team.for_each(
            threads,
            tasks.zip(&mut self.chunks),
            |((mut tape, pass, inputs), chunk)| {
                chunk.learned = pass == 0;
                plan.convolve(weights[pass], inputs, chunk, &mut tape);
            },
        );
    }

    fn forward(&mut self, passes: [Inputs; 3], threads: usize) {
        let (plan, online_rows) = (&self.plan, passes[0].rows + passes[1].rows);
        let (rows, width) = (online_rows + passes[2].rows, plan.output().outputs);
        let (online, target) = (self.online.effective(), self.target.effective());
        let mut tape = plan.tape(&mut self.tape, rows);
        self.outputs.resize(rows * width, 0.0);
        let mut outputs = &mut self.outputs[..];
        let tasks = shares(rows, threads).map(|share| {
            let out = outputs.split_off_mut(..share.len() * width).unwrap_or_default();
            (tape.take(share.len()), out, share)
        });
        self.team.for_each(threads, tasks, |(mut tape, out, share)| {
            let within = |row: usize| row.clamp(share.start, share.end) - share.start;
            let mut first = 0;
            for inputs in passes {
                let rows = within(first)..within(first + inputs.rows);
                if !rows.is_empty() {
                    let own = share.start + rows.start - first..share.start + rows.end - first;
                    plan.load_features(plan.rows(inputs, own), &mut tape.slice(rows));
                }
                first += inputs.rows;
            }
            let split = within(online_rows);
            for (weights, rows) in [(online, 0..split), (target, split..share.len())] {
                if !rows.is_empty() {
                    plan.dense_forward(weights, &mut tape.slice(rows));
                }
            }
            plan.store_outputs(tape.view(), out);
        });
    }

    /// Finds the gradient of every parameter, and returns its norm.
    fn backward(&mut self, rows: usize, threads: usize) -> f32 {
        let (plan, weights, noise) = (&self.plan, self.online.effective(), self.online.noise());
        let width = plan.output().outputs;
        let mut tape = plan.tape(&mut self.tape, rows);
        let mut rest = tape.slice(0..rows);
        let tasks = shares(rows, threads).zip(&mut self.buffers).map(|(share, buffer)| {
            (
                rest.take(share.len()),
                &self.output_gradient[share.start * width..share.end * width],
                buffer,
            )
        });
        self.team.for_each(threads, tasks, |(mut tape, gradient, buffer)| {
            plan.dense_backward(weights, gradient, rows, &mut tape, buffer);
        });

        let tape = tape.view();
        let parts = || shares(rows, plan.learned_chunks(rows));
        let chunks = &mut self.chunks[..if plan.convs > 0 { parts().count() } else { 0 }];
        self.team.for_each(threads, chunks.iter_mut().zip(parts()), |(chunk, rows)| {
            plan.convolve_backward(weights, tape.slice(rows), chunk);
        });

        let tasks =
            self.pieces.iter().zip(cut(&self.pieces, &mut self.gradient)).zip(&mut self.squares);
        self.team.for_each(threads, tasks, |((piece, out), squares)| {
            *squares = if piece.stage < plan.convs {
                plan.conv_gradient(piece, chunks, out[0])
            } else {
                plan.dense_gradient(piece, tape, noise, out)
            };
        });
        self.squares.iter().map(|&squares| f64::from(squares)).sum::<f64>().sqrt() as f32
    }

    fn step(&mut self, rate: f32, norm: f32, threads: usize) {
        let clip =
            self.training.max_grad_norm.filter(|&most| norm > most).map_or(1.0, |most| most / norm);
        let (level, step) = (self.plan.level, self.training.optimizer.step(rate, self.updates));
        let (pieces, [first, second]) = (&self.pieces[..], &mut self.moments);
        let tasks = (cut(pieces, &mut self.gradient)
            .zip(cut(pieces, self.online.parameters_mut())))
        .zip(cut(pieces, first).zip(cut(pieces, second)));
        self.team.for_each(threads, tasks, |((gradient, weights), (first, second))| {
            for i in (0..2).filter(|&i| !gradient[i].is_empty()) {
                descend(level, step, clip, gradient[i], [weights[i], first[i], second[i]]);
            }
        });
        self.updates += 1;
    }
}
