//! The matrix kernels against three loops, over random shapes and shares of zeros.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::cases::{self, Random, assert_close};
use crate::cpu::kernels::bf16::Bf16;
use crate::cpu::kernels::dots::{transposed, wanted_dots};
use crate::cpu::kernels::matrix::{LANES, Line, Matrix, MatrixMut, floats, floats_mut, lines};
use crate::cpu::kernels::product::{Product, Start};

#[derive(Clone)]
struct Owned {
    data: Vec<Line>,
    rows: usize,
    width: usize,
}

impl Owned {
    fn random(rng: &mut Random, [rows, width]: [usize; 2], filled: f64, padding: f32) -> Self {
        let mut data = vec![Line([padding; LANES]); rows * lines(width)];
        for row in data.chunks_mut(lines(width)) {
            floats_mut(row)[..width].fill_with(|| {
                if rng.random_bool(filled) { rng.random_range(-1.0..1.0) } else { 0.0 }
            });
        }
        Self { data, rows, width }
    }

    fn view(&self) -> Matrix<'_> {
        Matrix::new(&self.data, self.rows, self.width, lines(self.width))
    }

    fn view_mut(&mut self) -> MatrixMut<'_> {
        MatrixMut::new(&mut self.data, self.rows, self.width, lines(self.width))
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        floats(self.view().row(row))[column].into()
    }

    fn values(&self) -> Vec<f32> {
        table([self.rows, self.width], |i, j| self.at(i, j) as f32)
    }
}

fn table<T>([rows, width]: [usize; 2], value: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * width).map(|at| value(at / width, at % width)).collect()
}

fn sizes(rng: &mut Random) -> [usize; 3] {
    [(); 3].map(|()| *[3, 18, 70, 280].choose(rng).unwrap()).map(|most| rng.random_range(1..=most))
}

#[test]
fn products_match_three_loops_and_skipping_zeros_changes_no_bit() {
    for seed in 0..300 {
        let rng = &mut cases::random(seed);
        let [rows, depth, width] = sizes(rng);
        let (transposed, relu, start) = (rng.random(), rng.random(), rng.random_range(0..3));
        let filled = *[0.0, 0.05, 0.5, 1.0].choose(rng).unwrap();
        let left = Owned::random(
            rng,
            if transposed { [depth, rows] } else { [rows, depth] },
            filled,
            f32::NAN,
        );
        let [right, bias, before] =
            [depth, 1, rows].map(|rows| Owned::random(rng, [rows, width], 1.0, 0.0));
        let truth = table([rows, width], |i, j| {
            let term = |k| right.at(k, j) * if transposed { left.at(k, i) } else { left.at(i, k) };
            let sum =
                [0.0, bias.at(0, j), before.at(i, j)][start] + (0..depth).map(term).sum::<f64>();
            if relu { sum.max(0.0) } else { sum }
        });
        for level in cases::levels() {
            let [dense, sparse] = [false, true].map(|sparse| {
                let (left, right, mut out) = (left.view(), right.view(), before.clone());
                let start = [Start::Zero, Start::Bias(&bias.data), Start::Keep][start];
                Product { left, transposed, sparse, right, start, relu }.write(
                    level,
                    None,
                    &mut out.view_mut(),
                );
                out.values()
            });
            assert_close(&dense, &truth, 1e-4, &(seed, level));
            assert_eq!(dense, sparse, "{seed} {level:?}");
        }
    }
}

#[test]
fn dots_and_transposes_match_their_definitions() {
    for seed in 0..100 {
        let rng = &mut cases::random(seed);
        let [rows, depth, width] = sizes(rng);
        let [left, right] = [rows, width].map(|rows| Owned::random(rng, [rows, depth], 1.0, 0.0));
        let wanted = Owned::random(rng, [rows, width], 0.5, f32::NAN);
        let truth = table([rows, width], |i, j| {
            let dot: f64 = (0..depth).map(|k| left.at(i, k) * right.at(j, k)).sum();
            if wanted.at(i, j) == 0.0 { 0.0 } else { dot }
        });
        for level in cases::levels() {
            let mut out = wanted.clone();
            wanted_dots(level, left.view(), right.view(), wanted.view(), &mut out.view_mut());
            assert_close(&out.values(), &truth, 1e-4, &(seed, level));

            let mut buffer = Vec::new();
            let out = transposed(level, left.view(), &mut buffer);
            let out = table([depth, rows], |i, j| floats(out.row(i))[j]);
            assert_eq!(out, table([depth, rows], |i, j| left.at(j, i) as f32));
        }
    }
}

#[test]
fn products_in_bfloat16_match_three_loops_over_rounded_numbers() {
    let level = cases::levels()[0];
    let Some(bf16) = Bf16::detect(level) else { return };
    let rounded = |x: f64| {
        let bits = (x as f32).to_bits();
        f64::from(f32::from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000))
    };
    let by_rows = |matrix: &Owned| {
        let mut out =
            Owned::random(&mut cases::random(0), [matrix.rows.div_ceil(2), matrix.width], 1.0, 0.0);
        bf16.pair_rows(matrix.view(), &mut out.view_mut());
        out
    };
    for seed in 0..200 {
        let rng = &mut cases::random(seed);
        let ([rows, depth, width], transposed) = (sizes(rng), seed % 4 == 0);
        let bf16 = if seed % 2 == 0 { bf16.without_amx() } else { bf16 };
        let (relu, start) = (rng.random(), rng.random_range(0..3));
        let filled = *[0.05, 0.5, 1.0].choose(rng).unwrap();
        let left = Owned::random(
            rng,
            if transposed { [depth, rows] } else { [rows, depth] },
            filled,
            f32::NAN,
        );
        let [right, bias, before] =
            [depth, 1, rows].map(|rows| Owned::random(rng, [rows, width], 1.0, 0.0));
        let truth = table([rows, width], |i, j| {
            let term = |k| {
                rounded(right.at(k, j))
                    * rounded(if transposed { left.at(k, i) } else { left.at(i, k) })
            };
            let sum =
                [0.0, bias.at(0, j), before.at(i, j)][start] + (0..depth).map(term).sum::<f64>();
            if relu { sum.max(0.0) } else { sum }
        });
        let (mut buffer, paired, right) = (Vec::new(), by_rows(&left), by_rows(&right));
        let across = bf16.pair_columns(left.view(), &mut buffer);
        let (left, right) = (if transposed { paired.view() } else { across.view() }, right.view());
        let [dense, sparse] = [false, true].map(|sparse| {
            let mut out = before.clone();
            let start = [Start::Zero, Start::Bias(&bias.data), Start::Keep][start];
            Product { left, transposed, sparse, right, start, relu }.write(
                level,
                Some(bf16),
                &mut out.view_mut(),
            );
            out.values()
        });
        assert_close(&dense, &truth, 1e-4, &seed);
        assert_eq!(dense, sparse, "{seed}");
    }
}
