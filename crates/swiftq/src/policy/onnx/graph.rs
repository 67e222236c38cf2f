//! The few ONNX messages that a policy needs, and a builder for them. Field numbers are those of
//! the ONNX specification.

use prost::Message;

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

/// Element types.
pub(super) const FLOAT: i32 = 1;
pub(super) const UINT8: i32 = 2;
pub(super) const INT8: i32 = 3;
pub(super) const INT64: i32 = 7;
pub(super) const BOOL: i32 = 9;
pub(super) const DOUBLE: i32 = 11;

#[derive(Message)]
struct OnnxModel {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(string, tag = "6")]
    doc_string: String,
    #[prost(message, tag = "7")]
    graph: Option<OnnxGraph>,
    #[prost(message, tag = "8")]
    opset_import: Option<Opset>,
}

#[derive(Message)]
struct Opset {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub(super) struct OnnxGraph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<OnnxNode>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    constants: Vec<Constant>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    outputs: Vec<Port>,
}

#[derive(Message)]
struct OnnxNode {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, tag = "2")]
    output: String,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
struct Constant {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    element: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes, tag = "9")]
    bytes: Vec<u8>,
}

#[derive(Message)]
struct Port {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, tag = "2")]
    kind: Option<PortType>,
}

#[derive(Message)]
struct PortType {
    #[prost(message, tag = "1")]
    tensor: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, tag = "2")]
    shape: Option<Axes>,
}

#[derive(Message)]
struct Axes {
    #[prost(message, repeated, tag = "1")]
    axes: Vec<OnnxAxis>,
}

#[derive(Message)]
struct OnnxAxis {
    #[prost(int64, optional, tag = "1")]
    size: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}

pub(super) fn int(name: &str, value: i64) -> Attribute {
    Attribute { name: name.into(), int: Some(value), ints: Vec::new(), kind: 2 }
}

pub(super) fn ints(name: &str, values: &[usize]) -> Attribute {
    Attribute { name: name.into(), int: None, ints: signed(values), kind: 7 }
}

fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

/// A graph's input or output, with a free batch axis before `shape`.
fn port(name: &str, element: i32, shape: &[usize]) -> Port {
    let batch = OnnxAxis { size: None, name: Some("batch".into()) };
    let axes = [batch]
        .into_iter()
        .chain(signed(shape).into_iter().map(|size| OnnxAxis { size: Some(size), name: None }));
    let tensor = TensorType { element, shape: Some(Axes { axes: axes.collect() }) };
    Port { name: name.into(), kind: Some(PortType { tensor: Some(tensor) }) }
}

/// Each method that adds a value gives its name.
impl OnnxGraph {
    pub(super) fn input(&mut self, name: &str, element: i32, shape: &[usize]) -> String {
        self.inputs.push(port(name, element, shape));
        name.into()
    }

    pub(super) fn output(&mut self, name: &str, value: &str, element: i32, shape: &[usize]) {
        self.nodes.push(OnnxNode {
            inputs: vec![value.into()],
            output: name.into(),
            operator: "Identity".into(),
            attributes: Vec::new(),
        });
        self.outputs.push(port(name, element, shape));
    }

    pub(super) fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.op_with(operator, inputs, [])
    }

    pub(super) fn op_with<const N: usize>(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: [Attribute; N],
    ) -> String {
        let output = format!("{}{}", operator.to_lowercase(), self.nodes.len());
        let inputs = inputs.iter().map(|&input| input.into()).collect();
        self.nodes.push(OnnxNode {
            inputs,
            output: output.clone(),
            operator: operator.into(),
            attributes: attributes.into(),
        });
        output
    }

    /// An operator on `x` and a constant that is broadcast along its last axis.
    pub(super) fn with_floats(&mut self, operator: &str, x: &str, values: &[f32]) -> String {
        let constant = self.floats(&[values.len()], values);
        self.op(operator, &[x, &constant])
    }

    pub(super) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.constant(FLOAT, shape, bytemuck::cast_slice(values))
    }

    pub(super) fn longs(&mut self, shape: &[usize], values: &[i64]) -> String {
        self.constant(INT64, shape, bytemuck::cast_slice(values))
    }

    fn constant(&mut self, element: i32, shape: &[usize], bytes: &[u8]) -> String {
        let name = format!("constant{}", self.constants.len());
        self.constants.push(Constant {
            shape: signed(shape),
            element,
            name: name.clone(),
            bytes: bytes.to_vec(),
        });
        name
    }

    /// These rows side by side.
    pub(super) fn concat(&mut self, rows: &[String]) -> String {
        self.op_with(
            "Concat",
            &rows.iter().map(String::as_str).collect::<Vec<_>>(),
            [int("axis", 1)],
        )
    }

    /// These columns of `x`.
    pub(super) fn columns(&mut self, x: &str, range: std::ops::Range<usize>) -> String {
        let [start, end, axis] =
            [range.start, range.end, 1].map(|at| self.longs(&[1], &[at as i64]));
        self.op("Slice", &[x, &start, &end, &axis])
    }

    /// Holds `x` within `±limit`.
    pub(super) fn clip(&mut self, x: &str, limit: f32) -> String {
        let [low, high] = [-limit, limit].map(|limit| self.floats(&[], &[limit]));
        self.op("Clip", &[x, &low, &high])
    }

    /// Gives each row of `x` this shape.
    pub(super) fn reshape(&mut self, x: &str, shape: &[usize]) -> String {
        let shape = self.longs(&[shape.len() + 1], &[&[-1], &signed(shape)[..]].concat());
        self.op("Reshape", &[x, &shape])
    }

    pub(super) fn into_model(self, description: String) -> Vec<u8> {
        let graph = Some(Self { name: "policy".into(), ..self });
        let opset_import = Some(Opset { version: OPSET });
        OnnxModel {
            ir_version: IR_VERSION,
            producer_name: "swiftq".into(),
            doc_string: description,
            graph,
            opset_import,
        }
        .encode_to_vec()
    }
}
