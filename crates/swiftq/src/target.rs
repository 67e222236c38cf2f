//! What a Q-value should have been. An empty mask means that every action is legal.

/// The first legal action with the greatest value, or `None` if none is legal.
#[inline]
pub(crate) fn best_action(values: &[f32], mask: &[bool]) -> Option<usize> {
    let mut legal = (0..values.len()).filter(|&action| is_legal(mask, action));
    let first = legal.next()?;
    let better = |best: (usize, f32), action| {
        std::hint::select_unpredictable(values[action] > best.1, (action, values[action]), best)
    };
    Some(legal.fold((first, values[first]), better).0)
}

#[inline]
pub(crate) fn is_legal(mask: &[bool], action: usize) -> bool {
    mask.get(action).is_none_or(|&legal| legal)
}

/// The action whose value a target uses, or `None` where nothing follows. The discount is looked
/// at first, because a terminal state may have no legal action.
#[inline]
pub(crate) fn next_action(discount: f32, choosing: &[f32], mask: &[bool]) -> Option<usize> {
    if discount == 0.0 { None } else { best_action(choosing, mask) }
}

/// `y = r + γ Q_valuing(s', argmax_a Q_choosing(s', a))`.
///
/// With the same values twice this is Q-learning (Watkins 1989) and DQN (Mnih et al. 2015). With
/// the online network's for choosing, it is Double DQN (van Hasselt et al. 2016).
#[inline]
pub(crate) fn td_target(
    reward: f32,
    discount: f32,
    choosing: &[f32],
    valuing: &[f32],
    mask: &[bool],
) -> f32 {
    next_action(discount, choosing, mask)
        .map_or(reward, |action| reward + discount * valuing[action])
}

/// The widest shortfall that counts. An action far below the best is in no danger of being taken for it.
const WIDEST_GAP: f32 = 1.0;

/// `y - α (max_b Q(s, b) - Q(s, a))`: advantage learning (Baird 1999, Bellemare et al. 2016), which is
/// Munchausen DQN (Vieillard et al. 2020) with no temperature.
///
/// The best action's value stays true. The others end `1 / (1 - α)` times as far below it, where
/// the errors of a network cannot put them first.
#[inline]
pub(crate) fn widen_gap(y: f32, share: f32, values: &[f32], mask: &[bool], action: usize) -> f32 {
    let best = best_action(values, mask).map_or(values[action], |best| values[best]);
    y - share * (best - values[action]).clamp(0.0, WIDEST_GAP)
}

/// A move that leaves the observation as it is, however often it is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DeadMove {
    pub(crate) margin: f32,
    /// Whether some other step has earned less, so that staying could be best.
    pub(crate) may_pay: bool,
}

/// The best legal action but for `this` one.
pub(crate) fn best_other(values: &[f32], mask: &[bool], this: usize) -> Option<usize> {
    let others = (0..values.len()).filter(|&action| action != this && is_legal(mask, action));
    others.max_by(|&a, &b| values[a].total_cmp(&values[b]))
}

/// `y = max(r / (1 - γ), r + γ Q(s, b) - margin)`, where `b` is the best other action.
///
/// A greedy policy would make a dead move for ever, which is worth the first term. The second keeps
/// the target near the others, where a network can fit it. The best policy and its values stay as they are.
pub(crate) fn dead_target(dead: DeadMove, reward: f32, discount: f32, best_other: f32) -> f32 {
    let for_ever = if dead.may_pay { reward / (1.0 - discount) } else { f32::MIN };
    for_ever.max(reward + discount * best_other - dead.margin)
}

/// Peng's Q(λ): `G = r + γ ((1 - λ) max Q(s', ·) + λ G')`, from the one-step target `y`.
/// `next_return` is `None` at the end of a rollout or an episode, which leaves `y`.
pub(crate) fn lambda_return(
    y: f32,
    reward: f32,
    discount: f32,
    lambda: f32,
    next_return: Option<f32>,
) -> f32 {
    next_return.map_or(y, |next| (1.0 - lambda) * y + lambda * (reward + discount * next))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: [f32; 3] = [5.0, 100.0, 2.0];
    const MASK: [bool; 3] = [true, false, true];

    #[test]
    fn an_illegal_action_is_never_in_a_target() {
        assert_eq!(td_target(1.0, 0.9, &TARGET, &TARGET, &MASK), 5.5);
        assert_eq!(td_target(1.0, 0.9, &[1.0, 9.0, 3.0], &TARGET, &MASK), 2.8);
        assert_eq!(td_target(1.0, 0.9, &TARGET, &TARGET, &[]), 91.0);
    }

    #[test]
    fn a_target_falls_by_a_share_of_its_gap_below_the_best_legal_action() {
        let values = [5.0, 100.0, 4.5];
        assert_eq!([0, 2].map(|action| widen_gap(7.0, 0.5, &values, &MASK, action)), [7.0, 6.75]);
        assert_eq!(widen_gap(7.0, 0.5, &values, &[], 2), 7.0 - 0.5 * WIDEST_GAP);
    }

    #[test]
    fn a_terminal_state_needs_no_legal_action_or_finite_value() {
        assert_eq!(td_target(1.0, 0.0, &[f32::NAN; 3], &[f32::NAN; 3], &[false; 3]), 1.0);
    }

    #[test]
    fn a_dead_move_falls_below_the_others_unless_staying_is_best() {
        let [may_pay, never_pays] = [true, false].map(|may_pay| DeadMove { margin: 3.0, may_pay });
        assert_eq!(dead_target(may_pay, 1.0, 0.5, 12.0), 4.0);
        assert_eq!(dead_target(may_pay, 7.0, 0.5, 12.0), 14.0);
        assert_eq!(dead_target(never_pays, 0.0, 0.5, 0.0), -3.0);
        assert_eq!([0, 2].map(|this| best_other(&TARGET, &MASK, this)), [Some(2), Some(0)]);
    }

    #[test]
    fn lambda_mixes_the_one_step_target_with_the_next_return() {
        // r = 1, γ = 0.5, max Q' = 4 and G' = 8, so G = 1 + 0.5 (0.75 * 4 + 0.25 * 8).
        assert_eq!(lambda_return(3.0, 1.0, 0.5, 0.25, Some(8.0)), 3.5);
        assert_eq!(lambda_return(3.0, 1.0, 0.5, 0.25, None), 3.0);
        assert_eq!(lambda_return(1.0, 1.0, 0.0, 0.25, Some(8.0)), 1.0);
    }
}
