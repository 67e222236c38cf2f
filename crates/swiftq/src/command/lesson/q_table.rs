//! A table of values, from zeros to the solution of the Bellman equation.

use super::results::curves;
use super::walk::{Move, Walk};
use super::{Lab, Lesson};
use crate::command::report::draw::{Curves, value_map};
use crate::command::report::grid_values;
use crate::command::report::page::Page;
use crate::command::report::text::count;
use crate::env::builtin::Grid;
use crate::{Agent, Env, Result};

pub(super) const LESSON: Lesson =
    Lesson { name: "q-table", title: "Q-learning in a table", seeds: 30, teach };

const GAMMA: f64 = 0.9;
const ALPHA: f64 = 0.5;
/// The step at which the half-learned table is shown.
const EARLY: u64 = 100;

/// A row for each cell, with `None` for an illegal move.
type ActionValues = Vec<[Option<f64>; 4]>;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    let flags = format!(
        "--preset tabular --gamma {GAMMA} --learning-rate {ALPHA} --exploration-final-eps 1 --steps 2400"
    );
    let grid = Grid::named("grid3x3").expect("it is built in");
    let solution = grid.mdp(GAMMA)?.solve()?;
    let exact: ActionValues =
        (0..9).map(|cell| std::array::from_fn(|action| solution.q(cell, action))).collect();
    // No move is ever made from the goal, so its entries keep their first value.
    let read = |agent: &Agent| -> Result<ActionValues> {
        let mut table = grid_values(&grid, agent.policy()?)?;
        table[8] = exact[8].map(|entry| entry.map(|_| 0.0));
        Ok(table)
    };
    let tracks = lab.track("Q-learning", grid.clone(), &flags, |agent| {
        let table = read(agent)?;
        let pairs = table.iter().flatten().flatten().zip(exact.iter().flatten().flatten());
        Ok([pairs.map(|(learned, exact)| (learned - exact).abs()).fold(0.0, f64::max)])
    })?;
    let stories = lab.each_seed(|seed| {
        let (mut agent, mut walk) =
            (seed.agent(grid.clone(), &flags)?, Walk::new(grid.clone(), seed.number));
        let (mut tables, mut example) = (vec![read(&agent)?], None);
        while agent.steps() < agent.settings().steps {
            let before = example.is_none().then(|| read(&agent)).transpose()?;
            let taken = walk.step(&mut agent)?;
            if let Some(before) = before {
                example = worked_update(&grid, &taken, &before, &read(&agent)?);
            }
            if [EARLY, agent.settings().steps].contains(&agent.steps()) {
                tables.push(read(&agent)?);
            }
        }
        Ok((tables, example))
    })?;
    let (tables, example) = &stories[0];

    page.text(
        "A player crosses a 3x3 grid from the top left to the bottom right. The move into the goal pays 10, and any \
         other costs 1. Q(s,a) is the discounted sum of rewards to expect after move a in cell s, if play is perfect \
         from then on. Q-learning starts with a table of zeros, and after each move nudges one entry towards the \
         reward plus the best value of the cell reached:",
    );
    page.equation(format!(
        "Q(s,a) ← Q(s,a) + α · (r + γ · max Q(s′,·) − Q(s,a))\nα = {ALPHA}, γ = {GAMMA}"
    ));
    page.heading("One update");
    match example {
        Some((words, sum)) => {
            page.text(words);
            page.equation(sum);
        }
        None => page.text("No move of the first seed led to a cell with a value yet."),
    }
    page.heading("The table");
    page.text(format!(
        "These are the first seed's tables. Its moves are all random, since the rule learns the best values whatever \
         the player does. Cells are (row, column), and - marks a move off the edge. The last table is exact: value \
         iteration solves the Bellman equation Q(s,a) = r + {GAMMA} · max Q(s′,·) from the rules of the game."
    ));
    let names = [0, EARLY, tracks.steps()].map(|steps| format!("{} steps", count(steps)));
    for (name, table) in names.iter().map(String::as_str).zip(tables).chain([("Exact", &exact)]) {
        show_table(page, name, table, &grid);
    }
    page.note(format!(
        "After {}, the largest distance of any entry from its exact value is {}.",
        names[2],
        tracks.last(0).mean()
    ));
    let error =
        Curves { log_y: true, ..curves("Convergence", "largest error in the table", &[tracks], 0) };
    page.figure("convergence", error.svg(), "The distance from the exact table, over all seeds.");
    let map = value_map(&format!("After {}", names[2]), &grid, &tables[2]);
    page.figure("values", map, "The first seed's best value and move in each cell.");
    page.heading("Try next");
    page.command(format!("swiftq train grid3x3 {flags}"));
    page.command("swiftq train cliff --preset tabular");
    Ok(())
}

fn cell_name(cell: usize) -> String {
    format!("({},{})", cell / 3, cell % 3)
}

/// Words and arithmetic for an update, if none of its terms is zero. The result is the agent's own.
fn worked_update(
    grid: &Grid,
    taken: &Move,
    before: &ActionValues,
    after: &ActionValues,
) -> Option<(String, String)> {
    let [cell, next] = [&taken.obs, &taken.next_obs].map(|obs| obs.values[0] as usize);
    let (old, new) = (before[cell][taken.action]?, after[cell][taken.action]?);
    let best = before[next].into_iter().flatten().reduce(f64::max)?;
    let (reward, way) = (taken.step.reward, &grid.action_names()[taken.action]);
    let words = format!(
        "The first seed's player moves {way} from {} to {}, and gets {reward}. That move's entry is {old:.3}, and the \
         best entry of the new cell is {best:.3}. So the entry becomes",
        cell_name(cell),
        cell_name(next)
    );
    let sum =
        format!("{old:.3} + {ALPHA} · ({reward} + {GAMMA} · {best:.3} − ({old:.3})) = {new:.3}");
    (old != 0.0 && best > 0.0).then_some((words, sum))
}

fn show_table(page: &mut Page, name: &str, table: &ActionValues, grid: &Grid) {
    let ways = grid.action_names();
    let heading: Vec<_> = [name].into_iter().chain(ways.iter().map(String::as_str)).collect();
    let row = |(cell, entries): (usize, &[Option<f64>; 4])| {
        let entries = entries.map(|entry| entry.map_or("-".into(), |value| format!("{value:.2}")));
        [cell_name(cell)].into_iter().chain(entries).collect()
    };
    page.table(&heading, table.iter().enumerate().map(row));
}
