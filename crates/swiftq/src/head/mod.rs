//! What a network's outputs mean, and the loss on them, for every device.
//!
//! Outputs are `[row, action, atom]`, once a dueling network's two streams have been combined.

mod categorical;
mod countdown;
mod dueling;
mod objective;
mod quantile;
mod scalar;
pub(crate) mod stretch;

pub(crate) use countdown::{Countdown, annuity};
pub(crate) use objective::{LARGEST_ERROR, Objective};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::refuse;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) actions: usize,
    pub(crate) dueling: bool,
    pub(crate) kind: Kind,
    /// Whether a scalar head's outputs are on the scale of [`stretch`].
    #[serde(default)]
    pub(crate) stretched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Scalar { huber: bool },
    Categorical { atoms: usize, low: f32, high: f32 },
    Quantile { atoms: usize },
}

/// Room for [`Head::read`] to work in.
#[derive(Default)]
pub(crate) struct HeadScratch {
    atoms: Vec<f32>,
    values: Vec<f32>,
}

/// A network's outputs, understood.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    /// `[row, action, atom]`: values, quantiles or probabilities.
    pub(crate) atoms: &'a [f32],
    /// `[row, action]`: the expected returns.
    pub(crate) values: &'a [f32],
}

impl Head {
    pub(crate) fn check(&self) -> Result<()> {
        match self.kind {
            Kind::Categorical { low, high, .. } if !(high - low).is_normal() || high < low => {
                refuse!("`v_min` ({low}) must be below `v_max` ({high})")
            }
            Kind::Categorical { atoms, .. } | Kind::Quantile { atoms }
                if !(2..=1024).contains(&atoms) =>
            {
                refuse!("`atoms` must be from 2 to 1024, not {atoms}")
            }
            _ if self.stretched && self.atoms() > 1 => refuse!("only a scalar head is stretched"),
            _ => Ok(()),
        }
    }

    pub(crate) fn atoms(&self) -> usize {
        match self.kind {
            Kind::Scalar { .. } => 1,
            Kind::Categorical { atoms, .. } | Kind::Quantile { atoms } => atoms,
        }
    }

    /// The widths of the network's output groups: the state's value first, if it is dueling.
    pub(crate) fn groups(&self) -> Vec<usize> {
        self.dueling
            .then(|| self.atoms())
            .into_iter()
            .chain([self.actions * self.atoms()])
            .collect()
    }

    /// The outputs in one row.
    pub(crate) fn width(&self) -> usize {
        (self.actions + usize::from(self.dueling)) * self.atoms()
    }

    /// Turns rows of outputs into values.
    #[inline]
    pub(crate) fn read<'a>(&self, outputs: &'a [f32], scratch: &'a mut HeadScratch) -> Reading<'a> {
        let HeadScratch { atoms, values } = scratch;
        let count = self.atoms();
        if self.dueling {
            dueling::combine(outputs, self.actions, count, atoms);
        }
        values.clear();
        if let Kind::Categorical { low, high, .. } = self.kind {
            if !self.dueling {
                outputs.clone_into(atoms);
            }
            let support = categorical::Support::new(low, high, count);
            values.extend(
                atoms
                    .chunks_exact_mut(count)
                    .map(|logits| support.mean(categorical::softmax(logits))),
            );
            return Reading { atoms, values };
        }
        let atoms = if self.dueling { atoms } else { outputs };
        if self.stretched {
            values.extend(atoms.iter().map(|&output| stretch::value(output)));
            return Reading { atoms, values };
        } else if count == 1 {
            return Reading { atoms, values: atoms };
        }
        values.extend(
            atoms
                .chunks_exact(count)
                .map(|quantiles| sum(quantiles.iter().copied()) / count as f32),
        );
        Reading { atoms, values }
    }
}

/// A sum in a fixed order whose additions do not all wait for each other.
#[inline]
fn sum(terms: impl Iterator<Item = f32>) -> f32 {
    let mut partial = [0.0; 4];
    terms.enumerate().for_each(|(i, term)| partial[i % 4] += term);
    (partial[0] + partial[1]) + (partial[2] + partial[3])
}
