//! A policy at play, one moment at a time.

mod animation;
mod screen;
#[cfg(test)]
mod tests;

pub(crate) use animation::Animation;
pub(crate) use screen::{Colours, screen};

use super::text::{number, printable};
use crate::env::{EnvSource, Frame, LaneStep, Lanes, Observation, Purpose, Request};
use crate::error::refuse;
use crate::{Error, Player, Policy, Result};

/// The most actions whose values are shown. With more, they are the best ones.
const MOST_SHOWN: usize = 18;
const LARGEST_SIDE: usize = 16_384;

/// A picture, and what the policy made of it.
pub(crate) struct Moment {
    pub(crate) frame: Frame,
    pub(crate) episode: u64,
    /// The steps and the score so far in this episode.
    pub(crate) step: u64,
    pub(crate) score: f64,
    /// Whether the episode is over. `choices` are then those of its last step.
    pub(crate) ended: bool,
    pub(crate) choices: Vec<Choice>,
    /// Whether the values count clipped rewards, unlike the score.
    pub(crate) clipped: bool,
}

#[derive(Clone)]
pub(crate) struct Choice {
    pub(crate) name: String,
    /// `None` if the action is illegal.
    pub(crate) value: Option<f64>,
    pub(crate) taken: bool,
}

impl Moment {
    fn status(&self) -> [String; 3] {
        let units = if self.clipped { "Q, in clipped rewards" } else { "Q-values" };
        [
            format!("episode {}, step {}", self.episode, self.step),
            format!("{} {}", if self.ended { "final score" } else { "score" }, number(self.score)),
            if self.ended { "episode over" } else { units }.into(),
        ]
    }

    /// How full a choice's bar is. Values are close to each other, so bars span only their range.
    fn bar(&self, choice: &Choice) -> f64 {
        let values = || self.choices.iter().filter_map(|choice| choice.value);
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        let span = (high - low).max(0.05 * high.abs()).max(f64::MIN_POSITIVE);
        choice.value.map_or(0.0, |value| 1.0 - 0.9 * (high - value) / span)
    }

    /// All but the picture, on one line.
    pub(crate) fn line(&self) -> String {
        let [place, score, _] = self.status();
        let choice = |choice: &Choice| {
            format!("  {}{} {}", if choice.taken { "*" } else { "" }, choice.name, choice.label())
        };
        let choices: String = self.choices.iter().filter(|_| !self.ended).map(choice).collect();
        format!("{place}, {score}{choices}")
    }
}

impl Choice {
    fn label(&self) -> String {
        self.value.map_or("-".into(), number)
    }
}

/// Plays greedily, episode after episode, and shows the first lane.
pub(crate) struct Playback {
    lanes: Box<dyn Lanes>,
    players: Vec<Player>,
    results: Vec<LaneStep>,
    actions: Vec<usize>,
    names: Vec<String>,
    latest: Option<Moment>,
}

impl Playback {
    pub(crate) fn new(policy: &Policy, source: &dyn EnvSource, seed: u64) -> Result<Self> {
        policy.check_env(source.spec())?;
        let (time_limit, atari) = (policy.protocol().time_limit, policy.protocol().atari);
        let request = Request { purpose: Purpose::Watch, lanes: 1, time_limit, atari };
        let opened = source.open_with(request, policy.env().precise)?;
        let Some(mut lanes) = opened.filter(|lanes| lanes.count() > 0) else {
            refuse!("this environment cannot make a copy of itself to watch; name it with `--env`")
        };
        let mut results = vec![LaneStep::default(); lanes.count()];
        lanes.hold_statistics(Some(&policy.env().statistics))?;
        lanes.reset(seed, &mut results)?;
        let given = &source.spec().action_names;
        let name = |action: usize| {
            given.get(action).map_or(format!("action {action}"), |name| printable(name))
        };
        Ok(Self {
            players: vec![policy.player(); results.len()],
            actions: vec![0; results.len()],
            names: (0..policy.actions()).map(name).collect(),
            lanes,
            results,
            latest: None,
        })
    }

    /// The start of the first episode, and from then on the moment after the last.
    pub(crate) fn advance(&mut self) -> Result<&Moment> {
        let latest = self.latest.take();
        // A lane that restarted as it ended is waiting with its first observation.
        let waiting = latest.as_ref().is_none_or(|latest| latest.ended && self.results[0].started);
        if !waiting {
            self.lanes.send(&self.actions)?;
            self.lanes.step(&self.actions, &mut self.results)?;
        }
        let moment = match (latest, self.results[0].step.filter(|_| !waiting)) {
            (Some(before), Some(step)) => {
                let (ended, score) = (step.ended(), before.score + step.reward);
                let gone = self.results[0].started;
                let frame = if gone { before.frame } else { self.render()? };
                let choices =
                    if gone { before.choices } else { self.choose()?.unwrap_or(before.choices) };
                Moment { frame, step: before.step + 1, score, ended, choices, ..before }
            }
            (before, _) => Moment {
                frame: self.render()?,
                episode: before.map_or(1, |before| before.episode + 1),
                step: 0,
                score: 0.0,
                ended: false,
                choices: self.choose()?.unwrap_or_default(),
                clipped: self.players[0].policy().protocol().clipped_rewards,
            },
        };
        Ok(self.latest.insert(moment))
    }

    /// Chooses an action in each open episode, and describes the first lane's choice if it had one.
    fn choose(&mut self) -> Result<Option<Vec<Choice>>> {
        for ((result, player), action) in
            self.results.iter().zip(&mut self.players).zip(&mut self.actions)
        {
            if result.started {
                player.reset();
            }
            if let Some(obs) = awaiting_action(result) {
                *action = player.predict(obs)?;
            }
        }
        let Some(obs) = awaiting_action(&self.results[0]) else { return Ok(None) };
        let values = self.players[0].q_values()?;
        let value = |action: usize| {
            (obs.mask.get(action) != Some(&false)).then(|| f64::from(values[action]))
        };
        let mut shown: Vec<_> = (0..values.len()).collect();
        if shown.len() > MOST_SHOWN {
            shown.sort_by(|&a, &b| {
                value(b).unwrap_or(f64::MIN).total_cmp(&value(a).unwrap_or(f64::MIN))
            });
            shown.truncate(MOST_SHOWN);
        }
        let choice = |action: usize| Choice {
            name: self.names[action].clone(),
            value: value(action),
            taken: action == self.actions[0],
        };
        Ok(Some(shown.into_iter().map(choice).collect()))
    }

    fn render(&mut self) -> Result<Frame> {
        let Some(frame) = self.lanes.render()? else {
            refuse!(
                "this environment draws no picture, so there is nothing to watch; a Gymnasium one needs the \
                 render mode `rgb_array`, and a Rust one `Env::render`. `swiftq eval` scores it without one"
            )
        };
        let Frame { width, height, rgb } = &frame;
        if [width, height].iter().any(|side| !(1..=LARGEST_SIDE).contains(side))
            || rgb.len() != width * height * 3
        {
            return Err(Error::EnvOutput(format!(
                "the environment drew {} bytes for {width}x{height} pixels; a picture needs three bytes for \
                 each pixel, and sides from 1 to {LARGEST_SIDE}",
                rgb.len()
            )));
        }
        Ok(frame)
    }
}

fn awaiting_action(result: &LaneStep) -> Option<&Observation> {
    let goes_on = result.step.is_some_and(|step| !step.ended());
    if result.started { Some(&result.first_obs) } else { goes_on.then_some(&result.next_obs) }
}

/// `frame` at another size. Each pixel is the mean of those that it covers.
fn resize(frame: &Frame, width: usize, height: usize) -> Frame {
    let covered = |at: usize, from: usize, to: usize| {
        at * from / to..((at + 1) * from / to).max(at * from / to + 1)
    };
    let mut rgb = Vec::with_capacity(width * height * 3);
    for rows in (0..height).map(|y| covered(y, frame.height, height)) {
        for columns in (0..width).map(|x| covered(x, frame.width, width)) {
            let mut sums = [0; 3];
            for at in
                rows.clone().flat_map(|y| columns.clone().map(move |x| (y * frame.width + x) * 3))
            {
                (0..3).for_each(|channel| sums[channel] += usize::from(frame.rgb[at + channel]));
            }
            rgb.extend(sums.map(|sum| (sum / (rows.len() * columns.len())) as u8));
        }
    }
    Frame { width, height, rgb }
}
