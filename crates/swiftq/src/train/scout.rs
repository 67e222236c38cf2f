//! Steers exploring actions towards what has been tried least.
//!
//! The scout keeps a map of the observations seen, which it calls places, and of where each move
//! last led. A move's *promise* is high if it has seldom been tried, or if it leads soon to one that
//! has not, so following promises crosses any stretch of known ground. Places that the episode has
//! visited already count for less, which keeps it moving where each episode has a new layout.
//!
//! A map misleads where different places look alike. So some episodes explore by chance, and each
//! way gets more of them the more new places it has been finding.
//!
//! It knows nothing of rewards and changes no Q-value. Where no observation comes twice, every
//! move is untried, and exploring stays random.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::actor::{Actor, any_of};
use crate::env::Obs;
use crate::file_io::raw;
use crate::target::is_legal;

/// The map starts afresh when it has this many moves, which take 12 bytes each.
const MOST_MOVES: usize = 1 << 19;
/// The share of a promise that is left one step earlier.
const REACH: f32 = 0.97;
/// The moves whose promises are renewed, in turn, at each step.
const SWEEP: usize = 8;
/// Where no move has more appeal than this, exploring is left to chance.
const DULL: f32 = 0.02;
const LONGEST_EXPEDITION: usize = 1000;
/// A yield is a mean over about 2,000 steps. Ways that both find less than the least are equal.
const YIELD_RATE: f32 = 5e-4;
const LEAST_YIELD: f32 = 1e-4;
/// Where a move that ends the episode leads.
const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Scout {
    #[serde(with = "raw")]
    places: Vec<Place>,
    /// `[place, action]`.
    #[serde(with = "raw")]
    moves: Vec<Move>,
    /// For each action, the recent share of its first tries that changed the observation.
    effects: Vec<f32>,
    /// For chance and for steering, the recent share of exploring steps that found a new place.
    yields: [f32; 2],
    trails: Vec<Trail>,
    episodes: u32,
    /// The move whose promise was last renewed in turn.
    swept: usize,
    #[serde(skip)]
    index: HashMap<u64, u32>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    digest: u64,
    /// The latest episode to come here, and how often it has.
    episode: u32,
    visits: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Move {
    tries: u32,
    next: u32,
    promise: f32,
}

/// One lane's episode.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Trail {
    episode: u32,
    place: Option<u32>,
    /// The indices of its moves since promises were last carried back along it.
    moves: Vec<u32>,
    /// Whether its exploring is steered, and whether its latest step explored.
    is_steered: bool,
    explored: bool,
}

impl Scout {
    /// Begins a lane's episode at `obs`.
    pub(super) fn start(&mut self, lane: usize, obs: Obs<'_>, actions: usize) {
        self.effects.resize(actions, 1.0);
        self.trails.resize(self.trails.len().max(lane + 1), Trail::default());
        self.carry_back(lane);
        self.episodes = self.episodes.wrapping_add(1);
        self.trails[lane].episode = self.episodes;
        self.arrive(lane, obs);
    }

    /// Takes in a lane's move, which led to `next` unless it terminated the episode.
    #[inline]
    pub(super) fn record(&mut self, lane: usize, action: usize, next: Option<Obs<'_>>) {
        let Some(from) = self.trails.get(lane).and_then(|trail| trail.place) else { return };
        let (known, index) = (self.places.len(), from as usize * self.effects.len() + action);
        let next = next.map_or(NOWHERE, |obs| self.arrive(lane, obs));
        if self.places.len() < known {
            return;
        }
        if let Trail { explored: true, is_steered, .. } = self.trails[lane] {
            let own = &mut self.yields[usize::from(is_steered)];
            *own = (*own + YIELD_RATE * (f32::from(self.places.len() > known) - *own))
                .max(LEAST_YIELD);
        }
        let Move { tries, next: before, .. } = self.moves[index];
        if tries == 0 {
            self.effects[action] += 0.01 * (f32::from(next != from) - self.effects[action]);
        }
        // Where a move can lead to several places, one piece of bad luck does not rule it out.
        // It can take a good many steps down a blank corridor before anything seems to change.
        let is_unlucky = match next == from {
            true => tries % 16 != 0,
            false => {
                tries % 4 != 0
                    && before != from
                    && self.best_promise(next) < self.best_promise(before)
            }
        };
        self.moves[index].next = if is_unlucky { before } else { next };
        self.moves[index].tries = tries.saturating_add(1);
        self.renew(index);
        self.trails[lane].moves.push(index as u32);
        // Other ways to a place would otherwise promise its novelty long after that has gone.
        for _ in 0..SWEEP {
            self.swept =
                self.swept.min(self.moves.len()).checked_sub(1).unwrap_or(self.moves.len() - 1);
            self.renew(self.swept);
        }
        if self.trails[lane].moves.len() >= LONGEST_EXPEDITION {
            self.carry_back(lane);
        }
    }

    /// Puts a lane at the place of `obs`, and gives that.
    fn arrive(&mut self, lane: usize, obs: Obs<'_>) -> u32 {
        let digest = obs.digest();
        if self.moves.len() >= MOST_MOVES {
            self.places.clear();
            self.moves.clear();
            self.index.clear();
            self.trails
                .iter_mut()
                .for_each(|trail| (trail.place, trail.moves) = (None, Vec::new()));
        }
        let (at, trail) =
            (*self.index.entry(digest).or_insert(self.places.len() as u32), &mut self.trails[lane]);
        if at as usize == self.places.len() {
            self.places.push(Place { digest, episode: 0, visits: 0 });
            self.moves.extend(self.effects.iter().map(|_| Move {
                tries: 0,
                next: NOWHERE,
                promise: 1.0,
            }));
        }
        let place = &mut self.places[at as usize];
        let earlier = if place.episode == trail.episode { place.visits } else { 0 };
        (place.episode, place.visits, trail.place) =
            (trail.episode, earlier.saturating_add(1), Some(at));
        at
    }

    fn moves_from(&self, place: u32) -> &[Move] {
        &self.moves[place as usize * self.effects.len()..][..self.effects.len()]
    }

    fn best_promise(&self, place: u32) -> f32 {
        let moves = if place == NOWHERE { &[] } else { self.moves_from(place) };
        moves.iter().fold(0.0, |best, each| best.max(each.promise))
    }

    /// Works out the promise of a move, if it has been tried, from those of the place that it leads to.
    #[inline]
    fn renew(&mut self, index: usize) {
        let Move { tries: tries @ 1.., next, .. } = self.moves[index] else { return };
        let stays = next as usize == index / self.effects.len();
        let later = if stays { 0.0 } else { REACH * self.best_promise(next) };
        self.moves[index].promise = later.max(0.5 / tries as f32);
    }

    fn carry_back(&mut self, lane: usize) {
        while let Some(index) = self.trails[lane].moves.pop() {
            self.renew(index as usize);
        }
    }

    /// Lets a lane's actor, which has tossed its coin, explore better or for longer.
    #[inline]
    pub(super) fn steer(&mut self, lane: usize, actor: &mut Actor, epsilon: f64) {
        let Some(&Trail { episode, place: Some(place), .. }) = self.trails.get(lane) else {
            actor.expedition = false;
            return;
        };
        let (mask, actions) = (actor.history.stacked().mask, self.effects.len());
        for action in (0..mask.len()).filter(|&action| !mask[action]) {
            self.moves[place as usize * actions + action].promise = 0.0;
        }
        let trail = &mut self.trails[lane];
        if actor.age.is_some_and(|age| age % LONGEST_EXPEDITION as u64 == 0) {
            let [chance, steered] = self.yields.map(|own| own.max(LEAST_YIELD).powi(2));
            trail.is_steered =
                actor.rng.random::<f32>() < (steered / (chance + steered)).clamp(0.1, 0.9);
        }
        trail.explored = actor.explored;
        if !(actor.explored && trail.is_steered) {
            actor.expedition = false;
            return;
        }
        let moves = self.moves_from(place);
        let appeal = |action: usize| match moves[action] {
            // Nearly equal effects count as equal, so that they leave the choice to chance.
            Move { tries: 0, .. } => (2.0 * self.effects[action]).min(1.0).sqrt(),
            Move { promise, next, .. } => {
                let seen = self.places.get(next as usize).filter(|next| next.episode == episode);
                promise / (1.0 + seen.map_or(0.0, |next| next.visits as f32))
            }
        };
        let legal = (0..actions).filter(|&action| is_legal(mask, action));
        let best = legal.clone().map(appeal).fold(0.0, f32::max);
        if best > DULL && appeal(actor.action) < best {
            actor.action = any_of(legal.filter(|&action| appeal(action) == best), &mut actor.rng);
        }

        // Some far places can be reached only by exploring all the way from the start.
        let is_known = moves.iter().any(|taken| taken.tries > 0);
        actor.expedition = match actor.age {
            Some(0) => is_known && actor.rng.random_bool(epsilon),
            age => actor.expedition && age < Some(LONGEST_EXPEDITION as u64),
        } && self.best_promise(place) > DULL;
    }

    /// Makes one that was read from a file ready, or gives `None` if no run could have made it.
    pub(super) fn load(mut self, actions: usize) -> Option<Self> {
        let (places, moves) = (self.places.len(), &self.moves);
        let is_sound = (self.effects.len() == actions || (self.trails.is_empty() && places == 0))
            && self.effects.iter().all(|effect| (0.0..=1.0).contains(effect))
            && moves.len() == places * actions
            && moves.iter().all(|taken| taken.next == NOWHERE || (taken.next as usize) < places)
            && self.trails.iter().all(|trail| {
                trail.place.is_none_or(|place| (place as usize) < places)
                    && trail.moves.iter().all(|&index| (index as usize) < moves.len())
            });
        self.index = self.places.iter().map(|place| place.digest).zip(0..).collect();
        is_sound.then_some(self)
    }
}

#[test]
fn it_reaches_the_end_of_a_lock_that_chance_never_would() {
    use rand::SeedableRng;

    // Each of 40 steps has one right action of three, and any other ends the episode.
    let (mut scout, mut actor) = (Scout::default(), Actor::new(crate::Rng::seed_from_u64(0)));
    let opens = |_: &u32| {
        actor.start((&[0.0]).into(), 1);
        scout.start(0, (&[0.0]).into(), 3);
        (0..40).all(|depth| {
            (actor.age, actor.explored) = (Some(depth as u64), actor.explore(1.0, 1, 3));
            scout.steer(0, &mut actor, 1.0);
            let (is_right, next) = (actor.action == depth * depth % 3, [depth as f32 + 1.0]);
            scout.record(0, actor.action, is_right.then(|| (&next).into()));
            is_right
        })
    };
    assert!((0..300).find(opens).is_some());
}
