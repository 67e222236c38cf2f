//! Products in bfloat16, which has the range of an `f32` and 8 of its 24 significant bits.
//!
//! The instruction multiplies two neighbouring terms of a sum at once, and adds both in `f32`. So a
//! *pair* of terms is packed into the place of one float, and the product's tiles then run unchanged
//! over half the depth.
#![expect(unsafe_code, reason = "these instructions have no portable form")]

use std::arch::asm;
use std::arch::x86_64::{
    __cpuid_count, __m128i, __m512, __m512bh, __m512i, _mm512_cvtepi32_ps, _mm512_cvtepu8_epi32,
    _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_permutexvar_epi16, CpuidResult,
};
use std::mem::transmute;
use std::sync::LazyLock;

use fearless_simd::{Avx512, Level, f32x16, prelude::*, u16x32};

use super::arithmetic::Arithmetic;
use super::matrix::{LANES, Line, Matrix, MatrixMut, grown, lines};

/// Proof that the processor has AVX-512 with its bfloat16 instructions.
#[derive(Clone, Copy, Debug)]
pub struct Bf16 {
    simd: Avx512,
    /// Whether this process may use the matrix unit too.
    has_amx: bool,
}

/// Whether there is a matrix unit for bfloat16, which Linux lets a process use once it has asked.
fn request_amx() -> bool {
    const TILES_AND_BF16: u32 = 1 << 24 | 1 << 22;
    if !cfg!(target_os = "linux") || cpuid(7).edx & TILES_AND_BF16 != TILES_AND_BF16 {
        return false;
    }
    let error: isize;
    // SAFETY: this is `arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)`, which touches no memory.
    unsafe {
        asm!(
            "syscall", inlateout("rax") 158isize => error, in("rdi") 0x1023usize, in("rsi") 18usize,
            lateout("rcx") _, lateout("r11") _, options(nostack)
        );
    }
    error == 0
}

#[allow(unused_unsafe, reason = "older compilers call this unsafe")]
fn cpuid(leaf: u32) -> CpuidResult {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { __cpuid_count(leaf, 0) }
}

impl Bf16 {
    pub fn detect(level: Level) -> Option<Self> {
        static HAS_AMX: LazyLock<bool> = LazyLock::new(request_amx);
        let simd = level.as_avx512().filter(|_| is_x86_feature_detected!("avx512bf16"))?;
        Some(Self { simd, has_amx: *HAS_AMX })
    }

    pub fn has_amx(self) -> bool {
        self.has_amx
    }

    /// The same processor, multiplying in its vector registers alone.
    #[cfg(test)]
    pub fn without_amx(self) -> Self {
        Self { has_amx: false, ..self }
    }

    /// Whether it beats `f32`. Intel's vector instruction has half the rate of a plain multiply-add.
    pub fn is_fast(self) -> bool {
        static IS_AMD: LazyLock<bool> = LazyLock::new(|| cpuid(0).ebx.to_le_bytes() == *b"Auth");
        self.has_amx || *IS_AMD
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
            (self.simd, matrix.width() / (2 * LANES), matrix.width() % (2 * LANES));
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
                        let (low, high) =
                            (&row[2 * whole], row.get(2 * whole + 1).unwrap_or(&Line::ZERO));
                        let low = lanes.simd_lt(rest as f32).select(low.load(simd), zero);
                        let high = (lanes + LANES as f32)
                            .simd_lt(rest as f32)
                            .select(high.load(simd), zero);
                        out[whole] = bytemuck::cast(self.round(low, high));
                    }
                }
            },
        );
        out
    }

    /// Rounds each byte times `scale`.
    pub fn round_bytes(self, bytes: &[u8], scale: f32, buffer: &mut Vec<Line>) {
        let (simd, out) = (self.simd, grown(buffer, bytes.len().div_ceil(2 * LANES)));
        let (whole, rest) = bytes.as_chunks::<{ 2 * LANES }>();
        let mut last = [0; 2 * LANES];
        last[..rest.len()].copy_from_slice(rest);
        self.apart(
            #[inline(always)]
            || {
                for (i, out) in out.iter_mut().enumerate() {
                    let [low, high]: [__m128i; 2] = bytemuck::cast(*whole.get(i).unwrap_or(&last));
                    // SAFETY: `self` proves that the instructions exist.
                    let (low, high): (f32x16<_>, f32x16<_>) = unsafe {
                        (
                            _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(low)).simd_into(simd),
                            _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(high)).simd_into(simd),
                        )
                    };
                    *out = bytemuck::cast(self.round(low * scale, high * scale));
                }
            },
        );
    }

    /// Given a matrix with its columns paired, writes it with its rows paired.
    pub fn regroup(self, paired: Matrix, out: &mut MatrixMut) {
        let simd = self.simd;
        self.apart(
            #[inline(always)]
            || {
                for i in 0..out.rows() {
                    let odd = if 2 * i + 1 < paired.rows() { paired.row(2 * i + 1) } else { &[] };
                    for (j, out) in out.row(i).chunks_mut(2).enumerate() {
                        let (even, odd) =
                            (&paired.row(2 * i)[j], odd.get(j).unwrap_or(&Line::ZERO));
                        let even: u16x32<_> = even.load(simd).bitcast();
                        let (low, high) = even.interleave(odd.load(simd).bitcast::<u16x32<_>>());
                        out[0].store(low.bitcast::<f32x16<_>>());
                        if let Some(out) = out.get_mut(1) {
                            out.store(high.bitcast::<f32x16<_>>());
                        }
                    }
                }
            },
        );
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
                            even.load(self.simd),
                            odd.get(j).unwrap_or(&Line::ZERO).load(self.simd),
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
        self.simd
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
        sum.simd_into(self.simd)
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
