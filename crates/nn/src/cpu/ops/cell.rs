//! The recurrent cell, which is the only op that reads one row of the tape from another.
//!
//! It takes a step of every sequence at once, so that they share one reading of the weights. Their
//! states stand side by side in a small buffer, with the longest sequences first.

use std::cmp::Reverse;
use std::ops::Range;

use fearless_simd::{Level, f32x16, prelude::*};

use super::dense::Dense;
use super::{Columns, Room};
use crate::cpu::kernels::dots::transposed;
use crate::cpu::kernels::matrix::{Line, Matrix, MatrixMut, Span, lines};
use crate::cpu::kernels::product::{BLOCK, Product, Start};
use crate::cpu::kernels::vectorised;
use crate::cpu::stage::Weights;
use crate::exp;

/// A gradient that fades below this on its way back is dropped, before it turns subnormal and slow.
const FADED: f32 = 1e-18;

/// [`Op::Cell`](crate::Op::Cell).
#[derive(Clone, Debug)]
pub struct Cell {
    /// The input's sums. The forward pass leaves the candidates and the two gates in their place.
    pub gates: Columns,
    /// The layer that reads the state before a row. Of its sums, only the candidates' are kept.
    pub recurring: Dense,
    pub link: Span,
    pub out: Columns,
}

#[inline(always)]
fn sigmoid<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    f32x16::splat(x.simd, 1.0) / (exp((-x).max(-20.0).min(20.0)) + 1.0)
}

/// Three runs of `count` lines.
#[inline(always)]
fn thirds(row: &mut [Line], count: usize) -> [&mut [Line]; 3] {
    let (first, rest) = row.split_at_mut(count);
    let (second, rest) = rest.split_at_mut(count);
    [first, second, &mut rest[..count]]
}

/// Lists the rows of each sequence, longest first.
fn find_sequences(links: Matrix, sequences: &mut Vec<Range<usize>>) {
    sequences.clear();
    for row in 0..links.rows() {
        match sequences.last_mut().filter(|_| links.row(row)[0].0[0] != 0.0) {
            Some(latest) => latest.end += 1,
            None => sequences.push(row..row + 1),
        }
    }
    sequences.sort_unstable_by_key(|rows| Reverse(rows.len()));
}

/// Those of `sequences` that have this step.
#[inline(always)]
fn active(sequences: &[Range<usize>], step: usize) -> &[Range<usize>] {
    &sequences[..sequences.partition_point(|rows| rows.len() > step)]
}

impl Cell {
    pub fn forward(&self, level: Level, weights: Weights, tape: &mut MatrixMut, room: &mut Room) {
        let (Dense { stage, input, own }, width) = (&self.recurring, self.out.value.width);
        let [mut gates, mut before, mut recalled, links, mut out] =
            tape.columns([self.gates.value, input.value, own.out, self.link, self.out.value]);
        let Room { buffers: [states, sums, _], sequences, .. } = room;
        let (right, start) =
            (stage.matrix(weights.exact).slice(0..width), Start::Bias(stage.biases(weights)));
        find_sequences(links.view(), sequences);
        for group in sequences.chunks(BLOCK) {
            let mut states = MatrixMut::within(states, group.len(), width);
            for (i, rows) in group.iter().enumerate() {
                states.row(i).copy_from_slice(before.row(rows.start));
            }
            for step in 0..group[0].len() {
                let (active, count) = (active(group, step), lines(width));
                let mut sums = MatrixMut::within(sums, active.len(), 3 * width);
                let left = states.view().slice(0..active.len());
                Product { left, transposed: false, sparse: false, right, start, relu: false }
                    .write(level, None, &mut sums);
                let (states, gates, before, recalled, out) =
                    (&mut states, &mut gates, &mut before, &mut recalled, &mut out);
                vectorised!(level, simd => for (i, rows) in active.iter().enumerate() {
                    let row = rows.start + step;
                    let ([c, z, r], [hc, hz, hr]) = (thirds(gates.row(row), count), thirds(sums.row(i), count));
                    let [state, before, recalled, out] =
                        [states.row(i), before.row(row), recalled.row(row), out.row(row)].map(#[inline(always)] |all| &mut all[..count]);
                    for j in 0..count {
                        let update = sigmoid(z[j].load(simd) + hz[j].load(simd));
                        let reset = sigmoid(r[j].load(simd) + hr[j].load(simd));
                        let sum = reset.mul_add(hc[j].load(simd), c[j].load(simd));
                        let candidate = sigmoid(sum + sum).mul_add(2.0, -1.0);
                        (before[j], recalled[j]) = (state[j], hc[j]);
                        let old = state[j].load(simd);
                        state[j].store((candidate - old).mul_add(update, old));
                        out[j] = state[j];
                        c[j].store(candidate);
                        z[j].store(update);
                        r[j].store(reset);
                    }
                });
            }
        }
    }

    /// Goes from each sequence's last row to its first, adding to each row's gradient that of the next one's state.
    pub fn backward(&self, level: Level, weights: Weights, tape: &mut MatrixMut, room: &mut Room) {
        let (Dense { stage, input, own }, width) = (&self.recurring, self.out.value.width);
        let [mut gates, mut of_gates, before, recalled, mut of_recalled, links, gradient] = tape
            .columns([
                self.gates.value,
                self.gates.gradient,
                input.value,
                own.out,
                own.out_gradient,
                self.link,
                self.out.gradient,
            ]);
        let [before, recalled, gradient] = [&before, &recalled, &gradient].map(MatrixMut::view);
        let Room { buffers: [later, slopes, turned], sequences, .. } = room;
        let right = transposed(level, stage.matrix(weights.exact).slice(0..width), turned);
        find_sequences(links.view(), sequences);
        for group in sequences.chunks(BLOCK) {
            let mut later = MatrixMut::within(later, group.len(), width);
            (0..group.len()).for_each(|i| later.row(i).fill(Line::ZERO));
            for step in (0..group[0].len()).rev() {
                let (active, count) = (active(group, step), lines(width));
                let mut slopes = MatrixMut::within(slopes, active.len(), 3 * width);
                let (later, slopes, gates, of_gates, of_recalled) =
                    (&mut later, &mut slopes, &mut gates, &mut of_gates, &mut of_recalled);
                let (kept, found) = (&mut *later, &mut *slopes);
                vectorised!(level, simd => for (i, rows) in active.iter().enumerate() {
                    let row = rows.start + step;
                    let ([c, z, r], [dc, dz, dr]) = (thirds(gates.row(row), count), thirds(of_gates.row(row), count));
                    let [before, recalled, gradient] =
                        [before, recalled, gradient].map(#[inline(always)] |all| &all.row(row)[..count]);
                    let (kept, [hc, hz, hr]) = (&mut kept.row(i)[..count], thirds(found.row(i), count));
                    let [tc, tz, tr] = thirds(of_recalled.row(row), count);
                    for j in 0..count {
                        let (candidate, update, reset) = (c[j].load(simd), z[j].load(simd), r[j].load(simd));
                        let total = gradient[j].load(simd) + kept[j].load(simd);
                        let total = total.abs().simd_lt(FADED).select(f32x16::splat(simd, 0.0), total);
                        let taken = total * update;
                        let of_sum = taken - taken * candidate * candidate;
                        let of_recalled = of_sum * reset;
                        dc[j].store(of_sum);
                        dz[j].store((total - taken) * update * (candidate - before[j].load(simd)));
                        dr[j].store((of_recalled - of_recalled * reset) * recalled[j].load(simd));
                        kept[j].store(total - taken);
                        hc[j].store(of_recalled);
                        (hz[j], hr[j]) = (dz[j], dr[j]);
                        (tc[j], tz[j], tr[j]) = (hc[j], dz[j], dr[j]);
                    }
                });
                if step > 0 {
                    let (left, start) = (slopes.view(), Start::Keep);
                    Product { left, transposed: false, sparse: false, right, start, relu: false }
                        .write(level, None, &mut later.slice(0..active.len()));
                }
            }
        }
    }
}
