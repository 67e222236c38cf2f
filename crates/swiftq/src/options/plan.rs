//! Flat settings become types, so that a senseless combination is refused here and cannot be
//! represented further in.

use swiftq_nn::{Architecture, Conv, Graph, Recurrence, Training};

use super::{self as options, Device, Precision, Settings, TargetNetwork, Unit, recipe};
use crate::clock::{Cadence, Decay, Schedule};
use crate::env::EnvSpec;
use crate::error::refuse;
use crate::head::{Head, Kind};
use crate::input::{Encoder, Encoding, GoalKeys};
use crate::random::Stream;
use crate::{Error, Result, capacity, memory};

/// Everything that the loop needs to know.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) lanes: usize,
    pub(crate) encoder: Encoder,
    pub(crate) model: Approximator,
    /// What lets the network remember, and the most steps that it then replays together.
    pub(crate) cell: Option<Recurrence>,
    pub(crate) sequence_length: usize,
    pub(crate) head: Head,
    pub(crate) experience: Sampling,
    pub(crate) bootstrap: TargetRule,
    pub(crate) schedule: Schedule,
    pub(crate) memory: memory::MemoryShape,
    pub(crate) gamma: f32,
    /// Whether the run may change that.
    pub(crate) chooses_gamma: bool,
    pub(crate) find_deadline: bool,
    pub(crate) idle_margin: f32,
    pub(crate) action_gap: f32,
    /// The goals, and the rows of each batch that get another.
    pub(crate) hindsight: Option<(GoalKeys, usize)>,
    pub(crate) best_episode_rows: usize,
    pub(crate) directed_exploration: bool,
    pub(crate) exploration_patience: u64,
    pub(crate) tau: f32,
    pub(crate) max_repeat: u64,
    pub(crate) greedy_returns: bool,
    pub(crate) clip_rewards: bool,
    pub(crate) terminal_on_life_loss: bool,
    pub(crate) normalize_observations: bool,
    pub(crate) normalize_values: bool,
    /// The reward that one unit of output stands for, if the user has fixed that.
    pub(crate) fixed_unit: Option<f32>,
    pub(crate) policy_average: f64,
    pub(crate) feature_decay: f32,
}

#[derive(Clone, Debug)]
pub(crate) enum Approximator {
    Table {
        states: usize,
        twin: bool,
    },
    Network {
        architecture: Box<Architecture>,
        graph: Graph,
        init: swiftq_nn::Init,
        training: Training,
        device: Device,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sampling {
    Online,
    Replay { batch_size: usize, n_steps: usize, priority_alpha: Option<f32> },
    Rollout { size: usize, epochs: usize, minibatches: usize, lambda: f32 },
}

/// Which estimate chooses the next action, and which values it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TargetRule {
    /// The online one does both.
    Online,
    /// The target network does both.
    Target,
    /// The online one chooses, and the target network (or the other table) values.
    Double,
    /// Neither: the returns are worked out beforehand.
    Frozen,
}

impl Plan {
    pub(crate) fn new(s: &Settings, env: &EnvSpec) -> Result<Self> {
        if s.eval_interval > 0 && s.eval_episodes == 0 {
            refuse!(
                "`eval_interval` asks for evaluations, but `eval_episodes` is 0; change one of them"
            );
        }
        let table = s.model == options::Model::Table;
        let encoding = Encoding {
            stack: s.frame_stack,
            layout: s.image_layout,
            pictures: s.pictures,
            table,
            precise: env.precise,
            embedding_size: s.embedding_size,
            grid_codes: s.grid_codes,
            actions_for_sets: (!s.row_arch.is_empty()).then_some(env.action_space.actions()?),
        };
        let encoder = Encoder::for_env(env, encoding, s.observation_mask)?;
        let (head, experience) = (head(s, env.action_space.actions()?)?, experience(s)?);
        let cell = cell(s, &head)?;
        Ok(Self {
            seed: s.seed,
            lanes: s.n_envs,
            model: if table {
                self::table(s, env, &head)?
            } else {
                network(s, &encoder, &head, experience, cell)?
            },
            bootstrap: bootstrap(s)?,
            schedule: schedule(s, experience)?,
            memory: memory(s, &encoder, experience),
            gamma: s.gamma as f32,
            chooses_gamma: s.chosen_gamma > 0.0,
            find_deadline: s.find_deadline,
            idle_margin: s.idle_margin as f32,
            action_gap: s.action_gap as f32,
            hindsight: GoalKeys::find(&env.observation_space)
                .zip(Some((s.hindsight * s.batch_size as f64) as usize).filter(|&rows| rows > 0)),
            best_episode_rows: (s.best_episode * s.batch_size as f64) as usize,
            directed_exploration: s.directed_exploration,
            exploration_patience: s.exploration_patience,
            tau: s.tau as f32,
            max_repeat: s.exploration_max_repeat,
            greedy_returns: s.greedy_returns,
            clip_rewards: s.clip_rewards,
            terminal_on_life_loss: s.terminal_on_life_loss,
            normalize_observations: s.normalize_observations,
            normalize_values: s.normalize_values,
            fixed_unit: (s.reward_scale != 1.0).then_some(s.reward_scale.recip() as f32),
            policy_average: s.policy_average,
            feature_decay: s.feature_decay as f32,
            sequence_length: s.sequence_length,
            cell,
            encoder,
            head,
            experience,
        })
    }

    /// Refuses a budget that ends before the first update.
    pub(crate) fn check_budget(&self, steps: u64) -> Result<()> {
        let (first, rollout) =
            (self.schedule.first_update(), matches!(self.experience, Sampling::Rollout { .. }));
        if first > steps {
            let cause = if rollout {
                "`n_envs` or `rollout_steps`"
            } else {
                "`learning_starts` or `train_freq`"
            };
            refuse!(
                "the first update would come at step {first}, but the budget is {steps} steps, so nothing would \
                 be learned; raise `steps`, or lower {cause}"
            );
        }
        Ok(())
    }

    /// Whether its outputs can be [stretched](crate::head::stretch) to hold extreme rewards. Only
    /// a squared error on replayed transitions then still finds the mean.
    #[inline]
    pub(crate) fn can_stretch(&self) -> bool {
        !self.encoder.table
            && self.head.kind == Kind::Scalar { huber: false }
            && matches!(self.experience, Sampling::Replay { .. })
    }

    /// The float inputs of a network, or the states of a table, and the rows of any embedding.
    pub(crate) fn inputs(&self) -> [usize; 2] {
        match self.model {
            Approximator::Table { states, .. } => [states, 0],
            Approximator::Network { .. } => self.encoder.input_counts(),
        }
    }

    /// The length of each of the Q-function's buffers.
    pub(crate) fn parameters(&self) -> usize {
        match &self.model {
            Approximator::Table { states, .. } => states * self.head.actions,
            Approximator::Network { graph, .. } => graph.parameters(),
        }
    }
}

fn head(s: &Settings, actions: usize) -> Result<Head> {
    let kind = match s.head {
        options::HeadKind::Scalar => Kind::Scalar { huber: s.loss == options::Loss::Huber },
        _ if s.experience == options::Experience::Rollout => {
            refuse!(
                "a rollout's λ-returns are single numbers; use `head = scalar` or `experience = replay`"
            )
        }
        options::HeadKind::Quantile => Kind::Quantile { atoms: s.atoms },
        options::HeadKind::Categorical if s.normalize_values => {
            refuse!(
                "a categorical head's range is fixed by `v_min` and `v_max`; turn `normalize_values` off"
            )
        }
        options::HeadKind::Categorical => {
            Kind::Categorical { atoms: s.atoms, low: s.v_min as f32, high: s.v_max as f32 }
        }
    };
    let head = Head { actions, dueling: s.dueling, kind, stretched: false };
    head.check()?;
    Ok(head)
}

fn cell(s: &Settings, head: &Head) -> Result<Option<Recurrence>> {
    if !s.recurrent {
        return Ok(None);
    }
    let sizes = [("state_size", s.state_size), ("sequence_length", s.sequence_length)];
    let least_buffer = 2 * memory::SPACING * s.n_envs;
    if let Some((name, size)) = sizes.iter().find(|(_, size)| size % memory::SPACING != 0) {
        refuse!("`{name}` must be a multiple of 16, such as {}", size.next_multiple_of(16));
    } else if s.model == options::Model::Table {
        refuse!("a table cannot be `recurrent`; use the default, or `model = network`");
    } else if s.experience == options::Experience::Online {
        refuse!(
            "a `recurrent` agent learns from sequences; use `experience = replay` or `rollout`"
        );
    } else if s.net_arch.is_empty() {
        refuse!("a `recurrent` agent needs a hidden layer to read its state; give `net_arch` one");
    } else if s.experience == options::Experience::Replay && s.buffer_size < least_buffer {
        refuse!(
            "a `recurrent` agent replays sequences; raise `buffer_size` to at least {least_buffer}"
        );
    }
    Ok(Some(Recurrence { width: s.state_size, cues: head.actions }))
}

fn experience(s: &Settings) -> Result<Sampling> {
    Ok(match s.experience {
        options::Experience::Online => Sampling::Online,
        options::Experience::Replay => Sampling::Replay {
            batch_size: s.batch_size,
            n_steps: s.n_steps,
            priority_alpha: s.prioritized.then_some(s.priority_alpha as f32),
        },
        options::Experience::Rollout => {
            let size = s.n_envs * s.rollout_steps;
            if s.minibatches > size {
                refuse!(
                    "a rollout of {size} steps cannot fill {} `minibatches`; use at most {size}",
                    s.minibatches
                );
            }
            Sampling::Rollout {
                size,
                epochs: s.epochs,
                minibatches: s.minibatches,
                lambda: s.q_lambda as f32,
            }
        }
    })
}

fn bootstrap(s: &Settings) -> Result<TargetRule> {
    let target = s.target_network != TargetNetwork::None;
    Ok(match (s.experience, s.double) {
        (options::Experience::Rollout, true) => {
            refuse!("a rollout has one estimate of the values; turn `double` off")
        }
        (options::Experience::Rollout, false) => TargetRule::Frozen,
        (_, true) if target || s.model == options::Model::Table => TargetRule::Double,
        (_, true) => refuse!(
            "`double` needs a target network; set `target_update_interval` or `tau`, or turn it off"
        ),
        (_, false) if target => TargetRule::Target,
        (_, false) => TargetRule::Online,
    })
}

fn table(s: &Settings, env: &EnvSpec, head: &Head) -> Result<Approximator> {
    let states = env.observation_space.count().unwrap_or(usize::MAX);
    if s.learning_rate > 1.0 {
        refuse!("a table's `learning_rate` must be at most 1, not {}", s.learning_rate);
    }
    let bytes = states as f64 * head.actions as f64 * if s.double { 16.0 } else { 12.0 };
    capacity::require(bytes, "the table", "use `model = network`")?;
    Ok(Approximator::Table { states, twin: s.double })
}

fn network(
    s: &Settings,
    encoder: &Encoder,
    head: &Head,
    experience: Sampling,
    recurrence: Option<Recurrence>,
) -> Result<Approximator> {
    let mut hidden = s.net_arch.clone();
    if let Some(last) = hidden.last_mut() {
        *last *= head.groups().len();
    }
    let convs = |shape, is_image: bool| {
        let layers = match (is_image, s.convs.is_empty()) {
            (true, true) => recipe::convs(shape),
            (true, false) => s.convs.clone(),
            (false, _) => recipe::code_convs(shape),
        };
        let convs: Vec<_> = layers.into_iter().map(options::ConvLayer::conv).collect();
        let fits = convs.iter().try_fold(shape, |shape, conv| conv.output(shape)).is_some();
        if s.pad_convs && fits { reaching_the_edges(convs, shape) } else { convs }
    };
    let architecture = Architecture {
        images: encoder.images(convs),
        sets: encoder.sets(&s.row_arch, head.atoms()),
        embedding: encoder.embedding(),
        features: encoder.features(),
        hidden,
        recurrence,
        outputs: head.groups(),
        layer_norm: s.layer_norm,
        noisy: s.noisy,
        shared_output_bias: s.shared_output_bias,
    };
    architecture
        .check()
        .map_err(|reason| Error::Input(format!("{reason}; change `net_arch` or `convs`")))?;
    let rows = match experience {
        Sampling::Online => 1,
        Sampling::Replay { batch_size, .. } => batch_size,
        Sampling::Rollout { size, minibatches, .. } => size.div_ceil(minibatches),
    };
    // Each run of steps, which can be a single one, brings the rest of its sequence with it.
    let rows = match (recurrence, experience) {
        (None, _) => rows,
        (_, Sampling::Replay { .. }) => 2 * rows + s.sequence_length,
        _ => 2 * rows + s.sequence_length * (2 + rows / s.rollout_steps),
    };
    let cure = "use a smaller `net_arch`, batch or `n_envs`";
    let graph = architecture.graph();
    capacity::require(working_bytes(&graph, rows.max(s.n_envs)), "the network", cure)?;

    let (epsilon, decay) = (s.optimizer_eps as f32, s.rmsprop_decay as f32);
    let training = Training {
        optimizer: match s.optimizer {
            options::Optimizer::Adam => swiftq_nn::Optimizer::Adam { epsilon },
            options::Optimizer::RAdam => swiftq_nn::Optimizer::RAdam { epsilon },
            options::Optimizer::RmsProp => swiftq_nn::Optimizer::RmsProp { decay, epsilon },
            options::Optimizer::CentredRmsProp => {
                swiftq_nn::Optimizer::CentredRmsProp { decay, epsilon }
            }
            options::Optimizer::Sgd => swiftq_nn::Optimizer::Sgd,
        },
        max_grad_norm: (s.max_grad_norm > 0.0).then_some(s.max_grad_norm as f32),
        target: s.target_network != TargetNetwork::None,
        soft_target: s.target_network == TargetNetwork::Soft,
        precision: precision(s)?,
        noise_seed: Stream::Noise.seed(s.seed),
        threads: if s.threads > 0 {
            s.threads.min(capacity::cores().max(2))
        } else {
            capacity::cores()
        },
    };
    let init = match s.init {
        options::Init::FanIn => swiftq_nn::Init::FanIn,
        options::Init::LeCun => swiftq_nn::Init::LeCun,
        options::Init::He => swiftq_nn::Init::He,
    };
    Ok(Approximator::Network {
        architecture: architecture.into(),
        graph,
        init,
        training,
        device: s.device,
    })
}

fn precision(s: &Settings) -> Result<swiftq_nn::Precision> {
    Ok(match s.precision {
        Precision::Auto => swiftq_nn::Precision::Auto,
        Precision::F32 => swiftq_nn::Precision::F32,
        Precision::Bf16 if s.device == Device::Gpu => {
            refuse!("a GPU trains in f32; set `precision = auto`")
        }
        Precision::Bf16 if !swiftq_nn::has_bf16() => {
            refuse!(
                "this processor has no bfloat16 instructions (AVX-512 BF16); set `precision = auto`"
            )
        }
        Precision::Bf16 => swiftq_nn::Precision::Bf16,
    })
}

/// Adds the least padding with which each convolution's last window reaches the edge of its input.
fn reaching_the_edges(mut convs: Vec<Conv>, mut shape: [usize; 3]) -> Vec<Conv> {
    for conv in &mut convs {
        for axis in 0..2 {
            let (kernel, stride) = (conv.kernel[axis], conv.stride[axis]);
            let reaches = |&padding: &usize| {
                let slack = (shape[axis + 1] + 2 * padding).checked_sub(kernel);
                slack.is_some_and(|slack| slack % stride <= padding)
            };
            let least = (conv.padding[axis]..kernel.min(conv.padding[axis] + stride)).find(reaches);
            conv.padding[axis] = least.unwrap_or(conv.padding[axis]);
        }
        shape = conv.output(shape).unwrap_or(shape);
    }
    convs
}

/// A generous estimate: eight copies of the weights, and four of each row's activations.
fn working_bytes(graph: &Graph, rows: usize) -> f64 {
    let activations: usize = graph.nodes().iter().map(|node| node.shape.size()).sum();
    4.0 * (8.0 * graph.parameters() as f64 + 4.0 * rows as f64 * activations as f64)
}

fn schedule(s: &Settings, experience: Sampling) -> Result<Schedule> {
    let (cadence, updates) = match experience {
        Sampling::Online => (Cadence::Steps(1), Some(1)),
        Sampling::Rollout { size, epochs, minibatches, .. } => {
            (Cadence::Steps(size as u64), Some((epochs * minibatches) as u64))
        }
        Sampling::Replay { .. } if s.gradient_steps == 0 => {
            refuse!("with `gradient_steps = 0` nothing would be learned; use 1 or more, or -1")
        }
        Sampling::Replay { .. } => {
            let cadence =
                if s.train_freq_unit == Unit::Step { Cadence::Steps } else { Cadence::Episodes };
            (cadence(s.train_freq), u64::try_from(s.gradient_steps).ok())
        }
    };
    let decay = match (s.exploration_steps, s.exploration_episodes) {
        (0, 0) => Decay::Steps(s.exploration_fraction * s.span() as f64),
        (steps, 0) => Decay::Steps(steps as f64),
        (0, episodes) => Decay::Episodes(episodes as f64),
        _ => refuse!("give `exploration_steps` or `exploration_episodes`, not both"),
    };
    Ok(Schedule {
        span: s.span(),
        learning_starts: s.learning_starts,
        cadence,
        updates,
        sync_interval: (s.target_network == TargetNetwork::Periodic)
            .then_some(s.target_update_interval),
        soft_target: s.target_network == TargetNetwork::Soft,
        epsilon: [s.exploration_initial_eps, s.exploration_final_eps],
        decay,
        rate: [s.learning_rate, s.learning_rate * s.learning_rate_final_fraction],
        rate_power: s.learning_rate_power as i32,
        extended_epsilon: s.exploration_extended_eps,
        extended_rate: s.learning_rate * s.learning_rate_extended_fraction,
        priority_beta: s.priority_beta,
    })
}

fn memory(s: &Settings, encoder: &Encoder, experience: Sampling) -> memory::MemoryShape {
    let (values, bytes) = encoder.frame;
    let window = match experience {
        Sampling::Online => 1,
        Sampling::Replay { .. } => s.buffer_size.div_ceil(s.n_envs),
        // A step can fill two slots, and a lane can get ahead of those that pause to reset.
        Sampling::Rollout { .. } => {
            2 * s.rollout_steps + 8 + usize::from(s.recurrent) * s.sequence_length
        }
    };
    memory::MemoryShape { lanes: s.n_envs, window, stack: s.frame_stack, values, bytes }
}
