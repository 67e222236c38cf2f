//! The phases of an update, each of which hands out tasks as a [`Division`] says.

use std::array::from_fn;
use std::ops::Range;
use std::slice::from_ref;

use super::division::{Division, share};
use super::kernels::cache::stream;
use super::kernels::elementwise::{add, descend};
use super::kernels::matrix::{Line, Matrix, grown};
use super::layout::{Piece, take};
use super::ops::Room;
use super::ops::embed::EmbeddingGradient;
use super::pool::ThreadPool;
use super::program::{Chunk, Program};
use super::stage::Weights;
use crate::{EmbeddingStep, Inputs, LossFn, OptimizerStep, Outputs};

/// The memory of an update, kept for the next one.
#[derive(Default)]
pub struct Workspace {
    tape: Vec<Line>,
    outputs: [Vec<f32>; 3],
    output_gradient: Vec<f32>,
    /// Those of the learned rows, then one for each share of the other rows.
    chunks: Vec<Chunk>,
    /// One for each task that has no chunk.
    rooms: Vec<Room>,
    gradient: Vec<Line>,
    table_gradient: EmbeddingGradient,
    /// The gradient's sum of squares in each piece.
    squares: Vec<f32>,
}

pub struct Update<'a> {
    pub program: &'a Program,
    /// The learned rows, the other online rows, and the target rows.
    pub passes: [Inputs<'a>; 3],
    pub division: Division,
    pub space: &'a mut Workspace,
    pub pool: &'a mut ThreadPool,
    /// Whether what another thread will read goes straight to memory.
    pub streamed: bool,
}

/// Removes the first `len` items from `rest`.
fn front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).unwrap_or_default()
}

/// Each thread's share of the chunks, with their indices.
fn deal(
    mut chunks: &mut [Chunk],
    threads: usize,
) -> impl Iterator<Item = impl Iterator<Item = (usize, &mut Chunk)>> {
    let count = chunks.len();
    (0..threads).map(move |thread| {
        let own = share(count, threads, thread);
        own.clone().zip(front(&mut chunks, own.len()))
    })
}

impl Update<'_> {
    /// Runs each pass by its own weights.
    pub fn forward(&mut self, weights: [Weights; 3]) {
        let Division { threads, conv_chunks, .. } = self.division;
        let bundles = self.program.layout.bundle_count(threads, 1);
        if self.space.rooms.len() < bundles {
            self.space.rooms.resize_with(bundles, Room::default);
        }
        let count = self.division.dense_chunks().max(conv_chunks + 2 * threads);
        if self.space.chunks.len() < count {
            self.space.chunks.resize_with(count, Chunk::default);
        }
        if self.program.convs > 0 {
            self.convolve(weights);
        }
        self.dense_forward(weights);
    }

    /// Each thread takes a share of each pass: whole chunks of the learned rows, and one of the others.
    fn convolve(&mut self, weights: [Weights; 3]) {
        let (program, passes, threads) = (self.program, self.passes, self.division.threads);
        let counts = [self.division.conv_chunks, threads, threads];
        let mut tape = program.tape(&mut self.space.tape, self.division.tape_rows());
        let mut chunks = &mut self.space.chunks[..];
        let shares = (0..3).flat_map(|pass| (0..threads).map(move |thread| (pass, thread)));
        let tasks = shares.map(|(pass, thread)| {
            let own = share(counts[pass], threads, thread);
            let rows = own.clone().map(move |chunk| share(passes[pass].rows, counts[pass], chunk));
            let tape = tape.take(rows.clone().map(|rows| rows.len()).sum());
            (pass, tape, rows.zip(front(&mut chunks, own.len())))
        });
        self.pool.for_each(threads, tasks, |(pass, mut tape, chunks)| {
            for (rows, chunk) in chunks {
                let (mut tape, inputs) = (tape.take(rows.len()), program.rows(passes[pass], rows));
                program.convolve(weights[pass], inputs, pass == 0, chunk, &mut tape);
            }
        });
    }

    fn dense_forward(&mut self, weights: [Weights; 3]) {
        let (program, passes, division) = (self.program, self.passes, self.division);
        let (mut tape, width) =
            (program.tape(&mut self.space.tape, division.tape_rows()), program.output_width);
        for (outputs, rows) in self.space.outputs.iter_mut().zip(division.rows) {
            outputs.resize(rows * width, 0.0);
        }
        let mut outputs = self.space.outputs.each_mut().map(|outputs| &mut outputs[..]);
        let mut by_pass =
            (!division.is_by_chunks()).then(|| division.rows.map(|rows| tape.take(rows)));
        let tasks =
            self.space.rooms[..division.threads].iter_mut().enumerate().map(|(thread, room)| {
                let rows = division.forward_rows(program, passes, thread);
                let tapes: [_; 3] = from_fn(|pass| {
                    by_pass
                        .as_mut()
                        .map_or(&mut tape, |tapes| &mut tapes[pass])
                        .take(rows[pass].len())
                });
                tape.take(division.gap());
                let out: [_; 3] =
                    from_fn(|pass| front(&mut outputs[pass], rows[pass].len() * width));
                (rows, tapes, out, room)
            });
        self.pool.for_each(division.threads, tasks, |(rows, mut tapes, out, room)| {
            for (pass, (rows, tape)) in rows.into_iter().zip(&mut tapes).enumerate() {
                program.load(weights[pass], program.rows(passes[pass], rows), tape);
            }
            let [mut learned, mut others, targets] =
                tapes.each_mut().map(|tape| tape.slice(0..tape.rows()));
            // Rows that are neighbours share one reading of the weights.
            if std::ptr::eq(weights[0].exact, weights[1].exact) {
                learned.absorb(&mut others);
            }
            for (weights, mut tape) in weights.into_iter().zip([learned, others, targets]) {
                if tape.rows() > 0 {
                    program.forward(weights, None, &mut tape, room);
                }
            }
            tapes.iter().zip(out).for_each(|(tape, out)| program.store(tape.view(), out));
        });
    }

    /// Asks `loss` for the gradient of the outputs, and says whether it gave a finite one.
    pub fn apply(&mut self, loss: LossFn) -> bool {
        let Workspace { outputs: [learned, online, target], output_gradient, .. } = self.space;
        output_gradient.clear();
        output_gradient.resize(learned.len(), 0.0);
        loss(Outputs { learned, online, target }, output_gradient)
            && output_gradient.iter().fold(true, |all, value| all & value.is_finite())
    }

    /// Finds the gradient of every parameter, and returns its norm.
    pub fn backward(&mut self, weights: Weights, noise: &[f32]) -> f32 {
        self.dense_backward(weights);
        if self.program.convs > 0 {
            self.convolve_backward(weights);
        }
        self.complete_gradient(noise);
        let table = self.program.lookup.as_ref().map(|lookup| {
            let tape = self.program.tape(&mut self.space.tape, self.division.rows[0]);
            lookup.gradient(
                self.program.level,
                self.passes[0].codes,
                tape.view(),
                &mut self.space.table_gradient,
            )
        });
        self.space
            .squares
            .iter()
            .chain(&table)
            .map(|&squares| f64::from(squares))
            .sum::<f64>()
            .sqrt() as f32
    }

    fn dense_backward(&mut self, weights: Weights) {
        let Self { program, passes, division, streamed, .. } = *self;
        let (threads, count, learned) =
            (division.threads, division.dense_chunks(), division.rows[0]);
        let Workspace { tape, chunks, output_gradient, .. } = self.space;
        let mut tape = program.tape(tape, division.tape_rows());
        let tasks = deal(&mut chunks[..count], threads).enumerate();
        let rows_of = |chunk: usize| program.whole(passes[0], share(learned, count, chunk));
        let tasks = tasks.map(|(thread, chunks)| {
            // The rows of the tape from this thread's first learned row to the next thread's.
            let span = match division.is_by_chunks() {
                true => division.forward_rows(program, passes, thread).iter().map(Range::len).sum(),
                false => rows_of(thread).len(),
            };
            (thread, chunks, tape.take(span + division.gap()))
        });
        self.pool.for_each(threads, tasks, |(thread, chunks, mut rest)| {
            for (i, chunk) in chunks {
                let (rows, width) = (rows_of(i), program.output_width);
                let (mut tape, gradient) =
                    (rest.take(rows.len()), &output_gradient[rows.start * width..rows.end * width]);
                program.backward(weights, gradient, learned, &mut tape, chunk);
                if division.is_by_chunks() {
                    let is_for_another = |bundle: usize| streamed && bundle % threads != thread;
                    chunk_gradient(program, tape.view(), chunk, threads, is_for_another);
                }
            }
        });
    }

    fn convolve_backward(&mut self, weights: Weights) {
        let (program, Division { rows: [learned, ..], threads, conv_chunks, .. }) =
            (self.program, self.division);
        let tape = program.tape(&mut self.space.tape, learned);
        let tasks = deal(&mut self.space.chunks[..conv_chunks], threads);
        self.pool.for_each(threads, tasks, |chunks| {
            for (i, chunk) in chunks {
                program.convolve_backward(
                    weights,
                    tape.view().slice(share(learned, conv_chunks, i)),
                    chunk,
                );
            }
        });
    }

    /// Adds up the chunks' gradients, finds the rest, and takes the sum of squares of each piece.
    fn complete_gradient(&mut self, noise: &[f32]) {
        let (program, layout, division) = (self.program, &self.program.layout, self.division);
        let Workspace { tape, chunks, rooms, gradient, squares, .. } = self.space;
        let chunks = &chunks[..if division.is_by_chunks() {
            division.dense_chunks()
        } else {
            division.conv_chunks
        }];
        let tape = program.tape(tape, division.rows[0]);
        squares.resize(layout.pieces.len(), 0.0);
        let (mut gradient, mut squares) =
            (layout.halves(grown(gradient, layout.layers())), &mut squares[..]);
        let bundles = layout.bundles(division.threads, division.pieces_at_once());
        let tasks = bundles
            .map(|bundle| (bundle, take(&mut gradient, bundle), front(&mut squares, bundle.len())));
        self.pool.for_each(
            division.threads,
            tasks.zip(rooms),
            |((bundle, mut rest, squares), room)| {
                let mut squares = squares.iter_mut();
                for (joined, pieces) in layout.joined(bundle, division.pieces_at_once()) {
                    let out = &mut rest[0][..joined.lines.len()];
                    if joined.stage < program.convs || division.is_by_chunks() {
                        add_chunks(program, &joined, chunks, out);
                    } else {
                        program.dense_gradient(&joined, tape.view(), out, room);
                    }
                    for (piece, squares) in pieces.iter().zip(&mut squares) {
                        let out = take(&mut rest, from_ref(piece));
                        *squares = layout.finish_gradient(program.level, piece, noise, out);
                    }
                }
            },
        );
    }

    /// Moves the weights and the moments by `step`, with the gradient times `clip`. If `paired` is
    /// not empty, it gets the new weights in bfloat16 while they are still in the cache.
    pub fn descend(
        &mut self,
        step: OptimizerStep,
        clip: f32,
        [weights, first, second]: [&mut [Line]; 3],
        mut paired: &mut [Line],
    ) {
        let (layout, level) = (&self.program.layout, self.program.level);
        let streamed = self.streamed && paired.is_empty();
        let mut rests = [&mut self.space.gradient[..], weights, first, second]
            .map(|buffer| layout.halves(buffer));
        let tasks =
            layout.bundles(self.division.threads, self.division.pieces_at_once()).map(|bundle| {
                (
                    bundle,
                    rests.each_mut().map(|rest| take(rest, bundle)),
                    layout.take_paired(&mut paired, bundle),
                )
            });
        self.pool.for_each(self.division.threads, tasks, |(bundle, mut rests, mut paired)| {
            for pieces in bundle.chunks(if paired.is_empty() { usize::MAX } else { 1 }) {
                let [gradient, weights, first, second] =
                    rests.each_mut().map(|rest| take(rest, pieces));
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
                layout.pair(&pieces[0], weights[0], layout.take_paired(&mut paired, pieces));
            }
        });
    }

    /// The same for the table, given whole buffers of weights and second moments.
    pub fn descend_table(
        &mut self,
        step: impl FnOnce() -> EmbeddingStep,
        clip: f32,
        buffers: [&mut [Line]; 2],
    ) {
        if let Some(lookup) = &self.program.lookup {
            let tables = buffers
                .map(|buffer| buffer.get_mut(self.program.layout.layers()..).unwrap_or_default());
            lookup.descend(self.program.level, step(), clip, &self.space.table_gradient, tables);
        }
    }
}

/// Writes the gradient that a chunk's rows give a dense network.
///
/// A bundle that another thread will add up is computed aside and then copied straight to memory.
/// Writing it in place would first have to take its lines back from that thread's cache.
fn chunk_gradient(
    program: &Program,
    tape: Matrix,
    chunk: &mut Chunk,
    threads: usize,
    is_for_another: impl Fn(usize) -> bool,
) {
    let [gradient, staged] =
        [&mut chunk.gradient, &mut chunk.staged].map(|buffer| grown(buffer, program.layout.means));
    for (i, bundle) in program.layout.bundles(threads, 1).enumerate() {
        let out = if is_for_another(i) { &mut *staged } else { &mut *gradient };
        for piece in bundle {
            program.dense_gradient(piece, tape, &mut out[piece.lines.clone()], &mut chunk.room);
        }
        if let (true, Some(first), Some(last)) = (is_for_another(i), bundle.first(), bundle.last())
        {
            let lines = first.lines.start..last.lines.end;
            stream(program.level, &staged[lines.clone()], &mut gradient[lines]);
        }
    }
}

/// Writes the sum of the chunks' gradients for a piece.
fn add_chunks(program: &Program, piece: &Piece, chunks: &[Chunk], out: &mut [Line]) {
    let mut parts = chunks.iter().map(|chunk| &chunk.gradient[piece.lines.clone()]);
    match (parts.next(), parts.next()) {
        (Some(one), Some(other)) => add(program.level, Some(one), other, out),
        (Some(only), None) => out.copy_from_slice(only),
        (None, _) => out.fill(Line::ZERO),
    }
    parts.for_each(|part| add(program.level, None, part, out));
}
