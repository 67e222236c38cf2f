//! `policy.safetensors`, as docs/formats.md describes it.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Deserialize;
use swiftq_nn::{Layer, Tensor};

use super::{Description, Policy};
use crate::error::refuse;
use crate::input::{Encoder, Scaling};
use crate::{Error, Result, capacity, storage};

const VERSION: u32 = 1;
/// The one metadata key. With several, their order would vary from run to run.
const KEY: &str = "swiftq";
/// The only byte tensor, which safetensors therefore puts last: the CRC-32 of all before it.
const CHECKSUM: &str = "checksum";
const SCALING: [&str; 2] = ["input.shift", "input.gain"];
const MAX_BYTES: u64 = 1 << 35;

impl Policy {
    /// The name of the policy in a run folder.
    pub const FILE_NAME: &str = "policy.safetensors";

    /// Writes it to a file. A kill at any moment leaves the old file or the new one, whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        storage::replace(path.as_ref(), |file| file.write_all(&self.to_bytes()))
    }

    /// Reads a policy file, or the final policy of a run folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = &if path.is_dir() { path.join(Self::FILE_NAME) } else { path.to_owned() };
        let length = storage::open(path)?.1;
        capacity::require(
            3.0 * length as f64,
            &format!("loading {}", path.display()),
            "is it a policy file?",
        )?;
        Self::from_bytes(&storage::read(path, MAX_BYTES)?).map_err(|error| error.in_file(path))
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let frozen = &self.0;
        let layout = layout(&frozen.description);
        let weights = layout.iter().map(|tensor| {
            (tensor.name.as_str(), tensor.shape.clone(), &frozen.parameters[tensor.range.clone()])
        });
        let scaling = frozen
            .scaling
            .iter()
            .flat_map(|scaling| SCALING.into_iter().zip([&scaling.shift, &scaling.gain]));
        let floats =
            weights.chain(scaling.map(|(name, values)| (name, vec![values.len()], &values[..])));
        let views = floats
            .map(|(name, shape, values)| {
                (name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)))
            })
            .chain([(CHECKSUM, TensorView::new(Dtype::U8, vec![4], &[0; 4]))])
            .map(|(name, view)| (name, view.expect("each shape matches its values")));
        let header = serde_json::json!({ "version": VERSION, "policy": frozen.description });
        let metadata = HashMap::from([(KEY.to_owned(), header.to_string())]);
        let mut bytes = safetensors::serialize(views, Some(metadata)).expect("the header is small");
        let (content, checksum) = bytes.split_last_chunk_mut().expect("the checksum was written");
        *checksum = crc32fast::hash(content).to_le_bytes();
        bytes
    }

    /// Reads the content of a policy file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let description = read_description(bytes)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(|error| damaged(&error))?;
        let read = |name: &str, shape: &[usize]| {
            let tensor = tensors
                .tensor(name)
                .ok()
                .filter(|tensor| tensor.dtype() == Dtype::F32 && tensor.shape() == shape);
            let values =
                tensor.map(|tensor| bytemuck::pod_collect_to_vec::<u8, f32>(tensor.data()));
            let finite = values.filter(|values| values.iter().all(|value| value.is_finite()));
            finite.ok_or_else(|| {
                damaged(&format!("`{name}` is not a finite array of shape {shape:?}"))
            })
        };
        let encoder = check(&description)?;
        let mut parameters = Vec::new();
        for tensor in layout(&description) {
            parameters.append(&mut read(&tensor.name, &tensor.shape)?);
        }
        let scaling = match SCALING {
            [shift, gain] if tensors.tensor(shift).is_ok() && !encoder.table => Some(Scaling {
                shift: read(shift, &[encoder.row.0])?,
                gain: read(gain, &[encoder.row.0])?,
            }),
            _ => None,
        };
        Ok(Self::new(description, encoder, scaling, parameters))
    }
}

fn layout(description: &Description) -> Vec<Tensor> {
    match &description.architecture {
        Some(architecture) => {
            architecture.layers().iter().flat_map(Layer::tensors).cloned().collect()
        }
        None => {
            let shape = vec![
                description.env.observation_space.count().unwrap_or(0),
                description.head.actions,
            ];
            vec![Tensor { name: "table".into(), range: 0..shape[0] * shape[1], shape }]
        }
    }
}

fn damaged(reason: &dyn std::fmt::Display) -> Error {
    Error::Input(format!(
        "the policy file is damaged ({reason}); use another copy, or the run's checkpoint"
    ))
}

fn read_description(bytes: &[u8]) -> Result<Description> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    #[derive(Deserialize)]
    struct Header {
        policy: Description,
    }
    let is_safetensors = bytes.get(8) == Some(&b'{');
    let (_, metadata) = match SafeTensors::read_metadata(bytes) {
        Ok(read) => read,
        Err(SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer)
            if is_safetensors =>
        {
            refuse!(
                "the policy file is cut short or damaged: its length is not what its header says; copy it again"
            )
        }
        Err(error) if is_safetensors => return Err(damaged(&error)),
        Err(_) if bytes.len() <= 8 => {
            refuse!("the policy file is empty or cut short; copy it again")
        }
        Err(_) => {
            storage::refuse_pickle(bytes)?;
            refuse!(
                "this is not a policy file, or its start is damaged; give a run folder or its policy.safetensors"
            )
        }
    };
    let intact = bytes
        .split_last_chunk()
        .is_some_and(|(content, sum)| crc32fast::hash(content).to_le_bytes() == *sum);
    let header = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    if header.is_none() && metadata.info(CHECKSUM).is_none() {
        refuse!("this safetensors file was not written by swiftq");
    }
    let header = header.map_or("", String::as_str);
    let version = serde_json::from_str::<Version>(header).map_or(VERSION, |header| header.version);
    storage::check_seal("policy file", version, VERSION, intact)?;
    Ok(serde_json::from_str::<Header>(header).map_err(|error| damaged(&error))?.policy)
}

/// Checks that the description agrees with itself and is within the limits.
fn check(description: &Description) -> Result<Encoder> {
    let Description { env, head, architecture, frame_stack, protocol, .. } = description;
    let encoder = Encoder::new(
        &env.observation_space,
        *frame_stack,
        description.image_layout,
        architecture.is_none(),
    )?;
    head.check()?;
    let fits = head.actions == env.action_space.actions()?
        && match architecture {
            None => head.width() == head.actions && *frame_stack == 1,
            Some(architecture) => {
                architecture.check().map_err(|reason| damaged(&reason))?;
                let inputs = |images: &[swiftq_nn::Image]| {
                    images.iter().map(|image| (image.shape, image.pixels)).collect::<Vec<_>>()
                };
                inputs(&architecture.images) == inputs(&encoder.images(|_| Vec::new()))
                    && architecture.features == encoder.features()
                    && architecture.outputs == head.groups()
            }
        };
    if !(fits && description.value_unit.is_normal() && (0.0..=1.0).contains(&protocol.eval_epsilon))
    {
        return Err(damaged(&"its parts do not fit together"));
    }
    Ok(encoder)
}
