//! What goes into a network and what comes out. Everything is row-major.

/// Rows of input, laid out as the inputs of a [`Graph`](crate::Graph) are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// How many rows there are.
    pub rows: usize,
    /// Per row: the float images and the sets in order, then the features, then what a [`Recurrence`](crate::Recurrence) adds.
    pub floats: &'a [f32],
    /// Per row: the byte images in order.
    pub bytes: &'a [u8],
    /// Per row: the rows of the embedding's table to look up.
    pub codes: &'a [u32],
}

impl Inputs<'_> {
    /// For a graph with a cell: the first row from this one on that begins a sequence, or else
    /// the count of rows.
    pub fn next_sequence(&self, row: usize) -> usize {
        (row..self.rows).find(|&row| self.can_cut_before(row)).unwrap_or(self.rows)
    }

    /// The same, looking back from this row.
    pub(crate) fn last_sequence(&self, row: usize) -> usize {
        (0..=row).rfind(|&row| self.can_cut_before(row)).unwrap_or(0)
    }

    fn can_cut_before(&self, row: usize) -> bool {
        row == self.rows || self.floats[(row + 1) * (self.floats.len() / self.rows) - 1] == 0.0
    }
}

/// The forward passes of one update.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The rows that are learned from, through the online weights.
    pub learned: Inputs<'a>,
    /// Rows that are only evaluated, through the online weights.
    pub online: Option<Inputs<'a>>,
    /// Rows that are only evaluated, through the target weights.
    pub target: Option<Inputs<'a>>,
}

/// The outputs for each field of a [`Batch`], empty where the field is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Outputs<'a> {
    /// Outputs for [`Batch::learned`].
    pub learned: &'a [f32],
    /// Outputs for [`Batch::online`].
    pub online: &'a [f32],
    /// Outputs for [`Batch::target`].
    pub target: &'a [f32],
}

/// Writes the gradient of a loss with respect to [`Outputs::learned`] into a zeroed slice.
/// Returning `false` abandons the update and leaves the learner as it was.
pub type LossFn<'a> = &'a mut dyn FnMut(Outputs<'_>, &mut [f32]) -> bool;
