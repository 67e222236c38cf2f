//! The report of one run.

use super::draw::value_map;
use super::groups::{environment, plain, why_unfinished};
use super::learning::{RunGroup, add_plots};
use super::page::Page;
use super::text::{count, like, number};
use crate::command::folder::Record;
use crate::env::builtin::Grid;
use crate::{Options, Policy, Result};

pub(super) fn page(run: &Record) -> Result<Page> {
    let setting = |name| run.setting(name).map_or("unknown".into(), plain);
    let mut page = Page::new(
        environment(run),
        format!("Preset {}, seed {}", setting("preset"), setting("seed")),
    );
    page.tiles(tiles(run));
    if let Some(reason) = why_unfinished(run) {
        page.note(format!("This run has no final result: {reason}"));
    }
    notes(run).into_iter().for_each(|note| page.note(note));

    page.heading("Learning");
    page.text("Bold lines are smoothed, and faint ones are as logged. One seed proves little: swiftq compare runs many.");
    add_plots(
        &mut page,
        &[RunGroup { failed: 0, name: String::new(), runs: vec![run.clone()] }],
        "",
    );
    if let Some((grid, policy)) = grid_and_policy(run)? {
        let map = value_map("Values and policy", &grid, &grid_values(&grid, &policy)?);
        page.figure(
            "grid",
            map,
            "The best Q-value in each cell, and its move. Several arrows mark a tie, and an outline the start.",
        );
    }

    page.heading("Repeat it");
    page.command(run.command());
    page.heading("Settings");
    page.settings(run.config.iter().map(|(name, value)| ((*name).into(), plain(value))).collect());
    Ok(page)
}

fn tiles(run: &Record) -> Vec<(&'static str, String)> {
    let logged = run.metrics.last().map(|row| (row.steps, row.episodes, row.updates, row.seconds));
    let ended = run.summary.as_ref().map(|end| (end.steps, end.episodes, end.updates, end.seconds));
    let (steps, episodes, updates, seconds) = ended.or(logged).unwrap_or_default();
    let mut tiles = Vec::new();
    if let Some(scores) = run.evaluation() {
        tiles.push((
            "Evaluation: mean ± deviation",
            format!(
                "{} ± {}",
                number(scores.mean),
                like(scores.std, scores.std.max(scores.mean.abs()))
            ),
        ));
    }
    tiles.extend([
        ("Steps", count(steps)),
        ("Episodes", count(episodes)),
        ("Updates", count(updates)),
    ]);
    tiles.push(("Seconds", number(seconds)));
    tiles.extend(
        (seconds > 0.0).then(|| ("Steps a second", count((steps as f64 / seconds) as u64))),
    );
    tiles
}

/// What a reader must know in order to trust a run's score.
pub(super) fn notes(run: &Record) -> Vec<String> {
    let capped = run.evaluation().filter(|scores| scores.capped > 0).map(|scores| {
        format!(
            "Some evaluation episodes had not ended after {} steps, and are scored up to there.",
            count(scores.step_cap)
        )
    });
    run.findings().iter().map(ToString::to_string).chain(capped).collect()
}

/// The world of a run on a grid with one layout, and its policy if it has been saved.
pub(super) fn grid_and_policy(run: &Record) -> Result<Option<(Grid, Policy)>> {
    let named = run.env.as_deref().and_then(Grid::named).is_some();
    let is_grid = named || Options::load(run.dir.join(Record::CONFIG))?.map().is_some();
    if !is_grid || !run.dir.join(Policy::FILE_NAME).exists() {
        return Ok(None);
    }
    let policy = Policy::load(&run.dir)?;
    Ok(Grid::from_spec(policy.env())?.map(|grid| (grid, policy)))
}

/// The value of each legal action in each cell, as if an episode began there.
pub(crate) fn grid_values(grid: &Grid, policy: &Policy) -> Result<Vec<[Option<f64>; 4]>> {
    let row = |cell| {
        let (Some(obs), mut player) = (grid.observation_at(cell), policy.player()) else {
            return Ok([None; 4]);
        };
        player.predict(&obs)?;
        let values = player.q_values()?;
        let legal =
            |action: usize| values.get(action).filter(|_| obs.mask.get(action) != Some(&false));
        Ok(std::array::from_fn(|action| legal(action).map(|&value| value.into())))
    };
    (0..grid.cells().len()).map(row).collect()
}
