//! One session's provider: it claims nodes, and compiles what the host fuses them into.

use std::ffi::c_char;
use std::ptr;

use lanefold::Result;
use lanefold_onnx::{Model, partitions};

use crate::api::{VERSION, guarded, log, text};
use crate::engine::engine;
use crate::graph::Reader;
use crate::sys::*;
use crate::{compute, factory};

#[repr(C)]
struct Provider {
    callbacks: OrtEp,
    logger: *const OrtLogger,
}

pub(crate) unsafe extern "C" fn create(
    _: *mut OrtEpFactory,
    _: *const *const OrtHardwareDevice,
    _: *const *const OrtKeyValuePairs,
    _: usize,
    _: *const OrtSessionOptions,
    logger: *const OrtLogger,
    provider: *mut *mut OrtEp,
) -> *mut OrtStatus {
    let callbacks = OrtEp {
        ort_version_supported: VERSION,
        GetName: Some(name),
        GetCapability: Some(claim),
        Compile: Some(compile),
        ReleaseNodeComputeInfos: Some(compute::release),
        OnRunStart: Some(start_run),
        OnRunEnd: Some(end_run),
        ..Default::default()
    };
    *provider = Box::into_raw(Box::new(Provider { callbacks, logger })).cast();
    ptr::null_mut()
}

pub(crate) unsafe extern "C" fn release(_: *mut OrtEpFactory, provider: *mut OrtEp) {
    drop(Box::from_raw(provider.cast::<Provider>()));
}

extern "C" fn name(_: *const OrtEp) -> *const c_char {
    factory::NAME.as_ptr()
}

unsafe extern "C" fn claim(
    provider: *mut OrtEp,
    graph: *const OrtGraph,
    claims: *mut OrtEpGraphSupportInfo,
) -> *mut OrtStatus {
    guarded(|| {
        if !is_plain(graph)? {
            return Ok(());
        }
        let nodes = list!(Graph_GetNumNodes, Graph_GetNodes, graph)?;
        let graph = Reader::for_claiming(&nodes)?;
        let found = partitions(&graph);
        for (node, reason) in found
            .declined
            .iter()
            .map(|(at, why)| (&graph.nodes[*at], why))
            .filter(|it| !it.0.is_taken)
        {
            let message = format!("Lanefold declines the {node}: {reason}");
            log((*provider.cast::<Provider>()).logger, ORT_LOGGING_LEVEL_INFO, &message)?;
        }
        // The model keeps its own copy of each weight.
        let options = OrtNodeFusionOptions {
            ort_version_supported: VERSION,
            drop_constant_initializers: true,
        };
        found.groups.iter().try_for_each(|group| {
            let group = Vec::from_iter(group.iter().map(|&index| nodes[index]));
            call!(ep.EpGraphSupportInfo_AddNodesToFuse(
                claims,
                group.as_ptr(),
                group.len(),
                &raw const options
            ))
        })
    })
}

/// Whether it is the main graph, or a body of control flow. The host cannot inline a SequenceMap whose body has a fused node.
unsafe fn is_plain(graph: *const OrtGraph) -> Result<bool> {
    let parent = get!(main.Graph_GetParentNode(graph))?;
    Ok(parent.is_null()
        || ["If", "Loop", "Scan"].contains(&&*text(get!(main.Node_GetOperatorType(parent))?)))
}

unsafe extern "C" fn compile(
    _: *mut OrtEp,
    graphs: *mut *const OrtGraph,
    fused_nodes: *mut *const OrtNode,
    count: usize,
    compiled: *mut *mut OrtNodeComputeInfo,
    _: *mut *mut OrtNode,
) -> *mut OrtStatus {
    guarded(|| {
        let model = |at| {
            Model::new(
                Reader::for_running(*graphs.add(at), *fused_nodes.add(at))?,
                &engine()?.device,
            )
        };
        for (index, model) in
            (0..count).map(model).collect::<Result<Vec<_>>>()?.into_iter().enumerate()
        {
            *compiled.add(index) = compute::wrap(model);
        }
        Ok(())
    })
}

extern "C" fn start_run(_: *mut OrtEp, _: *const OrtRunOptions) -> *mut OrtStatus {
    guarded(|| engine().map(|engine| engine.start_run()))
}

extern "C" fn end_run(_: *mut OrtEp, _: *const OrtRunOptions, waits: bool) -> *mut OrtStatus {
    guarded(|| engine()?.end_run(waits))
}
