//! `Q(s, a) = V(s) + A(s, a) - mean_b A(s, b)` for each atom (Wang et al. 2016).
//!
//! A row of outputs is `V` and then `A`, as `[1 + action, atom]`.

pub(super) fn combine(outputs: &[f32], actions: usize, atoms: usize, combined: &mut Vec<f32>) {
    let width = actions * atoms;
    combined.resize(outputs.len() / (width + atoms) * width, 0.0);
    for (row, q) in outputs.chunks_exact(width + atoms).zip(combined.chunks_exact_mut(width)) {
        let (values, advantages) = row.split_at(atoms);
        for (atom, value) in values.iter().enumerate() {
            let total: f32 = (0..actions).map(|action| advantages[action * atoms + atom]).sum();
            let offset = value - total / actions as f32;
            for index in (0..actions).map(|action| action * atoms + atom) {
                q[index] = advantages[index] + offset;
            }
        }
    }
}

/// Turns the `slopes` of one action's combined atoms into the gradient of a zeroed row of outputs.
pub(super) fn spread(slopes: &[f32], action: usize, gradient: &mut [f32]) {
    let (values, advantages) = gradient.split_at_mut(slopes.len());
    let share = slopes.len() as f32 / advantages.len() as f32;
    values.copy_from_slice(slopes);
    for (other, atoms) in advantages.chunks_exact_mut(slopes.len()).enumerate() {
        let weight = f32::from(other == action) - share;
        atoms.iter_mut().zip(slopes).for_each(|(atom, slope)| *atom = weight * slope);
    }
}

#[test]
fn the_mean_is_over_actions_and_not_over_the_batch() {
    let mut q = Vec::new();
    combine(&[1.0, 1.0, 3.0], 2, 1, &mut q);
    assert_eq!(q, [0.0, 2.0]);
    combine(&[7.0, 50.0, -50.0, 1.0, 1.0, 3.0], 2, 1, &mut q);
    assert_eq!(q, [57.0, -43.0, 0.0, 2.0]);
}
