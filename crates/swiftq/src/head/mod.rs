//! What a network's outputs mean, and the loss on them, for every device.
//!
//! Outputs are `[row, action, atom]`, once a dueling network's two streams have been combined.

mod categorical;
mod countdown;
mod dueling;
mod lanes;
mod objective;
mod quantile;
mod scalar;
pub(crate) mod stretch;

pub(crate) use countdown::{Countdown, annuity};
use lanes::{LANES, vectorised};
pub(crate) use objective::{Errors, Evidence, LARGEST_ERROR, Objective};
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
    offsets: Vec<f32>,
}

/// A network's outputs, understood.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    /// `[row, action, atom]`: values, quantiles or probabilities, each action's [`Head::stride`] apart.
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

    /// The room that one action's atoms take once they are read.
    #[inline]
    fn stride(&self) -> usize {
        if self.atoms() == 1 { 1 } else { self.atoms().next_multiple_of(LANES) }
    }

    /// Turns rows of outputs into values.
    #[inline]
    pub(crate) fn read<'a>(&self, outputs: &'a [f32], scratch: &'a mut HeadScratch) -> Reading<'a> {
        if self.atoms() > 1 {
            self.read_distributions(outputs, scratch);
            return Reading { atoms: &scratch.atoms, values: &scratch.values };
        }
        let HeadScratch { atoms, values, .. } = scratch;
        if self.dueling {
            atoms.resize(outputs.len() / self.width() * self.actions, 0.0);
            dueling::combine(outputs, self.actions, 1, &mut [0.0], atoms);
        }
        let atoms = if self.dueling { atoms } else { outputs };
        if !self.stretched {
            return Reading { atoms, values: atoms };
        }
        values.clear();
        values.extend(atoms.iter().map(|&output| stretch::value(output)));
        Reading { atoms, values }
    }

    fn read_distributions(&self, outputs: &[f32], scratch: &mut HeadScratch) {
        let (HeadScratch { atoms, values, offsets }, count, stride) =
            (scratch, self.atoms(), self.stride());
        values.resize(outputs.len() / self.width() * self.actions, 0.0);
        atoms.resize(values.len() * stride, 0.0);
        offsets.resize(count, 0.0);
        vectorised!(simd => {
            if self.dueling {
                atoms.fill(0.0);
                dueling::combine(outputs, self.actions, stride, offsets, atoms);
            } else {
                for (i, atoms) in atoms.chunks_exact_mut(stride).enumerate() {
                    lanes::pad(simd, &outputs[i * count..], count, atoms);
                }
            }
            for (value, atoms) in values.iter_mut().zip(atoms.chunks_exact_mut(stride)) {
                *value = match self.kind {
                    Kind::Categorical { low, high, .. } => categorical::Support::new(low, high, count).softmax(simd, atoms),
                    _ => quantile::mean(simd, atoms, count),
                };
            }
        });
    }

    /// The reverse of [`Self::read`] for one row: adds to its outputs' `gradient` what follows from
    /// `weight` times the `slopes` of a loss on one action's values, quantiles or logits.
    #[inline(always)]
    fn backward(&self, action: usize, slopes: &mut [f32], weight: f32, gradient: &mut [f32]) {
        slopes.iter_mut().for_each(|slope| *slope *= weight);
        if self.dueling {
            return dueling::spread(slopes, action, gradient);
        }
        let taken = gradient[action * slopes.len()..].iter_mut();
        taken.zip(slopes).for_each(|(gradient, slope)| *gradient += *slope);
    }
}
