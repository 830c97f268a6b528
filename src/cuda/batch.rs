//! Many small launches for the price of one. A launch costs the driver nearly 4 µs, and changing a node of a graph a
//! tenth of that, so a backlog of launches goes through a graph that is kept for that run of kernels.
//! A graph of one launch is quicker too, from the call to the kernel's start.
#![allow(unsafe_code)]

use super::context::{Context, Graph};
use super::driver::{cu, output};
use super::module::Function;
use crate::base::Result;
use crate::device::Launch;
use cudarc::driver::sys;
use std::ptr::null_mut;

/// A chain of kernels. Its first use builds it, and later ones change its nodes.
pub struct Batch {
    template: sys::CUgraph,
    nodes: Vec<sys::CUgraphNode>,
    graph: Option<Graph>,
}

impl Batch {
    pub fn new() -> Result<Self> {
        // SAFETY: the pointer is to a live handle.
        let template = output(|template| unsafe { cu!(cuGraphCreate(template, 0)) })?;
        Ok(Self { template, nodes: vec![], graph: None })
    }

    /// Called for each `index` in turn. Runs of the batch that are already queued keep their own values.
    pub fn set(&mut self, index: usize, function: &mut Function, launch: &Launch, params: &[u8]) -> Result<()> {
        let func = function.ready_for(launch)?;
        function.with_params(params, |each, extra| {
            let node = sys::CUDA_KERNEL_NODE_PARAMS {
                func,
                gridDimX: launch.grid.0[0],
                gridDimY: launch.grid.0[1],
                gridDimZ: launch.grid.0[2],
                blockDimX: launch.block.0[0],
                blockDimY: launch.block.0[1],
                blockDimZ: launch.block.0[2],
                sharedMemBytes: launch.dynamic_smem,
                kernelParams: each,
                extra,
                kern: null_mut(),
                ctx: null_mut(),
            };
            if let Some(graph) = &self.graph {
                // SAFETY: the handles are live, and the driver copies the parameters.
                return unsafe { cu!(cuGraphExecKernelNodeSetParams_v2(graph.executable, self.nodes[index], &node)) };
            }
            let before = &self.nodes[index.saturating_sub(1)..];
            // SAFETY: likewise, and `before` holds as many nodes as it says.
            let added = output(|added| unsafe {
                cu!(cuGraphAddKernelNode_v2(added, self.template, before.as_ptr(), before.len(), &node))
            })?;
            self.nodes.push(added);
            Ok(())
        })
    }

    pub fn run(&mut self, context: &Context) -> Result<()> {
        let graph = match self.graph.take() {
            Some(graph) => graph,
            // SAFETY: the template is live.
            None => unsafe { Graph::instantiate(self.template, false) }?,
        };
        context.replay(self.graph.insert(graph))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        let _ = unsafe { cu!(cuGraphDestroy(self.template)) };
    }
}
