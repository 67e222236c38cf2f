//! Which arrays are rows of like things, for a network to read each row by the same weights.

use super::{MaskKey, Role};
use crate::env::{Element, Leaf, Space};

/// Fewer rows than this gain nothing from sharing, and their count matches the actions' by chance.
const FEWEST_ROWS: usize = 3;
/// A longer row is more likely a line of a map or a signal than the features of one thing.
const MOST_COLUMNS: usize = 64;
/// The most other features that stand beside each action's row.
const MOST_CONTEXT: usize = 8;

/// A leaf as some columns of a set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SetMember {
    /// The leaf's index.
    pub(crate) leaf: usize,
    pub(crate) rows: usize,
    /// Whether its first axis counts the columns.
    transposed: bool,
    /// Whether it has no rows of its own, and stands whole beside each.
    pub(crate) repeats: bool,
    /// Whether row `i` describes action `i`. All such leaves make one set.
    pub(crate) for_actions: bool,
}

impl SetMember {
    /// Its columns as the planes of an image, each of which has one scale.
    pub(super) fn role(&self, leaf: &Leaf<'_>) -> Role {
        let columns = leaf.range.len() / if self.repeats { 1 } else { self.rows };
        let interleaved = if self.transposed { 1 } else { columns };
        let shape = [columns, self.rows, 1];
        Role::Image { shape, interleaved, scale: 1.0, stays_bytes: false, is_picture: false }
    }
}

/// The sets among those `leaves` that are not images already.
pub(super) fn find(leaves: &[(usize, &Leaf<'_>)], actions: usize) -> Vec<Vec<SetMember>> {
    // A last action beyond the rows is usual, for waiting or stopping.
    let mut counts = [actions, actions.saturating_sub(1)].into_iter();
    let for_actions = counts.find_map(|rows| {
        let members: Vec<_> =
            leaves.iter().filter_map(|&(i, leaf)| for_actions(i, leaf, rows)).collect();
        // A lone vector is as long as the actions are many only by chance.
        let is_table = |member: &SetMember| {
            leaves.iter().any(|(i, leaf)| *i == member.leaf && leaf.range.len() > rows)
        };
        (members.len() > 1 || members.iter().any(is_table)).then(|| with_context(members, leaves))
    });
    let is_taken = |leaf: usize| for_actions.iter().flatten().any(|member| member.leaf == leaf);
    let others = leaves.iter().filter(|(i, _)| !is_taken(*i)).filter_map(|&(leaf, found)| {
        let rows = match (found.space, found.space.shape()) {
            (Space::Sequence { .. }, &[rows, _]) => rows,
            (
                Space::Box { element: Element::Float, .. },
                &[rows @ (FEWEST_ROWS..), columns @ 2..=MOST_COLUMNS],
            ) if rows >= 2 * columns => rows,
            _ => return None,
        };
        Some(vec![SetMember { leaf, rows, transposed: false, repeats: false, for_actions: false }])
    });
    for_actions.clone().into_iter().chain(others).collect()
}

/// Puts a few other features beside each action's row, so that it can be weighed against them, as
/// an item's size is against the room left.
fn with_context(mut members: Vec<SetMember>, leaves: &[(usize, &Leaf<'_>)]) -> Vec<SetMember> {
    let (first, mut room) = (members[0], MOST_CONTEXT);
    for &(index, leaf) in leaves {
        let is_vector = matches!(leaf.space, Space::Box { shape, .. } if shape.len() <= 1);
        let is_taken = MaskKey::holds(leaf) || members.iter().any(|member| member.leaf == index);
        if is_vector && !is_taken && leaf.range.len() <= room {
            room -= leaf.range.len();
            members.push(SetMember { leaf: index, transposed: true, repeats: true, ..first });
        }
    }
    members
}

fn for_actions(index: usize, leaf: &Leaf<'_>, rows: usize) -> Option<SetMember> {
    let transposed = match *leaf.space.shape() {
        _ if rows < FEWEST_ROWS || MaskKey::holds(leaf) || *leaf.space == Space::Text => {
            return None;
        }
        // A square of whole numbers is a board.
        [a, b] if a == b && leaf.space.digits().is_some() => return None,
        [first] | [first, ..=MOST_COLUMNS] if first == rows => false,
        [..=MOST_COLUMNS, second] if second == rows && rows > leaf.space.shape()[0] => true,
        _ => return None,
    };
    let is_array = !matches!(leaf.space, Space::Sequence { .. });
    is_array.then_some(SetMember {
        leaf: index,
        rows,
        transposed,
        repeats: false,
        for_actions: true,
    })
}

#[test]
fn rows_for_actions_are_gathered_from_every_leaf_that_has_them() {
    let found = |shapes: &[&[usize]], actions| {
        let space = Space::Tuple(shapes.iter().map(|shape| Space::floats(shape)).collect());
        let leaves = space.leaves();
        let sets = find(&leaves.iter().enumerate().collect::<Vec<_>>(), actions);
        let describe = |m: &SetMember| (m.leaf, m.rows, m.for_actions);
        sets.iter().map(|set| set.iter().map(describe).collect()).collect::<Vec<Vec<_>>>()
    };
    assert_eq!(found(&[&[7], &[1], &[2, 7]], 7), [[(0, 7, true), (2, 7, true), (1, 7, true)]]);
    assert_eq!(found(&[&[15, 7], &[30, 2]], 16), [[(0, 15, true)], [(1, 30, false)]]);
    assert!(found(&[&[4]], 4).is_empty());
}
