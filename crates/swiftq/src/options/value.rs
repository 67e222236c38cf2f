//! The types that an option can have, read from TOML values or from the text of a flag.

use std::fmt;

use swiftq_nn::Conv;
use toml::Value;

use crate::input::{GridCodes, ImageLayout, Pictures};

/// A type of option.
pub(super) trait OptionValue: Sized {
    /// What is accepted, to follow "must be".
    fn expected() -> String;
    fn parse(value: &Value) -> Option<Self>;
    fn to_toml(&self) -> Value;
    /// The numbers to hold against the option's range.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

/// Reads a count written as `100000`, `100_000`, `1e5`, `100k` or `0.1M`.
pub fn parse_count(text: &str) -> Option<u64> {
    whole(&text.into())?.try_into().ok()
}

fn number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Integer(number) => *number as f64,
        Value::Float(number) => *number,
        Value::String(text) => {
            // As an exponent, a suffix is exact: 1.1 * 1000.0 is not 1100. A small m could also be
            // minutes or thousandths.
            text.trim()
                .replace('_', "")
                .replace(['k', 'K'], "e3")
                .replace('M', "e6")
                .parse()
                .ok()?
        }
        _ => return None,
    };
    number.is_finite().then_some(number)
}

fn whole(value: &Value) -> Option<i64> {
    if value.as_str().and_then(super::count_doubt).is_some() {
        return None;
    }
    let exact = value.as_integer().or_else(|| value.as_str()?.trim().parse().ok());
    exact.or_else(|| number(value).filter(|n| n.fract() == 0.0 && n.abs() < 9e15).map(|n| n as i64))
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl OptionValue for $type {
            fn expected() -> String {
                "a whole number".into()
            }
            fn parse(value: &Value) -> Option<Self> {
                whole(value)?.try_into().ok()
            }
            fn to_toml(&self) -> Value {
                i64::try_from(*self).map_or_else(|_| self.to_string().into(), Value::Integer)
            }
            fn numbers(&self) -> Vec<f64> {
                vec![*self as f64]
            }
        }
    )*};
}
whole_numbers!(u64, usize, i64);

impl OptionValue for f64 {
    fn expected() -> String {
        "a number".into()
    }
    fn parse(value: &Value) -> Option<Self> {
        number(value)
    }
    fn to_toml(&self) -> Value {
        Value::Float(*self)
    }
    fn numbers(&self) -> Vec<f64> {
        vec![*self]
    }
}

impl OptionValue for bool {
    fn expected() -> String {
        "true or false".into()
    }
    fn parse(value: &Value) -> Option<Self> {
        value.as_bool().or_else(|| value.as_str()?.trim().to_lowercase().parse().ok())
    }
    fn to_toml(&self) -> Value {
        Value::Boolean(*self)
    }
}

impl<T: OptionValue> OptionValue for Vec<T> {
    fn expected() -> String {
        format!("a list, each item being {}", T::expected())
    }
    fn parse(value: &Value) -> Option<Self> {
        match value {
            Value::Array(items) => items.iter().map(T::parse).collect(),
            Value::String(text) => {
                let items =
                    text.trim().trim_start_matches('[').trim_end_matches(']').split_terminator(',');
                items.map(|item| T::parse(&item.trim().trim_matches(['"', '\'']).into())).collect()
            }
            single => Some(vec![T::parse(single)?]),
        }
    }
    fn to_toml(&self) -> Value {
        Value::Array(self.iter().map(T::to_toml).collect())
    }
    fn numbers(&self) -> Vec<f64> {
        self.iter().flat_map(T::numbers).collect()
    }
}

/// A square convolution, written `32x8/4` (channels, kernel, stride) or `32x3/1p1` with padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvLayer {
    /// Output channels, or 0 for a max pool, which takes the greatest value of each channel.
    pub channels: usize,
    /// The side of the window.
    pub kernel: usize,
    /// The distance between windows.
    pub stride: usize,
    /// Zeros added on each side.
    pub padding: usize,
}

impl ConvLayer {
    /// A convolution with no padding.
    pub const fn new(channels: usize, kernel: usize, stride: usize) -> Self {
        Self { channels, kernel, stride, padding: 0 }
    }

    /// A max pool with no padding.
    pub const fn max_pool(kernel: usize, stride: usize) -> Self {
        Self::new(0, kernel, stride)
    }

    /// The same, with this padding.
    pub const fn padded(self, padding: usize) -> Self {
        Self { padding, ..self }
    }

    pub(crate) fn conv(self) -> Conv {
        Conv {
            channels: self.channels,
            kernel: [self.kernel; 2],
            stride: [self.stride; 2],
            padding: [self.padding; 2],
        }
    }
}

impl fmt::Display for ConvLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.channels {
            0 => write!(f, "max{}/{}", self.kernel, self.stride)?,
            channels => write!(f, "{channels}x{}/{}", self.kernel, self.stride)?,
        }
        if self.padding > 0 { write!(f, "p{}", self.padding) } else { Ok(()) }
    }
}

impl OptionValue for ConvLayer {
    fn expected() -> String {
        "CHANNELSxKERNEL/STRIDE (32x8/4, 32x3/1p1 with padding, or max2/2 for a max pool) with sizes".into()
    }
    fn parse(value: &Value) -> Option<Self> {
        let text = value.as_str()?.to_lowercase();
        let (channels, rest) = match text.split_once('x')? {
            ("ma", rest) => ("0", rest),
            (channels, rest) => (Some(channels).filter(|text| text.parse() != Ok(0))?, rest),
        };
        let (kernel, rest) = rest.split_once('/')?;
        let (stride, padding) = rest.split_once('p').unwrap_or((rest, "0"));
        let [channels, kernel, stride, padding] = [channels, kernel, stride, padding]
            .map(|size| size.parse::<u16>().ok().map(usize::from));
        Some(Self { channels: channels?, kernel: kernel?, stride: stride?, padding: padding? })
    }
    fn to_toml(&self) -> Value {
        self.to_string().into()
    }
    fn numbers(&self) -> Vec<f64> {
        vec![self.channels.max(1) as f64, self.kernel as f64, self.stride as f64]
    }
}

/// Gives each variant of an enum the word that a user types for it.
macro_rules! words {
    ($name:ident: $($variant:ident = $word:literal),*) => {
        impl OptionValue for $name {
            fn expected() -> String {
                format!("one of {}", [$($word),*].join(", "))
            }
            fn parse(value: &Value) -> Option<Self> {
                match value.as_str()?.trim().to_lowercase().replace('_', "-").as_str() {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
            fn to_toml(&self) -> Value {
                match self {
                    $(Self::$variant => $word.into(),)*
                }
            }
        }
    };
}

words!(ImageLayout: Auto = "auto", ChannelsFirst = "channels-first", ChannelsLast = "channels-last", Flat = "flat");
words!(GridCodes: None = "none", Integers = "integers", All = "all");
words!(Pictures: All = "all", Bytes = "bytes", None = "none");

/// Declares an option that is one of a few words.
macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($(#[$help:meta])* $variant:ident = $word:literal,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$help])* #[serde(rename = $word)] $variant,)*
        }

        words!($name: $($variant = $word),*);
    )*};
}

choices! {
    /// Where a network runs.
    Device {
        /// On the processor.
        Cpu = "cpu",
        /// On a graphics card.
        Gpu = "gpu",
    }
    /// The numbers that the processor multiplies while it trains.
    Precision {
        /// bfloat16 in the layers that gain by it, if the processor has it.
        Auto = "auto",
        /// 32-bit floats throughout.
        F32 = "f32",
        /// bfloat16 in every layer that may have it.
        Bf16 = "bf16",
    }
    /// What holds the Q-values.
    Model {
        /// One entry for each state and action.
        Table = "table",
        /// A neural network.
        Network = "network",
    }
    /// How the first weights are drawn.
    Init {
        /// Weights and biases uniform in ±1/√fan-in.
        FanIn = "fan-in",
        /// Weights uniform in ±√(3/fan-in), and zero biases.
        LeCun = "lecun",
        /// The same, but in ±√(6/fan-in) for a layer that a ReLU follows.
        He = "he",
    }
    /// What is learned for each action.
    HeadKind {
        /// The expected return.
        Scalar = "scalar",
        /// The chances of fixed returns (C51).
        Categorical = "categorical",
        /// Quantiles of the return (QR-DQN).
        Quantile = "quantile",
    }
    /// The loss on a scalar head's error.
    Loss {
        /// Half the squared error.
        Squared = "squared",
        /// Squared within ±1, and linear beyond.
        Huber = "huber",
    }
    /// The rule that turns gradients into steps.
    Optimizer {
        /// Adam.
        Adam = "adam",
        /// Rectified Adam.
        RAdam = "radam",
        /// RMSprop, with epsilon outside the root.
        RmsProp = "rmsprop",
        /// Centred RMSprop, with epsilon inside the root.
        CentredRmsProp = "centred-rmsprop",
        /// Plain gradient descent.
        Sgd = "sgd",
    }
    /// What an update learns from.
    Experience {
        /// The newest transition.
        Online = "online",
        /// A minibatch drawn from memory.
        Replay = "replay",
        /// The λ-returns of the latest rollout.
        Rollout = "rollout",
    }
    /// What `train_freq` counts.
    Unit {
        /// Transitions, over all lanes.
        Step = "step",
        /// Episodes, over all lanes.
        Episode = "episode",
    }
    /// When the target network follows the online one.
    TargetNetwork {
        /// There is none.
        None = "none",
        /// Every `target_update_interval` steps.
        Periodic = "periodic",
        /// After every update.
        Soft = "soft",
    }
}
