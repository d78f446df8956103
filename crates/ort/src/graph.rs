//! Reads the host's graph into plain data.

use std::collections::HashMap;
use std::ptr;

use lanefold::Result;
use lanefold_onnx::{Attribute, Edge, EdgeId, Graph, MAX_HOST_ELEMENTS, Node};

use crate::api::text;
use crate::sys::*;
use crate::value;

#[derive(Default)]
pub(crate) struct Reader {
    graph: Graph,
    ids: HashMap<String, EdgeId>,
    /// Weights are uploaded.
    will_run: bool,
}

impl Reader {
    pub(crate) unsafe fn for_claiming(nodes: &[*const OrtNode]) -> Result<Graph> {
        let mut reader = Self::default();
        nodes.iter().try_for_each(|&node| reader.node(node))?;
        Ok(reader.graph)
    }

    /// `fused` is the node that stands for `graph`, whose operands are in the order that a run has them.
    pub(crate) unsafe fn for_running(
        graph: *const OrtGraph,
        fused: *const OrtNode,
    ) -> Result<Graph> {
        let mut reader = Self { will_run: true, ..Self::default() };
        list!(Graph_GetNumNodes, Graph_GetNodes, graph)?
            .into_iter()
            .try_for_each(|node| reader.node(node))?;
        let inputs = reader.edges(list!(Node_GetNumInputs, Node_GetInputs, fused)?)?;
        let outputs = reader.edges(list!(Node_GetNumOutputs, Node_GetOutputs, fused)?)?;
        let [inputs, outputs] =
            [inputs, outputs].map(|edges| edges.into_iter().flatten().collect());
        Ok(Graph { inputs, outputs, ..reader.graph })
    }

    unsafe fn node(&mut self, node: *const OrtNode) -> Result<()> {
        let mut attributes = std::collections::BTreeMap::new();
        for attribute in list!(Node_GetNumAttributes, Node_GetAttributes, node)? {
            attributes
                .insert(text(get!(main.OpAttr_GetName(attribute))?), read_attribute(attribute)?);
        }
        let captures =
            self.edges(list!(Node_GetNumImplicitInputs, Node_GetImplicitInputs, node)?)?;
        let node = Node {
            name: text(get!(main.Node_GetName(node))?),
            domain: text(get!(main.Node_GetDomain(node))?),
            op: text(get!(main.Node_GetOperatorType(node))?),
            version: get!(main.Node_GetSinceVersion(node))?,
            inputs: self.edges(list!(Node_GetNumInputs, Node_GetInputs, node)?)?,
            outputs: self.edges(list!(Node_GetNumOutputs, Node_GetOutputs, node)?)?,
            captures: captures.into_iter().flatten().collect(),
            attributes,
            is_taken: !self.will_run && !text(get!(main.Node_GetEpName(node))?).is_empty(),
        };
        self.graph.nodes.push(node);
        Ok(())
    }

    unsafe fn edges(&mut self, infos: Vec<*const OrtValueInfo>) -> Result<Vec<Option<EdgeId>>> {
        infos
            .into_iter()
            .map(|info| (!info.is_null()).then(|| self.edge(info)).transpose())
            .collect()
    }

    unsafe fn edge(&mut self, info: *const OrtValueInfo) -> Result<EdgeId> {
        let name = text(get!(main.GetValueInfoName(info))?);
        if let Some(&id) = self.ids.get(&name) {
            return Ok(id);
        }
        let mut edge = Edge::default();
        // A value may have no type, or be no tensor.
        let kind = get!(main.GetValueInfoTypeInfo(info)).ok().filter(|kind| !kind.is_null());
        let tensor =
            kind.filter(|&kind| get!(main.GetOnnxTypeFromTypeInfo(kind)) == Ok(ONNX_TYPE_TENSOR));
        if let Some(kind) = tensor {
            let form = get!(main.CastTypeInfoToTensorInfo(kind))?;
            let (dtype, shape) = value::describe(form)?;
            (edge.dtype, edge.rank) =
                (dtype, host!(main.TensorTypeAndShape_HasShape(form)).then_some(shape.len()));
            if dtype.is_some() && get!(main.ValueInfo_IsConstantInitializer(info))? {
                let len = shape.iter().fold(1_usize, |all, &len| all.saturating_mul(len as usize));
                let constant = || get!(main.ValueInfo_GetInitializerValue(info));
                if len <= MAX_HOST_ELEMENTS {
                    edge.small = value::array(constant()?)?;
                } else if self.will_run {
                    edge.weight = Some(value::tensor(constant()?)?);
                }
            }
        }
        self.ids.insert(name, self.graph.edges.len());
        self.graph.edges.push(edge);
        Ok(self.graph.edges.len() - 1)
    }
}

unsafe fn read_attribute(attribute: *const OrtOpAttr) -> Result<Attribute> {
    let Ok(kind) = get!(main.OpAttr_GetType(attribute)) else { return Ok(Attribute::Other) };
    let bytes = || -> Result<Vec<u8>> {
        // Given no room, the host fails and says how much it needs.
        let mut len = 0;
        let _ = call!(main.ReadOpAttr(attribute, kind, ptr::null_mut(), 0, &raw mut len));
        let mut aligned = vec![0_u64; len.div_ceil(8) + 1];
        call!(main.ReadOpAttr(attribute, kind, aligned.as_mut_ptr().cast(), len, &raw mut len))?;
        Ok(aligned.into_iter().flat_map(u64::to_ne_bytes).take(len).collect())
    };
    let ints = || {
        bytes().map(|bytes| {
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes))
        })
    };
    let floats = || {
        bytes().map(|bytes| {
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes))
        })
    };
    let string = || bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(match kind {
        ORT_OP_ATTR_INT => ints()?.pop().map_or(Attribute::Other, Attribute::Int),
        ORT_OP_ATTR_INTS => Attribute::Ints(ints()?),
        ORT_OP_ATTR_FLOAT => floats()?.pop().map_or(Attribute::Other, Attribute::Float),
        ORT_OP_ATTR_FLOATS => Attribute::Floats(floats()?),
        ORT_OP_ATTR_STRING => Attribute::String(string()?),
        ORT_OP_ATTR_STRINGS => {
            Attribute::Strings(string()?.split_terminator('\0').map(String::from).collect())
        }
        ORT_OP_ATTR_TENSOR => {
            let tensor = get!(main.OpAttr_GetTensorAttributeAsOrtValue(attribute))?;
            let array = value::array(tensor);
            host!(main.ReleaseValue(tensor));
            array?.map_or(Attribute::Other, |array| Attribute::Tensor(Box::new(array)))
        }
        _ => Attribute::Other,
    })
}
