//! `policy.safetensors`, as docs/formats.md describes it.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Deserialize;
use swiftq_nn::Tensor;

use super::{Description, Policy};
use crate::error::refuse;
use crate::input::{Bend, Encoder, Encoding, KNOTS, Scaling};
use crate::{Error, Result, capacity, file_io};

const VERSION: u32 = 2;
/// The one metadata key. With several, their order would vary from run to run.
const KEY: &str = "swiftq";
/// The only byte tensor, which safetensors therefore puts last: the CRC-32 of all before it.
const CHECKSUM: &str = "checksum";
const MAX_BYTES: u64 = 1 << 35;

impl Policy {
    /// The name of the policy in a run folder.
    pub const FILE_NAME: &str = "policy.safetensors";

    /// Writes it to a file. A kill at any moment leaves the old file or the new one, whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file_io::replace(path.as_ref(), |file| file.write_all(&self.to_bytes()))
    }

    /// Reads a policy file, or the final policy of a run folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = &if path.is_dir() { path.join(Self::FILE_NAME) } else { path.to_owned() };
        let length = file_io::open(path)?.1;
        capacity::require(
            3.0 * length as f64,
            &format!("loading {}", path.display()),
            "is it a policy file?",
        )?;
        Self::from_bytes(&file_io::read(path, MAX_BYTES)?).map_err(|error| error.in_file(path))
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let frozen = &self.0;
        let layout = layout(&frozen.description);
        let weights = layout.iter().map(|tensor| {
            (tensor.name.as_str(), tensor.shape.clone(), &frozen.parameters[tensor.range.clone()])
        });
        let scaling = frozen.scaling.as_ref().map(scaling_tensors).unwrap_or_default();
        let floats = weights
            .chain(scaling.iter().map(|(name, shape, values)| (*name, shape.clone(), &values[..])));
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
        let rows = |name: &str| Some(*tensors.tensor(name).ok()?.shape().first()?);
        let (width, mut scaling) = (encoder.row.0, None);
        if rows("input.shift").is_some() && !encoder.table {
            let optional = |name: &str, shape: &[usize]| {
                rows(name).map_or(Ok(Vec::new()), |_| read(name, shape))
            };
            let count = rows("input.bent").unwrap_or(0);
            let inputs = optional("input.bent", &[count])?;
            let points =
                if count > 0 { read("input.bends", &[count, 2, KNOTS])? } else { Vec::new() };
            let bends = points
                .as_chunks()
                .0
                .as_chunks()
                .0
                .iter()
                .map(|&[knots, levels]| Bend { knots, levels });
            let read = Scaling {
                origin: optional("input.origin", &[width])?,
                bends: inputs.iter().map(|&input| input as usize).zip(bends).collect(),
                shift: read("input.shift", &[width])?,
                gain: read("input.gain", &[width])?,
            };
            if !read.is_sound(width) {
                return Err(damaged(&"its inputs' bends are not rising lines"));
            }
            scaling = Some(read);
        }
        Ok(Self::new(description, encoder, scaling, parameters))
    }
}

/// The name, shape and values of each tensor that is not empty.
fn scaling_tensors(scaling: &Scaling) -> Vec<(&'static str, Vec<usize>, Vec<f32>)> {
    let bends = &scaling.bends;
    let list = |name, values: Vec<f32>| (name, vec![values.len()], values);
    let points = bends.iter().flat_map(|(_, bend)| [bend.knots, bend.levels]).flatten();
    let tensors = [
        list("input.origin", scaling.origin.clone()),
        list("input.bent", bends.iter().map(|bend| bend.0 as f32).collect()),
        ("input.bends", vec![bends.len(), 2, KNOTS], points.collect()),
        list("input.shift", scaling.shift.clone()),
        list("input.gain", scaling.gain.clone()),
    ];
    tensors.into_iter().filter(|(_, _, values)| !values.is_empty()).collect()
}

fn layout(description: &Description) -> Vec<Tensor> {
    match &description.architecture {
        Some(architecture) => architecture.graph().tensors().cloned().collect(),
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
            file_io::refuse_pickle(bytes)?;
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
    file_io::check_seal("policy file", version, VERSION, intact)?;
    Ok(serde_json::from_str::<Header>(header).map_err(|error| damaged(&error))?.policy)
}

/// Checks that the description agrees with itself and is within the limits.
fn check(description: &Description) -> Result<Encoder> {
    let Description { env, head, architecture, frame_stack, protocol, .. } = description;
    let encoding = Encoding {
        stack: *frame_stack,
        layout: description.image_layout,
        pictures: description.pictures,
        table: architecture.is_none(),
        precise: env.precise,
        embedding_size: architecture
            .as_ref()
            .and_then(|network| network.embedding)
            .map_or(0, |table| table.width),
        grid_codes: description.grid_codes,
        actions_for_sets: architecture
            .as_ref()
            .filter(|network| !network.sets.is_empty())
            .map(|_| head.actions),
    };
    let encoder = Encoder::for_env(env, encoding, description.observation_mask)?;
    head.check()?;
    let inputs = if encoder.table {
        [env.observation_space.count().unwrap_or(0), 0]
    } else {
        encoder.input_counts()
    };
    let fits = head.actions == env.action_space.actions()?
        && description.countdown.as_ref().is_none_or(|line| line.is_sound(inputs, encoder.table))
        && match architecture {
            None => head.width() == head.actions && *frame_stack == 1 && !head.stretched,
            Some(architecture) => {
                architecture.check().map_err(|reason| damaged(&reason))?;
                let inputs = |images: &[swiftq_nn::Image]| {
                    images.iter().map(|image| (image.shape, image.pixels)).collect::<Vec<_>>()
                };
                inputs(&architecture.images) == inputs(&encoder.images(|_, _| Vec::new()))
                    && architecture.sets
                        == encoder.sets(
                            architecture.sets.first().map_or(&[], |set| &set.widths),
                            head.atoms(),
                        )
                    && architecture.embedding == encoder.embedding()
                    && architecture.features == encoder.features()
                    && architecture.recurrence.is_none_or(|cell| cell.cues == head.actions)
                    && architecture.outputs == head.groups()
            }
        };
    if !(fits
        && description.value_unit.is_normal()
        && description.value_level.is_finite()
        && (0.0..=1.0).contains(&protocol.eval_epsilon))
    {
        return Err(damaged(&"its parts do not fit together"));
    }
    Ok(encoder)
}
