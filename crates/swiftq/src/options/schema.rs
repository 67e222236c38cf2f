//! Every option, once: its type, neutral value, range, scope and help.

use std::ops::RangeInclusive;

use toml::Value;

use super::Options;
use super::situation::Situation;
use super::value::*;
use crate::input::{GridCodes, ImageLayout, Pictures};

/// The description of an option, from which flags, keywords and docs are made.
#[derive(Debug)]
pub struct OptionInfo {
    /// Its TOML key and Python keyword. The flag has dashes for the underscores.
    pub name: &'static str,
    help: &'static str,
    pub(super) scope: Scope,
    range: RangeInclusive<f64>,
    expected: fn() -> String,
    pub(super) get: fn(&Settings) -> Value,
    set: fn(&mut Settings, &Value) -> Option<Vec<f64>>,
}

impl OptionInfo {
    /// What it does.
    pub fn help(&self) -> &'static str {
        self.help.trim()
    }

    /// The values that it takes, in words.
    pub fn accepts(&self) -> String {
        let range = match (*self.range.start(), *self.range.end()) {
            (_, f64::INFINITY) => String::new(),
            (ABOVE_ZERO, high) => format!(" above 0 and at most {high}"),
            (low, high) => format!(" from {low} to {high}"),
        };
        (self.expected)() + &range
    }

    /// When it has an effect, in words, or `None` for always.
    pub fn applies_to(&self) -> Option<&'static str> {
        self.scope.describe()
    }

    /// Its value where no preset or rule chooses another.
    pub fn neutral(&self) -> Value {
        (self.get)(&Settings::neutral())
    }

    /// Whether it is true or false, so that its flag needs no value.
    pub fn is_switch(&self) -> bool {
        self.neutral().is_bool()
    }

    pub(super) fn set(&self, settings: &mut Settings, value: &Value) -> Result<(), String> {
        match (self.set)(settings, value) {
            Some(numbers) if numbers.iter().all(|number| self.range.contains(number)) => Ok(()),
            _ => {
                let given: String = value.to_string().chars().take(80).collect();
                Err(format!("`{}` must be {}, not {given}", self.name, self.accepts()))
            }
        }
    }
}

/// When an option has an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Always,
    Network,
    Images,
    LargeArrays,
    Grids,
    MaskKey,
    Goals,
    Recurrent,
    Features,
    FixedUnit,
    Scalar,
    ScalarReplay,
    EvenReplay,
    Distributional,
    Categorical,
    Adaptive,
    RmsProp,
    Replay,
    Prioritized,
    Rollout,
    Stepwise,
    Target,
    Periodic,
    Atari,
}

impl Scope {
    /// Whether an option of this scope makes sense only for a network.
    pub(super) fn needs_network(self) -> bool {
        use Scope::*;
        !matches!(
            self,
            Always | MaskKey | Goals | Replay | Prioritized | Rollout | Stepwise | Atari
        )
    }

    pub(super) fn holds(self, s: &Settings, situation: &Situation) -> bool {
        if self.needs_network() && s.model == Model::Table {
            return false;
        }
        match self {
            Self::Always | Self::Network => true,
            Self::Images => !situation.images.is_empty(),
            Self::LargeArrays => situation.large_arrays,
            Self::Grids => situation.grids,
            Self::MaskKey => situation.mask_key,
            Self::Goals => situation.goals && s.experience == Experience::Replay && !s.recurrent,
            Self::Recurrent => s.recurrent,
            Self::Features => s.normalize_observations && s.experience == Experience::Replay,
            Self::FixedUnit => s.head == HeadKind::Scalar && !s.normalize_values,
            Self::Scalar => s.head == HeadKind::Scalar,
            Self::ScalarReplay => s.head == HeadKind::Scalar && s.experience == Experience::Replay,
            Self::EvenReplay => {
                Self::ScalarReplay.holds(s, situation) && !s.prioritized && !s.recurrent
            }
            Self::Distributional => s.head != HeadKind::Scalar,
            Self::Categorical => s.head == HeadKind::Categorical,
            Self::Adaptive => s.optimizer != Optimizer::Sgd,
            Self::RmsProp => matches!(s.optimizer, Optimizer::RmsProp | Optimizer::CentredRmsProp),
            Self::Replay => s.experience == Experience::Replay,
            Self::Prioritized => s.experience == Experience::Replay && s.prioritized,
            Self::Rollout => s.experience == Experience::Rollout,
            Self::Stepwise => s.model == Model::Network && s.experience != Experience::Rollout,
            Self::Target => s.target_network != TargetNetwork::None,
            Self::Periodic => s.target_network == TargetNetwork::Periodic,
            Self::Atari => situation.atari,
        }
    }

    pub(super) fn describe(self) -> Option<&'static str> {
        Some(match self {
            Self::Always => return None,
            Self::Network => "`model = network`",
            Self::Images => "a network that reads images",
            Self::LargeArrays => "a network that reads an array of 24 by 24 or more",
            Self::Grids => "a network that reads an array of numbers with two or three axes",
            Self::MaskKey => "an observation with the key `action_mask`",
            Self::Goals => {
                "replay of an observation with the keys `achieved_goal` and `desired_goal`, unless it is `recurrent`"
            }
            Self::Recurrent => "`recurrent = true`",
            Self::Features => "a network with `normalize_observations` and `experience = replay`",
            Self::FixedUnit => "a network with `head = scalar` and no `normalize_values`",
            Self::Scalar => "a network with `head = scalar`",
            Self::ScalarReplay => "a network with `head = scalar` and `experience = replay`",
            Self::EvenReplay => {
                "a network with `head = scalar` and replay that is neither `prioritized` nor `recurrent`"
            }
            Self::Distributional => "`head = categorical` or `head = quantile`",
            Self::Categorical => "`head = categorical`",
            Self::Adaptive => "a network whose optimizer is not `sgd`",
            Self::RmsProp => "an RMSprop optimizer",
            Self::Replay => "`experience = replay`",
            Self::Prioritized => "`prioritized = true`",
            Self::Rollout => "`experience = rollout`",
            Self::Stepwise => "a network with `experience = online` or `replay`",
            Self::Target => "an agent with a target network",
            Self::Periodic => "`target_network = periodic`",
            Self::Atari => "an Atari game (`ALE/...`)",
        })
    }
}

const ANY: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
const UNIT: RangeInclusive<f64> = 0.0..=1.0;
const ABOVE_ZERO: f64 = 1e-30;
pub(super) const MOST_STEPS: f64 = 1e15;

macro_rules! options {
    ($(#[doc = $help:literal] $name:ident: $type:ty = $neutral:expr, $range:expr, $scope:ident;)*) => {
        /// Every option's value in force, after presets and defaults. One that does not apply
        /// holds its neutral value.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            /// The named algorithm, or `None` where swiftq chose.
            pub preset: Option<String>,
            $(#[doc = $help] pub $name: $type,)*
        }

        impl Settings {
            /// Plain Q-learning, with nothing added.
            pub(crate) fn neutral() -> Self {
                Self { preset: None, $($name: $neutral,)* }
            }
        }

        impl Options {
            $(#[doc = $help]
            pub fn $name(mut self, value: $type) -> Self {
                self.values.insert(stringify!($name), value.to_toml());
                self
            })*
        }

        /// Every option.
        pub static SCHEMA: &[OptionInfo] = &[$(OptionInfo {
            name: stringify!($name),
            help: $help,
            scope: Scope::$scope,
            range: $range,
            expected: <$type>::expected,
            get: |settings| settings.$name.to_toml(),
            set: |settings, value| {
                settings.$name = <$type as OptionValue>::parse(value)?;
                Some(settings.$name.numbers())
            },
        },)*];
    };
}

options! {
    /// The budget of environment steps, counted over all lanes.
    steps: u64 = 50_000, 1.0..=MOST_STEPS, Always;
    /// A budget of time in place of `steps`, or 0 for none. With both, the first to run out counts.
    minutes: f64 = 0.0, 0.0..=1e7, Always;
    /// While the policy is still improving, a spent budget doubles up to this many steps.
    extend_to: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// The steps that the schedules span, or 0 for `steps`.
    schedule_steps: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// Decides every random choice. With none given, one is drawn and recorded.
    seed: u64 = 0, ANY, Always;
    /// Copies of the environment (lanes) that step together.
    n_envs: usize = 1, 1.0..=4096.0, Always;
    /// The most threads to use, or 0 for one on each core. Results do not depend on it.
    threads: usize = 0, 0.0..=1024.0, Always;
    /// Where the network runs.
    device: Device = Device::Cpu, ANY, Network;
    /// What the CPU multiplies in training. Weights, sums and a policy's predictions stay `f32`.
    precision: Precision = Precision::Auto, ANY, Network;
    /// Truncate episodes at this many steps, or 0 for the environment's own limit.
    max_episode_steps: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// Take only actions that the observation's `action_mask` allows.
    observation_mask: bool = false, ANY, MaskKey;

    /// What holds the Q-values.
    model: Model = Model::Network, ANY, Always;
    /// The widths of the hidden layers.
    net_arch: Vec<usize> = vec![64, 64], 1.0..=65536.0, Network;
    /// The convolutions and max pools over each image, or an empty list to choose by its size.
    convs: Vec<ConvLayer> = Vec::new(), 1.0..=4096.0, Images;
    /// Pad any convolution whose stride would leave the last rows or columns unread.
    pad_convs: bool = false, ANY, Images;
    /// Which large arrays are pictures. The others are tables or grids of codes.
    pictures: Pictures = Pictures::All, ANY, LargeArrays;
    /// How to read a Box with three axes.
    image_layout: ImageLayout = ImageLayout::Auto, ANY, Network;
    /// How many of the latest observations the network sees.
    frame_stack: usize = 1, 1.0..=64.0, Network;
    /// The agent remembers, in a state that it carries through each episode. Use its policy through `player()`.
    recurrent: bool = false, ANY, Always;
    /// The numbers in that state, which is a multiple of 16.
    state_size: usize = 64, 16.0..=1024.0, Recurrent;
    /// The most steps that are replayed together, and so the furthest back that an error reaches. It is a multiple of 16.
    sequence_length: usize = 128, 16.0..=65536.0, Recurrent;
    /// The numbers learned for each value of a discrete observation that has over 256, or 0 for one-hots.
    embedding_size: usize = 0, 0.0..=4096.0, Network;
    /// Which grids have numbers that are read as codes, as well as for their size.
    grid_codes: GridCodes = GridCodes::None, ANY, Grids;
    /// The widths of layers that each row of a table or a `Sequence` goes through, or an empty list for none.
    row_arch: Vec<usize> = Vec::new(), 1.0..=4096.0, Network;
    /// How the first weights are drawn.
    init: Init = Init::FanIn, ANY, Network;
    /// Put LayerNorm before each ReLU.
    layer_norm: bool = false, ANY, Network;
    /// Learn a value and advantages, each with its own copy of the last hidden layer.
    dueling: bool = false, ANY, Network;
    /// Explore through learned noise on the dense layers' weights.
    noisy: bool = false, ANY, Network;
    /// Give all actions one output bias.
    shared_output_bias: bool = false, ANY, Scalar;
    /// What is learned for each action: its mean return, or the return's distribution.
    head: HeadKind = HeadKind::Scalar, ANY, Network;
    /// The points that describe a distribution.
    atoms: usize = 51, 2.0..=1024.0, Distributional;
    /// The lowest return that a categorical head can hold.
    v_min: f64 = -10.0, -1e12..=1e12, Categorical;
    /// The highest return that a categorical head can hold.
    v_max: f64 = 10.0, -1e12..=1e12, Categorical;
    /// Bring each feature to a common scale, whatever its units, offset and outliers.
    normalize_observations: bool = false, ANY, Network;
    /// Learn values on a scale that suits the rewards seen. Reported values keep the reward's units.
    normalize_values: bool = false, ANY, Always;
    /// The network learns from the rewards times this. Reported values keep the reward's units.
    reward_scale: f64 = 1.0, 1e-12..=1e12, FixedUnit;
    /// The policy is the mean of the weights over this latest share of the run, or 0 for the newest.
    policy_average: f64 = 0.0, UNIT, Always;

    /// The discount for each step.
    gamma: f64 = 0.99, UNIT, Always;
    /// While `gamma` equals this, the run chooses the discount itself and records it in both. 0 is for a fixed one.
    chosen_gamma: f64 = 0.0, UNIT, Always;
    /// Learn as if the time limit ended the task, once an observation is seen to show the time.
    find_deadline: bool = false, ANY, Always;
    /// How far a move that never changes anything is set below the best, in tenths of the largest value if that is normalised.
    idle_margin: f64 = 0.0, 0.0..=1e12, ScalarReplay;
    /// Lower an action's target by this share of how far it is below the best, which sets the best further apart.
    action_gap: f64 = 0.0, 0.0..=0.99, ScalarReplay;
    /// Choose the next action with one estimate and value it with another (Double Q-learning).
    double: bool = false, ANY, Always;
    /// Learn from rewards limited to ±1. Scores stay true, and Q is then in clipped units.
    clip_rewards: bool = false, ANY, Always;
    /// The loss on the error.
    loss: Loss = Loss::Squared, ANY, Scalar;
    /// The rule that turns gradients into steps.
    optimizer: Optimizer = Optimizer::Adam, ANY, Network;
    /// The small number that the optimizer adds to its denominator.
    optimizer_eps: f64 = 1e-8, ABOVE_ZERO..=1.0, Adaptive;
    /// The decay of RMSprop's running means.
    rmsprop_decay: f64 = 0.9, 0.0..=0.99999, RmsProp;
    /// The step size at the start.
    learning_rate: f64 = 1e-3, ABOVE_ZERO..=1e12, Always;
    /// The share of the learning rate that is left once it has fallen over the budget.
    learning_rate_final_fraction: f64 = 1.0, UNIT, Always;
    /// It falls as this power of the share of the budget that is left, so 1 is a straight line.
    learning_rate_power: u64 = 1, 1.0..=8.0, Always;
    /// The share of the learning rate that it returns to past the budget, or 0 to leave it final.
    learning_rate_extended_fraction: f64 = 0.0, UNIT, Always;
    /// Scale down any gradient with a greater norm, or 0 for no limit.
    max_grad_norm: f64 = 0.0, 0.0..=1e30, Network;

    /// What an update learns from.
    experience: Experience = Experience::Replay, ANY, Always;
    /// The steps that replay holds, over all lanes.
    buffer_size: usize = 100_000, 1.0..=4e9, Replay;
    /// The transitions in each update. A recurrent agent takes whole sequences until it has this many.
    batch_size: usize = 32, 1.0..=65536.0, Replay;
    /// The steps of random play before the first update.
    learning_starts: u64 = 0, 0.0..=MOST_STEPS, Replay;
    /// The steps (over all lanes) or episodes between rounds of updates.
    train_freq: u64 = 1, 1.0..=MOST_STEPS, Replay;
    /// What `train_freq` counts.
    train_freq_unit: Unit = Unit::Step, ANY, Replay;
    /// The updates in each round, or -1 for one for each step since the last round.
    gradient_steps: i64 = 1, -1.0..=1e9, Replay;
    /// The rewards summed before a value is used.
    n_steps: usize = 1, 1.0..=1024.0, Replay;
    /// End those sums before any random action, so that exploring does not lower the values.
    greedy_returns: bool = false, ANY, Replay;
    /// Where nothing is left to chance, the share of each batch that holds values up to the best episode's returns.
    best_episode: f64 = 0.0, 0.0..=0.95, EvenReplay;
    /// The share of each batch that is replayed as if a goal reached later had been the aim.
    hindsight: f64 = 0.0, 0.0..=0.95, Goals;
    /// The pull towards zero on the weights of many continuous features, while replay is being memorised.
    feature_decay: f64 = 0.0, UNIT, Features;
    /// Replay transitions with large errors more often.
    prioritized: bool = false, ANY, Replay;
    /// The power of the error that gives a priority.
    priority_alpha: f64 = 0.5, UNIT, Prioritized;
    /// The first strength of the correction for priorities. It rises to 1 over the budget.
    priority_beta: f64 = 0.4, UNIT, Prioritized;
    /// The steps that each lane adds to a rollout.
    rollout_steps: usize = 32, 1.0..=65536.0, Rollout;
    /// The passes over each rollout.
    epochs: usize = 2, 1.0..=1024.0, Rollout;
    /// The updates in each pass.
    minibatches: usize = 32, 1.0..=65536.0, Rollout;
    /// The λ of a rollout's returns: 0 is one-step Q-learning.
    q_lambda: f64 = 0.65, UNIT, Rollout;

    /// When the target network follows the online one.
    target_network: TargetNetwork = TargetNetwork::None, ANY, Stepwise;
    /// The steps between moves of the target network.
    target_update_interval: u64 = 1000, 1.0..=MOST_STEPS, Periodic;
    /// The share of the way that it moves. Given without an interval, it moves after every update.
    tau: f64 = 1.0, ABOVE_ZERO..=1.0, Target;

    /// The share of actions that are random, at the start.
    exploration_initial_eps: f64 = 1.0, UNIT, Always;
    /// That share once it has fallen.
    exploration_final_eps: f64 = 0.05, UNIT, Always;
    /// The share that it returns to past the budget, or 0 to leave it final.
    exploration_extended_eps: f64 = 0.0, UNIT, Always;
    /// The share of the budget over which it falls.
    exploration_fraction: f64 = 0.1, UNIT, Always;
    /// If not 0, it falls over this many steps instead.
    exploration_steps: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// If not 0, it falls after each of this many episodes instead.
    exploration_episodes: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// A random action is kept for at least n steps with chance 1/n, up to this many. Those steps count towards the share.
    exploration_max_repeat: u64 = 1, 1.0..=1e6, Always;
    /// Where observations recur, steer those actions towards what has been tried least.
    directed_exploration: bool = false, ANY, Always;
    /// Their share stays above a half until this many steps have been rewarded, or 0 to go by the schedule alone.
    exploration_patience: u64 = 0, 0.0..=MOST_STEPS, Always;

    /// The chance that the emulator repeats the last action.
    sticky_actions: f64 = 0.0, UNIT, Atari;
    /// The most no-op frames at the start of a game.
    noop_max: u64 = 30, 0.0..=10_000.0, Atari;
    /// Learn as if a lost life ended the game. Scores still cover whole games.
    terminal_on_life_loss: bool = false, ANY, Atari;

    /// The episodes in an evaluation, or 0 for no evaluation.
    eval_episodes: usize = 20, 0.0..=1e7, Always;
    /// The chance of a random action in an evaluation.
    eval_epsilon: f64 = 0.0, UNIT, Always;
    /// The steps between evaluations that keep the best policy, or 0 for none.
    eval_interval: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// The steps between rows of metrics, or 0 for about 200 rows over the budget.
    log_interval: u64 = 0, 0.0..=MOST_STEPS, Always;
    /// The seconds between the command's checkpoints, or 0 for no checkpoints.
    checkpoint_seconds: f64 = 300.0, 0.0..=1e9, Always;
}
