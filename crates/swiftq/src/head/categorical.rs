//! C51 (Bellemare et al. 2017): the chances of evenly spaced returns.

use super::sum;

/// The returns that the atoms stand for.
#[derive(Clone, Copy)]
pub(super) struct Support {
    low: f32,
    gap: f32,
}

/// Turns logits into probabilities.
pub(super) fn softmax(logits: &mut [f32]) -> &[f32] {
    let top = logits.iter().fold(f32::MIN, |top, &logit| top.max(logit));
    // The floor keeps probabilities, and gradients made from them, clear of slow subnormal numbers.
    logits.iter_mut().for_each(|logit| *logit = (*logit - top).clamp(-30.0, 0.0).exp());
    let scale = sum(logits.iter().copied()).recip();
    logits.iter_mut().for_each(|logit| *logit *= scale);
    logits
}

impl Support {
    pub(super) fn new(low: f32, high: f32, atoms: usize) -> Self {
        Self { low, gap: (high - low) / (atoms - 1) as f32 }
    }

    fn value(self, atom: usize) -> f32 {
        self.low + self.gap * atom as f32
    }

    pub(super) fn mean(self, probabilities: &[f32]) -> f32 {
        sum(probabilities.iter().enumerate().map(|(atom, p)| p * self.value(atom)))
    }

    /// The distribution of `r + γ Z`, each outcome's chance split between its two nearest atoms.
    /// `next` is the distribution of `Z`, or `None` where nothing follows.
    pub(super) fn project(
        self,
        reward: f32,
        discount: f32,
        next: Option<&[f32]>,
        target: &mut [f32],
    ) {
        target.fill(0.0);
        let last = target.len() - 1;
        for (atom, p) in next.unwrap_or(&[1.0]).iter().enumerate() {
            let place = ((reward + discount * self.value(atom) - self.low) / self.gap)
                .clamp(0.0, last as f32);
            let below = (place as usize).min(last - 1);
            let share = place - below as f32;
            target[below] += p * (1.0 - share);
            target[below + 1] += p * share;
        }
    }
}

/// The cross-entropy `-Σ target log p`. Its slope for each logit is `p - target`.
pub(super) fn loss(probabilities: &[f32], target: &[f32], slopes: &mut [f32]) -> f32 {
    let pairs = || probabilities.iter().zip(target);
    slopes.iter_mut().zip(pairs()).for_each(|(slope, (p, target))| *slope = p - target);
    -sum(pairs().filter(|&(_, &target)| target != 0.0).map(|(p, target)| target * p.ln()))
}

#[test]
fn outcomes_are_split_between_neighbours_and_held_within_the_support() {
    let (support, mut target) = (Support::new(0.0, 4.0, 3), [0.0; 3]);
    // The atoms 0, 2 and 4 move to 2.5, 3.5 and 4.5.
    support.project(2.5, 0.5, Some(&[0.5, 0.25, 0.25]), &mut target);
    assert_eq!(target, [0.0, 0.4375, 0.5625]);
    // An outcome exactly on an atom keeps all its chance.
    support.project(2.0, 0.0, None, &mut target);
    assert_eq!(target, [0.0, 1.0, 0.0]);
    let mut slopes = [0.0; 3];
    assert_eq!(loss(&[0.25, 0.5, 0.25], &target, &mut slopes), 2f32.ln());
    assert_eq!(slopes, [0.25, -0.5, 0.25]);
    assert_eq!(support.mean(softmax(&mut [7.0, 7.0, 7.0])), 2.0);
}
