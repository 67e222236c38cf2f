//! The phases of an update, and how threads divide them.
//!
//! The passes divide by rows, whose results do not depend on one another. A gradient is a sum over
//! rows, and its order must not depend on the threads, so it is found in one of two ways:
//!
//! - where weights are few beside the activations, as in convolutions and in small dense networks
//!   with large batches, a fixed set of chunks of rows each find a gradient, and those are added;
//! - elsewhere each piece of the weights reads the activations of all the rows.

use std::array::from_fn;
use std::ops::Range;
use std::slice::from_ref;

use crate::conv::Chunk;
use crate::kernels::elementwise::descend;
use crate::kernels::matrix::Line;
use crate::piece::take;
use crate::plan::Plan;
use crate::team::Team;
use crate::weights::Weights;
use crate::{Inputs, Loss, Outputs, Step};

/// The memory of an update, kept for the next one.
#[derive(Default)]
pub struct Workspace {
    /// The learned rows, then the other online rows, then the target rows. Where a dense network
    /// sums by chunks, each thread has those three for its own rows, and then a gap.
    tape: Vec<Line>,
    outputs: [Vec<f32>; 3],
    output_gradient: Vec<f32>,
    /// Those of the learned rows, then one for each share of the other rows.
    chunks: Vec<Chunk>,
    gradient: Vec<Line>,
    /// The gradient's sum of squares in each piece.
    squares: Vec<f32>,
}

pub struct Update<'a> {
    pub plan: &'a Plan,
    /// The learned rows, the other online rows, and the target rows.
    pub passes: [Inputs<'a>; 3],
    pub space: &'a mut Workspace,
    pub team: &'a mut Team,
    pub threads: usize,
    /// Whether what another thread will read goes straight to memory.
    pub streamed: bool,
}

/// Lines of weights that a core can read again at little cost: 1 MB.
const CACHED: usize = 16_384;

/// Unused rows that keep one core's prefetcher off the rows of the next.
const GAP: usize = 16;

/// Share `i` of `0..rows` in `parts` nearly equal ranges.
pub fn share(rows: usize, parts: usize, i: usize) -> Range<usize> {
    if parts == 1 { 0..rows } else { rows * i / parts..rows * (i + 1) / parts }
}

/// Each thread's share of the chunks, with their indices.
fn groups(
    mut chunks: &mut [Chunk],
    threads: usize,
) -> impl Iterator<Item = impl Iterator<Item = (usize, &mut Chunk)>> {
    let count = chunks.len();
    (0..threads).map(move |thread| {
        let own = share(count, threads, thread);
        own.clone().zip(chunks.split_off_mut(..own.len()).unwrap_or_default())
    })
}

impl Plan {
    /// The chunks that `rows` learned rows of a dense network make, if it sums by chunks.
    pub fn dense_chunks(&self, rows: usize) -> Option<usize> {
        let large = rows.saturating_mul(self.work) >= 4_000_000;
        (self.convs == 0 && large && self.means <= 128 * rows).then(|| 2 * (rows / 128).clamp(1, 8))
    }
}

impl Update<'_> {
    /// The rows of each pass that each task of the dense layers' forward pass takes.
    fn forward_tasks(&self) -> impl Iterator<Item = [Range<usize>; 3]> + use<> {
        let rows = self.passes.map(|inputs| inputs.rows);
        let (tasks, weights) = (self.threads, self.plan.sigma_offset());
        // Rows stay with one thread from first to last, unless weights cost more to move than they do.
        let together = weights <= CACHED || rows[0] >= 64 * tasks;
        let chunks = self.plan.dense_chunks(rows[0]);
        (0..tasks).map(move |i| {
            if let Some(count) = chunks {
                let own = share(count, tasks, i);
                return rows.map(|rows| rows * own.start / count..rows * own.end / count);
            }
            if together {
                return rows.map(|rows| share(rows, tasks, i));
            }
            // With the passes end to end, each thread reads as few weights as it can.
            let mut rest = share(rows.iter().sum(), tasks, i);
            rows.map(|rows| {
                let own = rest.start.min(rows)..rest.end.min(rows);
                rest = rest.start - own.start..rest.end - own.end;
                own
            })
        })
    }

    /// Rows in the tape.
    fn rows(&self) -> usize {
        let gaps = self.plan.dense_chunks(self.passes[0].rows).map_or(0, |count| count * GAP);
        self.passes.iter().map(|inputs| inputs.rows).sum::<usize>() + gaps
    }

    fn reserve_chunks(&mut self, count: usize) {
        if self.space.chunks.len() < count {
            self.space.chunks.resize_with(count, Chunk::default);
        }
    }

    pub fn forward(&mut self, online: &[Line], target: &[Line]) {
        if self.plan.convs > 0 {
            self.convolve([online, online, target]);
        }
        let (plan, passes, tasks, rows) =
            (self.plan, self.passes, self.forward_tasks(), self.rows());
        let (mut tape, width) = (plan.tape(&mut self.space.tape, rows), plan.output().outputs);
        for (outputs, inputs) in self.space.outputs.iter_mut().zip(passes) {
            outputs.resize(inputs.rows * width, 0.0);
        }
        let mut outputs = self.space.outputs.each_mut().map(|outputs| &mut outputs[..]);
        let by_pass = plan.dense_chunks(passes[0].rows).is_none();
        let mut by_pass = by_pass.then(|| passes.map(|inputs| tape.take(inputs.rows)));
        let tasks = tasks.map(|rows| {
            let out =
                from_fn(|i| outputs[i].split_off_mut(..rows[i].len() * width).unwrap_or_default());
            let tapes = from_fn(|i| {
                by_pass.as_mut().map_or(&mut tape, |tapes| &mut tapes[i]).take(rows[i].len())
            });
            if by_pass.is_none() {
                tape.take(GAP);
            }
            (from_fn(|i| plan.rows(passes[i], rows[i].clone())), tapes, out)
        });
        self.team.for_each(self.threads, tasks, |(inputs, tapes, out)| {
            plan.dense_passes([online, target], inputs, tapes, out);
        });
    }

    /// Each thread takes a share of each pass: whole chunks of the learned rows, and one of the others.
    fn convolve(&mut self, weights: [&[Line]; 3]) {
        let (plan, passes, rows, threads) = (self.plan, self.passes, self.rows(), self.threads);
        let counts = [plan.conv_chunks(passes[0].rows), threads, threads];
        self.reserve_chunks(counts.iter().sum());
        let (mut tape, mut chunks) =
            (plan.tape(&mut self.space.tape, rows), &mut self.space.chunks[..]);
        let tasks =
            (0..3).flat_map(|pass| (0..threads).map(move |i| (pass, i))).map(|(pass, i)| {
                let own = share(counts[pass], threads, i);
                let rows = own.clone().map(move |j| share(passes[pass].rows, counts[pass], j));
                let tape = tape.take(rows.clone().map(|rows| rows.len()).sum());
                (pass, tape, rows.zip(chunks.split_off_mut(..own.len()).unwrap_or_default()))
            });
        self.team.for_each(threads, tasks, |(pass, mut tape, chunks)| {
            for (rows, chunk) in chunks {
                chunk.learned = pass == 0;
                let inputs = plan.rows(passes[pass], rows);
                plan.convolve(weights[pass], inputs, chunk, &mut tape.take(inputs.rows));
            }
        });
    }

    /// Whether `loss` gave a finite gradient.
    pub fn apply(&mut self, loss: Loss) -> bool {
        let Workspace { outputs: [learned, online, target], output_gradient, .. } = self.space;
        output_gradient.clear();
        output_gradient.resize(learned.len(), 0.0);
        loss(Outputs { learned, online, target }, output_gradient)
            && output_gradient.iter().fold(true, |all, value| all & value.is_finite())
    }

    /// Finds the gradient of every parameter, and returns its norm.
    pub fn backward(&mut self, online: &Weights) -> f32 {
        let (plan, rows) = (self.plan, self.passes[0].rows);
        self.dense_backward(online.effective());
        let dense_chunks = plan.dense_chunks(rows);
        let Workspace { tape, chunks, gradient, squares, .. } = self.space;
        let chunks = &mut chunks[..dense_chunks.unwrap_or(plan.conv_chunks(rows))];
        let tape = plan.tape(tape, rows);
        let (tape, count) = (tape.view(), chunks.len());
        if plan.convs > 0 {
            self.team.for_each(self.threads, groups(chunks, self.threads), |group| {
                for (i, chunk) in group {
                    plan.convolve_backward(
                        online.effective(),
                        tape.slice(share(rows, count, i)),
                        chunk,
                    );
                }
            });
        }
        gradient.resize(plan.lines(), Line::ZERO);
        squares.resize(plan.pieces.len(), 0.0);
        let (mut rest, mut totals) = (plan.halves(gradient), &mut squares[..]);
        let tasks = plan.bundles(self.threads).map(|bundle| {
            (
                bundle,
                take(&mut rest, bundle),
                totals.split_off_mut(..bundle.len()).unwrap_or_default(),
            )
        });
        self.team.for_each(self.threads, tasks, |(bundle, mut rest, squares)| {
            for (piece, squares) in bundle.iter().zip(squares) {
                let out = take(&mut rest, from_ref(piece));
                if piece.stage < plan.convs || dense_chunks.is_some() {
                    plan.add_chunks(piece, chunks, out[0]);
                } else {
                    plan.dense_gradient(piece, tape, out[0]);
                }
                *squares = plan.finish_gradient(piece, online.noise(), out);
            }
        });
        squares.iter().map(|&squares| f64::from(squares)).sum::<f64>().sqrt() as f32
    }

    fn dense_backward(&mut self, weights: &[Line]) {
        let (plan, threads, streamed) = (self.plan, self.threads, self.streamed);
        let (learned, width) = (self.passes[0].rows, plan.output().outputs);
        let chunks = plan.dense_chunks(learned);
        let (count, rows, mut forward) =
            (chunks.unwrap_or(threads), self.rows(), self.forward_tasks());
        self.reserve_chunks(count.max(plan.conv_chunks(learned)));
        let Workspace { tape, chunks: all, output_gradient, .. } = self.space;
        let mut tape = plan.tape(tape, rows);
        let tasks = groups(&mut all[..count], threads).enumerate().map(|(thread, group)| {
            let rows = match chunks.and_then(|_| forward.next()) {
                Some(passes) => passes.iter().map(Range::len).sum::<usize>() + GAP,
                None => share(learned, threads, thread).len(),
            };
            (thread, group, tape.take(rows))
        });
        self.team.for_each(threads, tasks, |(thread, group, mut rest)| {
            for (i, chunk) in group {
                let rows = share(learned, count, i);
                let (mut tape, gradient) =
                    (rest.take(rows.len()), &output_gradient[rows.start * width..rows.end * width]);
                plan.dense_backward(weights, gradient, learned, &mut tape, &mut chunk.buffers[0]);
                if chunks.is_some() {
                    let leaves = |bundle: usize| streamed && bundle % threads != thread;
                    plan.chunk_gradient(tape.view(), chunk, threads, leaves);
                }
            }
        });
    }

    /// Moves the weights and the moments by `step`, with the gradient times `clip`.
    pub fn descend(&mut self, step: Step, clip: f32, [weights, first, second]: [&mut [Line]; 3]) {
        let (plan, level, streamed) = (self.plan, self.plan.level, self.streamed);
        let mut rests = [&mut self.space.gradient[..], weights, first, second]
            .map(|buffer| plan.halves(buffer));
        let tasks = plan
            .bundles(self.threads)
            .map(|bundle| rests.each_mut().map(|rest| take(rest, bundle)));
        self.team.for_each(self.threads, tasks, |[gradient, weights, first, second]| {
            for i in (0..2).filter(|&i| !gradient[i].is_empty()) {
                descend(
                    level,
                    step,
                    clip,
                    gradient[i],
                    [weights[i], first[i], second[i]],
                    streamed,
                );
            }
        });
    }
}
