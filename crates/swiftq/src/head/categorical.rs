//! C51 (Bellemare et al. 2017): the chances of evenly spaced returns.

use fearless_simd::{f32x16, prelude::*};

use super::lanes::{LANES, exp, indices, ln, vectors};

/// The returns that the atoms stand for.
#[derive(Clone, Copy)]
pub(super) struct Support {
    low: f32,
    gap: f32,
    atoms: usize,
}

impl Support {
    #[inline]
    pub(super) fn new(low: f32, high: f32, atoms: usize) -> Self {
        Self { low, gap: (high - low) / (atoms - 1) as f32, atoms }
    }

    /// Turns logits into probabilities, and gives the mean return.
    #[inline(always)]
    pub(super) fn softmax<S: Simd>(self, simd: S, logits: &mut [f32]) -> f32 {
        let (count, zero) = (self.atoms as f32, f32x16::splat(simd, 0.0));
        let mut top = f32x16::splat(simd, f32::MIN);
        for (index, logit) in vectors(simd, logits) {
            top = index.simd_lt(count).select(top.max(logit), top);
        }
        let (top, mut total, mut moment) = (top.reduce_max(), zero, zero);
        for (i, chunk) in logits.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let (index, below) = (indices(simd, i), f32x16::load_array_ref(simd, chunk) - top);
            // The floor keeps probabilities, and gradients made from them, clear of slow subnormal
            // numbers. Unlike `max`, it keeps a NaN.
            let below = below.simd_lt(-30.0).select(zero - 30.0, below);
            let weight = index.simd_lt(count).select(exp(below), zero);
            (total, moment) = (total + weight, weight.mul_add(index, moment));
            weight.store_array(chunk);
        }
        let scale = total.reduce_sum().recip();
        for chunk in logits.as_chunks_mut::<LANES>().0 {
            (f32x16::load_array_ref(simd, chunk) * scale).store_array(chunk);
        }
        self.low + self.gap * moment.reduce_sum() * scale
    }

    /// The distribution of `r + γ Z`, each outcome's chance split between its two nearest atoms:
    /// `target_i = Σ_j p_j max(0, 1 - |place_j - i|)`. `next` is the distribution of `Z`, or `None`
    /// where nothing follows. `places` is room to work in.
    #[inline(always)]
    pub(super) fn project<S: Simd>(
        self,
        simd: S,
        [reward, discount]: [f32; 2],
        next: Option<&[f32]>,
        places: &mut [f32],
        target: &mut [f32],
    ) {
        let (first, last) =
            ((reward + (discount - 1.0) * self.low) / self.gap, (self.atoms - 1) as f32);
        for (i, chunk) in places.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            indices(simd, i).mul_add(discount, first).max(0.0).min(last).store_array(chunk);
        }
        let chances = next.map_or(&[1.0][..], |next| &next[..self.atoms]);
        for (i, chunk) in target.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            // The places rise, so those within reach of this vector are one run of them.
            let (mut start, mut end, edge) = (0, 0, (i * LANES) as i32 as f32);
            for (_, place) in vectors(simd, places) {
                start += place.simd_le(edge - 1.0).to_bitmask().count_ones() as usize;
                end += place.simd_lt(edge + LANES as f32).to_bitmask().count_ones() as usize;
            }
            let (index, mut sum) = (indices(simd, i), f32x16::splat(simd, 0.0));
            for j in start..end.min(chances.len()) {
                sum = (-(index - places[j]).abs() + 1.0).max(0.0).mul_add(chances[j], sum);
            }
            sum.store_array(chunk);
        }
    }
}

/// The cross-entropy `-Σ target log p`. Its slope for each logit is `p - target`.
#[inline(always)]
pub(super) fn loss<S: Simd>(
    simd: S,
    probabilities: &[f32],
    target: &[f32],
    slopes: &mut [f32],
) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    let pairs = vectors(simd, probabilities).zip(vectors(simd, target));
    for (((_, p), (_, target)), slopes) in pairs.zip(slopes.as_chunks_mut().0) {
        (p - target).store_array(slopes);
        sum = target.mul_add(ln(p.max(f32::MIN_POSITIVE)), sum);
    }
    -sum.reduce_sum()
}

#[cfg(test)]
mod tests {
    use super::super::lanes::{padded, vectorised};
    use super::*;

    fn projected(support: Support, reward: f32, discount: f32, next: Option<&[f32]>) -> Vec<f32> {
        let [mut places, mut target] = [(); 2].map(|()| padded(&vec![9.0; support.atoms]));
        vectorised!(simd => support.project(simd, [reward, discount], next, &mut places, &mut target));
        target
    }

    #[test]
    fn outcomes_are_split_between_neighbours_and_held_within_the_support() {
        let support = Support::new(0.0, 4.0, 3);
        // The atoms 0, 2 and 4 move to 2.5, 3.5 and 4.5.
        assert_eq!(
            projected(support, 2.5, 0.5, Some(&[0.5, 0.25, 0.25])),
            padded(&[0.0, 0.4375, 0.5625])
        );
        // An outcome exactly on an atom keeps all its chance.
        let (target, mut slopes) = (projected(support, 2.0, 0.0, None), [0.0; LANES]);
        assert_eq!(target, padded(&[0.0, 1.0, 0.0]));
        assert_eq!(
            vectorised!(simd => loss(simd, &padded(&[0.25, 0.5, 0.25]), &target, &mut slopes)),
            2f32.ln()
        );
        assert_eq!(slopes[..], padded(&[0.25, -0.5, 0.25]));
        assert_eq!(vectorised!(simd => support.softmax(simd, &mut padded(&[7.0; 3]))), 2.0);
    }

    #[test]
    fn a_long_support_is_projected_as_by_one_atom_at_a_time() {
        let (support, next) = (Support::new(-10.0, 10.0, 51), [1.0 / 51.0; 51]);
        for (reward, discount) in [(0.3, 0.99), (-7.7, 0.5), (25.0, 1.0), (-4.0, 1.0), (2.6, 0.01)]
        {
            let mut expected = [0.0; 52];
            for (atom, chance) in next.iter().enumerate() {
                let place = ((reward + discount * (0.4 * atom as f32 - 10.0) + 10.0) / 0.4)
                    .clamp(0.0, 50.0);
                expected[place as usize] += chance * (1.0 - place.fract());
                expected[place as usize + 1] += chance * place.fract();
            }
            let target = projected(support, reward, discount, Some(&next));
            assert!(target.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{target:?}");
        }
    }
}
