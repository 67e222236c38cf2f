//! `Q(s, a) = V(s) + A(s, a) - mean_b A(s, b)` for each atom (Wang et al. 2016).
//!
//! A row of outputs is `V` and then `A`, as `[1 + action, atom]`.

/// Writes each action's atoms `stride` apart in `combined`. `offsets` has room for one action's.
#[inline(always)]
pub(super) fn combine(
    outputs: &[f32],
    actions: usize,
    stride: usize,
    offsets: &mut [f32],
    combined: &mut [f32],
) {
    let atoms = offsets.len();
    for (row, q) in
        outputs.chunks_exact((1 + actions) * atoms).zip(combined.chunks_exact_mut(actions * stride))
    {
        let (values, advantages) = row.split_at(atoms);
        offsets.fill(0.0);
        for advantages in advantages.chunks_exact(atoms) {
            offsets.iter_mut().zip(advantages).for_each(|(total, advantage)| *total += advantage);
        }
        offsets
            .iter_mut()
            .zip(values)
            .for_each(|(total, value)| *total = value - *total / actions as f32);
        for (q, advantages) in q.chunks_exact_mut(stride).zip(advantages.chunks_exact(atoms)) {
            for ((q, advantage), offset) in q.iter_mut().zip(advantages).zip(&*offsets) {
                *q = advantage + offset;
            }
        }
    }
}

/// Adds to the gradient of a row of outputs what follows from the `slopes` of one action's atoms.
#[inline(always)]
pub(super) fn spread(slopes: &[f32], action: usize, gradient: &mut [f32]) {
    let share = slopes.len() as f32 / (gradient.len() - slopes.len()) as f32;
    for (group, atoms) in gradient.chunks_exact_mut(slopes.len()).enumerate() {
        let weight = if group == 0 { 1.0 } else { f32::from(group == 1 + action) - share };
        atoms.iter_mut().zip(slopes).for_each(|(atom, slope)| *atom += weight * slope);
    }
}

#[test]
fn the_mean_is_over_actions_and_not_over_the_batch() {
    let mut q = [0.0; 4];
    combine(&[1.0, 1.0, 3.0], 2, 1, &mut [0.0], &mut q);
    assert_eq!(q[..2], [0.0, 2.0]);
    combine(&[7.0, 50.0, -50.0, 1.0, 1.0, 3.0], 2, 1, &mut [0.0], &mut q);
    assert_eq!(q, [57.0, -43.0, 0.0, 2.0]);
}
