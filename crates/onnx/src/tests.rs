//! What fuses, and how much work a run takes. Answers are tested through ONNX Runtime, in `tests/onnx`.

use lanefold::{Array, DType, Device, Gpu, Result, Scalar, Tensor};

use crate::{Attribute, Edge, EdgeId, Graph, Model, Node, partitions};

const WIDTH: usize = 96;

struct Builder {
    graph: Graph,
    device: Device,
}

impl Builder {
    /// With one input, of `[.., WIDTH]`.
    fn new() -> Result<(Self, EdgeId)> {
        let mut builder = Self { graph: Graph::default(), device: Device::gpu()? };
        let input = builder.edge(DType::F32, Edge::default());
        builder.graph.inputs.push(input);
        Ok((builder, input))
    }

    fn edge(&mut self, dtype: DType, edge: Edge) -> EdgeId {
        self.graph.edges.push(Edge { dtype: Some(dtype), ..edge });
        self.graph.edges.len() - 1
    }

    fn small<T: Into<Scalar> + Copy>(
        &mut self,
        dtype: DType,
        shape: &[usize],
        values: &[T],
    ) -> EdgeId {
        let small = Array::from_values(dtype, shape, values.iter().map(|&it| it.into())).ok();
        self.edge(dtype, Edge { rank: Some(shape.len()), small, ..Edge::default() })
    }

    fn number(&mut self, value: f64) -> EdgeId {
        self.small(DType::F32, &[], &[value])
    }

    fn weight(&mut self, shape: &[usize]) -> EdgeId {
        let weight = Tensor::normal(&self.device, DType::F32, shape, 1).ok();
        self.edge(DType::F32, Edge { rank: Some(shape.len()), weight, ..Edge::default() })
    }

    /// Its output has the dtype of its first input, unless it is a shape.
    fn with(&mut self, op: &str, inputs: &[EdgeId], attributes: &[(&str, Attribute)]) -> EdgeId {
        let dtype =
            if op == "Shape" { DType::I64 } else { self.graph.edges[inputs[0]].dtype.unwrap() };
        let output = self.edge(dtype, Edge::default());
        self.graph.nodes.push(Node {
            op: op.into(),
            version: 13,
            inputs: inputs.iter().copied().map(Some).collect(),
            outputs: vec![Some(output)],
            attributes: attributes
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone()))
                .collect(),
            ..Node::default()
        });
        output
    }

    fn op(&mut self, op: &str, inputs: &[EdgeId]) -> EdgeId {
        self.with(op, inputs, &[])
    }

    fn and_number(&mut self, op: &str, x: EdgeId, number: f64) -> EdgeId {
        let number = self.number(number);
        self.op(op, &[x, number])
    }

    fn and_weight(&mut self, op: &str, x: EdgeId, shape: &[usize]) -> EdgeId {
        let weight = self.weight(shape);
        self.op(op, &[x, weight])
    }

    fn mean(&mut self, x: EdgeId) -> EdgeId {
        self.with("ReduceMean", &[x], &[("axes", Attribute::Ints(vec![-1]))])
    }

    fn rms_norm(&mut self, x: EdgeId) -> EdgeId {
        let squares = self.and_number("Pow", x, 2.0);
        let mean = self.mean(squares);
        let sum = self.and_number("Add", mean, 1e-5);
        let root = self.op("Sqrt", &[sum]);
        let normed = self.op("Div", &[x, root]);
        self.and_weight("Mul", normed, &[WIDTH])
    }

    fn layer_norm(&mut self, x: EdgeId) -> EdgeId {
        let mean = self.mean(x);
        let centred = self.op("Sub", &[x, mean]);
        let scaled = self.rms_norm(centred);
        self.and_weight("Add", scaled, &[WIDTH])
    }

    fn linear_and_gelu(&mut self, x: EdgeId) -> EdgeId {
        let product = self.and_weight("MatMul", x, &[WIDTH, WIDTH]);
        let x = self.and_weight("Add", product, &[WIDTH]);
        let scaled = self.and_number("Div", x, std::f64::consts::SQRT_2);
        let erf = self.op("Erf", &[scaled]);
        let gate = self.and_number("Add", erf, 1.0);
        let gated = self.op("Mul", &[x, gate]);
        self.and_number("Mul", gated, 0.5)
    }

    fn attention(&mut self, x: EdgeId) -> EdgeId {
        let keys = self.with("Transpose", &[x], &[("perm", Attribute::Ints(vec![0, 2, 1]))]);
        let scores = self.op("MatMul", &[x, keys]);
        let scaled = self.and_number("Div", scores, 8.0);
        let weights = self.op("Softmax", &[scaled]);
        self.op("MatMul", &[weights, x])
    }

    fn finish(mut self, output: EdgeId) -> Result<(Model, Device)> {
        self.graph.outputs.push(output);
        Ok((Model::new(self.graph, &self.device)?, self.device))
    }
}

/// The op of each launch of one run.
fn launches(build: impl FnOnce(&mut Builder, EdgeId) -> EdgeId) -> Result<Vec<String>> {
    let (mut builder, input) = Builder::new()?;
    let output = build(&mut builder, input);
    let (model, device) = builder.finish(output)?;
    let (x, gpu) =
        (Tensor::ones(&device, DType::F32, &[1, 20, WIDTH])?, device.downcast::<Gpu>().unwrap());
    gpu.start_timing()?;
    model.run(&[x], |_, _| Ok(()))?;
    Ok(gpu.finish_timing().wait()?.iter().map(|launch| launch.op().into()).collect())
}

#[test]
fn each_pattern_is_one_launch() -> Result<()> {
    assert_eq!(launches(Builder::rms_norm)?, ["rms_norm"]);
    assert_eq!(launches(Builder::layer_norm)?, ["layer_norm"]);
    assert_eq!(launches(Builder::linear_and_gelu)?, ["matmul"]);
    assert_eq!(launches(Builder::attention)?, ["attention"]);
    Ok(())
}

#[test]
fn a_chain_is_one_map_and_shape_arithmetic_is_none() -> Result<()> {
    let launched = launches(|it, x| {
        let (shape, factors) = (it.op("Shape", &[x]), it.small(DType::I64, &[3], &[1, 2, 2]));
        let (gate, last) = (it.op("Sigmoid", &[x]), it.small(DType::I64, &[3], &[1, 1, 4]));
        let (gated, doubled) = (it.op("Mul", &[x, gate]), it.op("Mul", &[shape, factors]));
        let (sum, shape) = (it.op("Add", &[gated, gate]), it.op("Div", &[doubled, last]));
        it.op("Reshape", &[sum, shape])
    });
    assert_eq!(launched?, ["map"]);
    Ok(())
}

#[test]
fn new_sizes_stop_compiling_and_repeated_ones_stop_allocating() -> Result<()> {
    let (mut builder, mut x) = Builder::new()?;
    for _ in 0..3 {
        let mixed = builder.attention(x);
        let normed = builder.layer_norm(mixed);
        x = builder.linear_and_gelu(normed);
    }
    let (model, device) = builder.finish(x)?;
    let stats = || device.downcast::<Gpu>().unwrap().stats();
    let input = |tokens| {
        Tensor::from_slice(&device, &[2, tokens, WIDTH], &vec![0.5_f32; 2 * tokens * WIDTH])
    };
    let run = |input: &Tensor| model.run(std::slice::from_ref(input), |_, _| Ok(()));
    (17..21).try_for_each(|tokens| run(&input(tokens)?))?;
    let compiled = stats().pipelines.misses;
    (21..33).try_for_each(|tokens| run(&input(tokens)?))?;
    assert_eq!(stats().pipelines.misses, compiled);

    let last = input(32)?;
    run(&last)?;
    let before = stats().buffers;
    run(&last)?;
    assert_eq!(stats().buffers, before);
    Ok(())
}

#[test]
fn no_path_leaves_a_group_and_comes_back() -> Result<()> {
    let (mut builder, x) = Builder::new()?;
    let first = builder.op("Exp", &[x]);
    let theirs = builder.op("Det", &[first]);
    builder.op("Add", &[first, theirs]);
    builder.op("Neg", &[first]);
    builder.with("Neg", &[x], &[("unheard_of", Attribute::Int(1))]);
    let found = partitions(&builder.graph);
    assert_eq!(found.groups, [vec![0, 3], vec![2]]);
    let reasons = Vec::from_iter(found.declined.iter().map(|it| (it.0, it.1.as_str())));
    assert_eq!(
        reasons,
        [(1, "the op is not supported"), (4, "its attribute `unheard_of` is not supported")]
    );
    Ok(())
}

#[test]
fn the_manual_lists_every_op() {
    let manual = include_str!("../../../docs/onnx.md");
    let listed = manual.split("## Ops").nth(1).and_then(|rest| rest.split("\n#").next()).unwrap();
    for (name, ..) in crate::ops::entries().filter(|it| !it.0.starts_with(crate::ops::FUSED_DOMAIN))
    {
        let name = name.trim_start_matches("com.microsoft.");
        assert!(listed.split([' ', ',']).any(|word| word == name), "docs/onnx.md lacks {name}");
    }
}
