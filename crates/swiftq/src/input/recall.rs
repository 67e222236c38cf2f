//! What a recurrent network reads beside an observation, and the state that it gives back.

use serde::{Deserialize, Serialize};
use swiftq_nn::{Inputs, Recurrence};

use crate::file_io::raw;

/// All that an agent remembers of an episode as it meets an observation. At the first, it is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recall {
    /// The action that led to the observation.
    pub(crate) action: usize,
    /// The network's state after the observation before.
    #[serde(with = "raw")]
    pub(crate) state: Vec<f32>,
}

impl Recall {
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.state.clear();
    }

    /// Moves on by a step, in which the network reached `state` and this `action` was taken.
    #[inline]
    pub(crate) fn advance(&mut self, state: &[f32], action: usize) {
        self.action = action;
        state.clone_into(&mut self.state);
    }

    /// Whether one that was read from a file fits a network with this `cell`, or with none.
    pub(crate) fn is_sound(&self, cell: Option<Recurrence>) -> bool {
        self.state.is_empty()
            || cell.is_some_and(|cell| self.action < cell.cues && is_state(&self.state, cell))
    }
}

/// Whether a network with this `cell` could have reached `state`.
pub(crate) fn is_state(state: &[f32], cell: Recurrence) -> bool {
    state.len() == cell.width && state.iter().all(|number| number.is_finite())
}

/// What came before each row of a batch.
#[derive(Default)]
pub(crate) struct Pasts {
    rows: Vec<Past>,
    /// The states that rows resume from, end to end.
    states: Vec<f32>,
}

/// A row begins an episode, or else follows this action from a given state or from the row above.
#[derive(Clone, Copy)]
enum Past {
    None,
    Resumes(usize),
    Follows(usize),
}

impl Pasts {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.states.clear();
    }

    /// Adds a row that begins a sequence.
    pub(crate) fn begin(&mut self, Recall { action, state }: &Recall) {
        self.rows.push(if state.is_empty() { Past::None } else { Past::Resumes(*action) });
        self.states.extend_from_slice(state);
    }

    /// Adds the row that this action led to from the one before.
    #[inline]
    pub(crate) fn go_on(&mut self, action: usize) {
        self.rows.push(Past::Follows(action));
    }

    /// Completes encoded observations as the rows of a network with this `cell`. Its cues are the
    /// previous action, one-hot.
    pub(crate) fn join<'a>(
        &self,
        cell: Recurrence,
        inputs: Inputs<'a>,
        room: &'a mut Vec<f32>,
    ) -> Inputs<'a> {
        let own = inputs.floats.len() / inputs.rows;
        let (width, mut states) =
            (own + cell.cues + cell.width + 1, self.states.chunks_exact(cell.width));
        room.resize(inputs.rows * width, 0.0);
        for (i, (row, &past)) in room.chunks_exact_mut(width).zip(&self.rows).enumerate() {
            row[..own].copy_from_slice(&inputs.floats[i * own..][..own]);
            row[width - 1] = f32::from(matches!(past, Past::Follows(_)));
            let (cues, state) = row[own..width - 1].split_at_mut(cell.cues);
            cues.fill(0.0);
            if let Past::Resumes(action) | Past::Follows(action) = past {
                cues[action] = 1.0;
            }
            match past {
                Past::None => state.fill(0.0),
                Past::Resumes(_) => state.copy_from_slice(states.next().unwrap_or_default()),
                // Whatever is left there is not read.
                Past::Follows(_) => {}
            }
        }
        Inputs { floats: room, ..inputs }
    }

    /// Runs a `network` over encoded observations, and over these pasts if it has a `cell`. Leaves
    /// `width` outputs for each row in `outputs`, and any state after it in `states`.
    #[inline]
    pub(crate) fn run<T>(
        &self,
        cell: Option<Recurrence>,
        width: usize,
        inputs: Inputs<'_>,
        (room, outputs, states): (&mut Vec<f32>, &mut Vec<f32>, &mut Vec<f32>),
        network: impl FnOnce(Inputs<'_>, &mut [f32]) -> T,
    ) -> T {
        let whole = width + cell.map_or(0, |cell| cell.width);
        outputs.resize(inputs.rows * whole, 0.0);
        let result = network(cell.map_or(inputs, |cell| self.join(cell, inputs, room)), outputs);
        states.clear();
        for row in (0..inputs.rows).take_while(|_| cell.is_some()) {
            states.extend_from_slice(&outputs[row * whole + width..(row + 1) * whole]);
            outputs.copy_within(row * whole..row * whole + width, row * width);
        }
        outputs.truncate(inputs.rows * width);
        result
    }
}
