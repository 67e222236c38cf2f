//! Products in bfloat16, which has the range of an `f32` and 8 of its 24 significant bits.
//!
//! The instruction multiplies two neighbouring terms of a sum at once, and adds both in `f32`. So a
//! *pair* of terms is packed into the place of one float, and the product's tiles then run unchanged
//! over half the depth.
#![expect(unsafe_code, reason = "these instructions have no portable form")]

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_permutexvar_epi16,
};
use std::mem::transmute;

use fearless_simd::{Avx512, Level, f32x16, prelude::*};

use super::arithmetic::Arithmetic;
use super::matrix::{LANES, Line, Matrix, MatrixMut, lines};

/// Proof that the processor has AVX-512 with its bfloat16 instructions.
#[derive(Clone, Copy, Debug)]
pub struct Bf16(Avx512);

impl Bf16 {
    pub fn detect(level: Level) -> Option<Self> {
        level.as_avx512().filter(|_| is_x86_feature_detected!("avx512bf16")).map(Self)
    }

    /// Rounds both lines, and gives the numbers of `low` and then those of `high`.
    #[inline(always)]
    fn round(self, low: f32x16<Avx512>, high: f32x16<Avx512>) -> __m512i {
        // SAFETY: `self` proves that the instruction exists, and any bits are a valid vector.
        unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high.into(), low.into())) }
    }

    /// Pairs each even column with the next. An odd last one is paired with zero.
    pub fn pair_columns<'a>(self, matrix: Matrix, buffer: &'a mut Vec<Line>) -> MatrixMut<'a> {
        let mut out = MatrixMut::within(buffer, matrix.rows(), matrix.width().div_ceil(2));
        let (simd, whole, rest) =
            (self.0, matrix.width() / (2 * LANES), matrix.width() % (2 * LANES));
        self.apart(
            #[inline(always)]
            || {
                let (zero, lanes) =
                    (f32x16::splat(simd, 0.0), f32x16::from_fn(simd, |lane| lane as f32));
                for i in 0..matrix.rows() {
                    let (row, out) = (matrix.row(i), out.row(i));
                    for ([low, high], out) in row.as_chunks().0.iter().zip(&mut out[..whole]) {
                        *out = bytemuck::cast(self.round(low.load(simd), high.load(simd)));
                    }
                    if rest > 0 {
                        // The padding may hold anything.
                        let [low, high] = [0, 1].map(
                            #[inline(always)]
                            |j| {
                                let line = row.get(2 * whole + j).unwrap_or(&Line::ZERO).load(simd);
                                lanes.simd_lt(rest as f32 - (j * LANES) as f32).select(line, zero)
                            },
                        );
                        out[whole] = bytemuck::cast(self.round(low, high));
                    }
                }
            },
        );
        out
    }

    /// Pairs each even row with the next. An odd last one is paired with zeros.
    pub fn pair_rows(self, matrix: Matrix, out: &mut MatrixMut) {
        let interleave: [u16; 32] = std::array::from_fn(|i| (i / 2 + i % 2 * LANES) as u16);
        self.apart(
            #[inline(always)]
            || {
                for i in 0..matrix.rows().div_ceil(2) {
                    let odd = if 2 * i + 1 < matrix.rows() { matrix.row(2 * i + 1) } else { &[] };
                    let pairs =
                        matrix.row(2 * i).iter().zip(&mut out.row(i)[..lines(matrix.width())]);
                    for (j, (even, out)) in pairs.enumerate() {
                        let halves = self.round(
                            even.load(self.0),
                            odd.get(j).unwrap_or(&Line::ZERO).load(self.0),
                        );
                        // SAFETY: `self` proves that the instruction exists.
                        *out = bytemuck::cast(unsafe {
                            _mm512_permutexvar_epi16(bytemuck::cast(interleave), halves)
                        });
                    }
                }
            },
        );
    }
}

impl Arithmetic for Bf16 {
    type S = Avx512;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn mul_add(
        self,
        left: f32x16<Avx512>,
        right: f32x16<Avx512>,
        sum: f32x16<Avx512>,
    ) -> f32x16<Avx512> {
        // SAFETY: `self` proves that the instruction exists, and any bits are a valid vector.
        let sum = unsafe {
            let (left, right) = (
                transmute::<__m512, __m512bh>(left.into()),
                transmute::<__m512, __m512bh>(right.into()),
            );
            _mm512_dpbf16_ps(sum.into(), left, right)
        };
        sum.simd_into(self.0)
    }

    #[inline(always)]
    fn apart<T>(self, body: impl FnOnce() -> T) -> T {
        // These are the features of `Avx512`, whose functions can then be inlined here, and one more.
        #[inline(never)]
        #[target_feature(
            enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,\
            avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,\
            gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,\
            xsaves,avx512bf16"
        )]
        fn run<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` proves that the processor has them all.
        unsafe { run(body) }
    }
}
