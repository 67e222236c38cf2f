//! The environments that come with swiftq, and text maps.

mod acrobot;
mod boards;
mod canvas;
mod cartpole;
mod chase;
mod direction;
mod grid;
mod map;
mod mountain_car;
mod named;

use std::path::Path;
use std::sync::Arc;

pub use acrobot::Acrobot;
pub use boards::{Board, Boards};
pub use cartpole::CartPole;
pub use chase::Chase;
pub use direction::Direction;
pub use grid::{Cell, Grid};
pub use mountain_car::MountainCar;

use super::single::Factory;
use super::{Env, EnvSource, EnvSpec, IntoEnvSource};
use crate::error::{refuse, suggestion};
use crate::{EnvError, Result};

/// Each built-in environment's name, with a line about it.
pub fn list() -> &'static [(&'static str, &'static str)] {
    &[
        ("grid3x3", "Cross a 3x3 grid, with moves off the edge masked"),
        ("gridworld", "Reach the goal on a 4x4 board, past a pit and a wall"),
        ("gridworld-player", "The 4x4 board, with the player starting anywhere"),
        ("gridworld-random", "The 4x4 board, with all four pieces placed at random"),
        ("cliff", "Walk along a cliff's edge without falling (Sutton and Barto)"),
        ("cartpole", "Balance a pole on a cart, as in CartPole-v1"),
        ("acrobot", "Swing a two-link arm above a line, as in Acrobot-v1"),
        ("mountain-car", "Rock a weak car up a hill, as in MountainCar-v0"),
        ("chase", "Catch ghosts from behind in a maze, seen as 36x36 pixels"),
    ]
}

/// The built-in environment called `name`, or the text map at that path: any existing file, and any
/// name that ends in `.txt`. Gives `None` for other names.
pub fn find(name: &str) -> Result<Option<Arc<dyn EnvSource>>> {
    if let Some(source) = by_name(name) {
        return Ok(Some(source));
    }
    let path = Path::new(name);
    if !(path.is_file() || name.to_lowercase().ends_with(".txt")) {
        return Ok(None);
    }
    Ok(Some(from_map(Grid::read(path)?, Some(name))))
}

/// Makes a built-in environment or a text map again from a saved description, reading no file.
/// Gives `None` for any other environment.
pub fn from_spec(spec: &EnvSpec) -> Result<Option<Arc<dyn EnvSource>>> {
    let name = spec.name.as_deref();
    Ok(match &spec.map {
        Some(text) => Some(from_map(Grid::parse(text)?, name)),
        None => name.and_then(by_name),
    })
}

fn by_name(name: &str) -> Option<Arc<dyn EnvSource>> {
    Some(match name {
        "gridworld-random" => source(Boards::all(), Some(name), None),
        "cartpole" => source(CartPole::default(), Some(name), None),
        "acrobot" => source(Acrobot::default(), Some(name), None),
        "mountain-car" => source(MountainCar::default(), Some(name), None),
        "chase" => source(Chase::default(), Some(name), None),
        _ => source(Grid::named(name)?, Some(name), None),
    })
}

fn from_map(grid: Grid, name: Option<&str>) -> Arc<dyn EnvSource> {
    let text = grid.map().map(str::to_owned);
    source(grid, name, text)
}

fn source<E: Env + Clone + Sync>(
    env: E,
    name: Option<&str>,
    map: Option<String>,
) -> Arc<dyn EnvSource> {
    let mut factory = Factory::new(move || env.clone());
    (factory.spec.name, factory.spec.map) = (name.map(str::to_owned), map);
    Arc::new(factory)
}

/// What `action` stands for among `choices`.
fn pick<T: Copy>(choices: &[T], action: usize) -> Result<T, EnvError> {
    let missing = || format!("action {action} is not one of 0 to {}", choices.len() - 1).into();
    choices.get(action).copied().ok_or_else(missing)
}

impl IntoEnvSource for &str {
    fn into_source(self) -> Result<Arc<dyn EnvSource>> {
        if let Some(source) = find(self)? {
            return Ok(source);
        }
        let unversioned = self.rsplit_once("-v").map_or(self, |(name, _)| name);
        let nearest = suggestion(unversioned, list().iter().map(|(name, _)| *name));
        refuse!(
            "`{self}` is not a built-in environment or a map file{nearest}. \
             Gymnasium ids need swiftq's Python package: run `pip install .` in the source folder, \
             then use the `swiftq` command that it installs"
        )
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../../../docs/environments.md")]
struct Manual;
