//! Launches: from raw parameters to the memory that they may reach.

use super::allocations::{Kind, LaunchSizes};
use super::graphs::submit;
use super::kernels::{self, USUAL_SMEM};
use super::order::Access;
use super::profile::LaunchRecord;
use super::state::{Answer, Failure, Kernel, Object, Server};
use super::{copies, mirrors, waits};
use crate::base::{Dim3, Error, ErrorKind};
use crate::device::{PORTABLE_CLUSTER, Span, TextureArgument};
use crate::kernel::{CLUSTER_OPTION, Geometry, Occupancy, Packed, Plan};
use crate::nvcc::Parameter;
use crate::program::protocol::Status;
use crate::ptx::MayAccess;
use crate::runtime::{Argument, Buffer, Effect, Use};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

const COOPERATIVE_ATTRIBUTE: u32 = 2;
const CLUSTER_ATTRIBUTE: u32 = 4;
const ATTRIBUTE_BYTES: u64 = 72;

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Option<Dim3>,
    pub smem: u64,
    pub stream: u64,
    pub is_cooperative: bool,
}

/// `address` is that of a `cudaLaunchConfig_t`.
fn read_configuration(server: &mut Server, address: u64) -> Answer<Configuration> {
    let ([grid, block], rest): ([[u32; 3]; 2], [u64; 4]) = (server.get(address)?, server.get(address + 24)?);
    let ([smem, stream, attributes, count], mut is_cooperative, mut cluster) = (rest, false, None);
    for index in 0..count as u32 as u64 {
        let [id, _, x, y, z]: [u32; 5] = server.get(attributes + index * ATTRIBUTE_BYTES)?;
        is_cooperative |= id == COOPERATIVE_ATTRIBUTE && x != 0;
        cluster = (id == CLUSTER_ATTRIBUTE && [x, y, z] != [0; 3]).then_some(Dim3([x, y, z])).or(cluster);
    }
    Ok(Configuration { grid: Dim3(grid), block: Dim3(block), cluster, smem, stream, is_cooperative })
}

pub fn launch_extended(server: &mut Server, configuration: u64, stub: u64, arguments: u64) -> Answer {
    let configuration = read_configuration(server, configuration)?;
    launch(server, stub, configuration, arguments)
}

/// A cluster lies within one group of multiprocessors. Their sizes are not known here, so the count errs on the low side.
pub fn count_clusters(server: &mut Server, out: u64, stub: u64, configuration: u64) -> Answer {
    const SMALL_GROUP: u32 = 16;
    const LARGE_GROUP: u32 = 18;
    let (configuration, kernel) = (read_configuration(server, configuration)?, kernels::kernel(server, stub)?);
    let (plan, device) = (plan(server, &kernel, &configuration)?, server.runtime().info());
    let (threads, size) = (configuration.block.volume() as u32, plan.cluster.volume() as u32);
    let per_sm = Occupancy::of(device, &kernel.launcher.info()?, threads, configuration.smem as u32).blocks_per_sm;
    let clusters = match size {
        ..=2 => per_sm * device.sm_count / size,
        _ => per_sm * SMALL_GROUP / size * (device.sm_count / LARGE_GROUP),
    };
    server.put(out, clusters)
}

/// `node` points to a `cudaKernelNodeParams`.
pub fn launch_node(server: &mut Server, node: u64, stream: u64) -> Answer {
    let (stub, [grid, block], smem): (u64, [[u32; 3]; 2], u32) =
        (server.get(node)?, server.get(node + 8)?, server.get(node + 32)?);
    let configuration = Configuration {
        grid: Dim3(grid),
        block: Dim3(block),
        cluster: None,
        smem: smem.into(),
        stream,
        is_cooperative: false,
    };
    let arguments = server.get(node + 40)?;
    launch(server, stub, configuration, arguments)
}

/// `arguments` points to a pointer to each argument.
pub fn launch(server: &mut Server, stub: u64, configuration: Configuration, arguments: u64) -> Answer {
    server.check_context()?;
    let kernel = kernels::kernel(server, stub)?;
    plan(server, &kernel, &configuration)?;
    let params = read_parameters(server, &kernel, arguments)?;
    submit(server, configuration.stream, move |server, stream| run(server, &kernel, &configuration, &params, stream))
}

fn read_parameters(server: &mut Server, kernel: &Kernel, arguments: u64) -> Answer<SmallVec<[u8; 128]>> {
    let Some((_, last_offset, last_bytes)) = kernel.parameters.last() else { return Ok(smallvec![]) };
    let mut pointers: SmallVec<[u64; 8]> = smallvec![0; kernel.parameters.len()];
    server.read(arguments, bytemuck::cast_slice_mut(&mut pointers))?;
    let mut params: SmallVec<[u8; 128]> = smallvec![0; (last_offset + last_bytes) as usize];
    let places = kernel.parameters.iter().map(|&(_, offset, bytes)| offset as usize..(offset + bytes) as usize);
    // One system call fetches them all, end to end.
    let pieces: SmallVec<[_; 8]> = pointers.iter().zip(places.clone()).map(|(at, place)| (*at, place.len())).collect();
    let mut values: SmallVec<[u8; 128]> = smallvec![0; pieces.iter().map(|piece| piece.1).sum()];
    let is_gathered = server.guest.memory.gather(&pieces, &mut values);
    let mut rest = &values[..];
    for (place, pointer) in places.zip(pointers) {
        match rest.split_off(..place.len()).filter(|_| is_gathered) {
            Some(value) => params[place].copy_from_slice(value),
            None => server.read(pointer, &mut params[place])?,
        }
    }
    Ok(params)
}

/// Refuses a launch as CUDA would.
fn plan<'a>(server: &Server, kernel: &'a Kernel, configuration: &Configuration) -> Answer<Plan<'a>> {
    let &Configuration { grid, block, cluster, smem, is_cooperative, .. } = configuration;
    let refusal = |status, why: &str, notes: Vec<String>| {
        let headline = format!("{} was never launched: {why}", kernel.name);
        Err(Failure::Refused(status, Error::new(ErrorKind::Launch, headline).notes(notes)))
    };
    if let Some((what, Dim3([x, y, z]))) = [("grid", grid), ("block", block)].into_iter().find(|it| it.1.volume() == 0)
    {
        let remedy = "an integer division such as n / 256 rounds down, even inside ceil(); (n + 255) / 256 rounds up";
        let notes = (what == "grid").then(|| remedy.into()).into_iter().collect();
        return refusal(Status::BAD_CONFIGURATION, &format!("its {what} is {x} × {y} × {z}"), notes);
    }
    let cluster = cluster.or(kernel.required_cluster.get()).map(|size| size.0.map(i64::from));
    let geometry = Geometry { grid: grid.0.map(i64::from), block: block.0.map(i64::from), cluster, dynamic_smem: smem };
    let plan = match kernel.launcher.plan(&geometry, server.is_checked) {
        Err(error) if error.kind == ErrorKind::Launch => {
            let (device, bounds) = (server.runtime().info(), kernel.launcher.info()?.cluster);
            let status = match geometry.fit(device) {
                Err(_) => Status::BAD_CONFIGURATION,
                Ok(_) if geometry.fit_cluster(&kernel.name, bounds, device).is_err() => Status::BAD_CLUSTER,
                Ok(_) if smem > USUAL_SMEM.into() => Status::INVALID_VALUE,
                Ok(_) if is_cooperative => Status::GRID_TOO_LARGE,
                Ok(_) => Status::OUT_OF_RESOURCES,
            };
            let in_cpp = |note: &String| {
                note.replace("cdiv(n, 256)", "(n + 255) / 256").replace(CLUSTER_OPTION, "cudaLaunchKernelEx does")
            };
            return refusal(status, &error.headline, error.notes.iter().map(in_cpp).collect());
        }
        plan => plan?,
    };
    // ptxas would refuse to build it, but the emulator takes the PTX as it is.
    if plan.info.static_smem > USUAL_SMEM {
        let why = format!(
            "its __shared__ variables take {} bytes, and at most {USUAL_SMEM} can be static",
            plan.info.static_smem
        );
        return refusal(Status::OUT_OF_RESOURCES, &why, vec!["use smaller tiles, or extern __shared__ memory".into()]);
    }
    let allowed = kernel.most_dynamic_smem.get().unwrap_or(USUAL_SMEM.saturating_sub(plan.info.static_smem));
    if smem > allowed.into() {
        let why = format!("it asks for {smem} bytes of dynamic shared memory, and is allowed {allowed}");
        let remedy = format!(
            "first call cudaFuncSetAttribute({}, cudaFuncAttributeMaxDynamicSharedMemorySize, {smem})",
            kernel.name
        );
        return refusal(Status::INVALID_VALUE, &why, vec![remedy]);
    }
    if plan.cluster.volume() > PORTABLE_CLUSTER && !kernel.allows_large_clusters.get() {
        let why = format!("its clusters have {} blocks, and it is allowed {PORTABLE_CLUSTER}", plan.cluster.volume());
        let remedy = format!(
            "first call cudaFuncSetAttribute({}, cudaFuncAttributeNonPortableClusterSizeAllowed, 1)",
            kernel.name
        );
        return refusal(Status::BAD_CLUSTER, &why, vec![remedy]);
    }
    if plan.info.cooperative && !is_cooperative {
        return refusal(
            Status::LAUNCH_FAILURE,
            "it syncs its grid",
            vec!["launch it with cudaLaunchCooperativeKernel".into()],
        );
    }
    Ok(plan)
}

fn run(server: &mut Server, kernel: &Kernel, configuration: &Configuration, params: &[u8], stream: u64) -> Answer {
    let &Configuration { grid, block, smem, .. } = configuration;
    let plan = plan(server, kernel, configuration)?;
    let line = server.line();
    let numbers =
        kernel.parameters.iter().filter(|(it, _, bytes)| it.pointee_bytes.is_none() && [4, 8].contains(bytes));
    let sizes = Arc::new(LaunchSizes {
        kernel: kernel.name.clone(),
        blocks: grid.volume(),
        block_threads: block.volume(),
        numbers: numbers.map(|&(_, offset, bytes)| word_at(&params[..(offset + bytes) as usize], offset)).collect(),
    });
    let mut reach = Reach { packed: Packed { params: params.into(), ..Packed::default() }, allocations: smallvec![] };
    reach.through_parameters(server, kernel, &sizes);
    let managed = reach.through_memory(server, kernel);

    let mut access = Access { what: kernel.name.clone(), line: line.clone(), polls: kernel.polls, ..Access::default() };
    for &(start, is_written) in &reach.allocations {
        if server.allocations.get(start).mirror.is_some() {
            mirrors::lend(server, start, is_written)?;
            access.mirrors.push(start);
            if kernel.polls && !is_written {
                point_out_polling(server, kernel, start);
            }
        }
    }
    let is_tracked = server.order.has_several_streams() || !access.mirrors.is_empty();
    let has_footprint = is_tracked && server.is_checked && server.runtime().is_emulated();
    reach.packed.footprint = has_footprint;

    managed.iter().try_for_each(|(symbol, start)| kernels::sync_managed(server, symbol, *start, true))?;
    let before = server.profile.has_room().then(|| server.runtime().mark()).transpose()?;
    plan.launch(reach.packed, server.site.script_line(line.as_ref()))?;
    server.has_launched = true;
    if let Some(before) = before {
        let host_line = line.as_ref().map(|line| line.line);
        let record = LaunchRecord { kernel: kernel.name.clone(), grid, block, smem, host_line, seconds: None };
        server.profile.add_launch(record, [before, server.runtime().mark()?]);
    }
    managed.iter().try_for_each(|(symbol, start)| kernels::sync_managed(server, symbol, *start, false))?;
    if kernels::module(server, kernel.symbol.module).facts().prints {
        server.printer = Some((kernel.name.clone(), line));
    }
    if has_footprint && let Some(footprint) = waits::settle(server)?.pop() {
        (access.reads, access.writes, access.atomics) = (footprint.reads, footprint.writes, footprint.atomics);
    }
    if is_tracked {
        waits::add_work(server, stream, access);
    }
    Ok(())
}

/// The kernel has a copy of the host's memory, so it would wait for ever for a later change. That is said before it does.
fn point_out_polling(server: &mut Server, kernel: &Kernel, start: u64) {
    const LARGEST_FLAG: u64 = 64;
    let flag = server.allocations.get(start);
    if flag.span.bytes <= LARGEST_FLAG
        && flag.history.last_writer.is_none()
        && !std::mem::replace(&mut server.has_noted_polling, true)
    {
        let what = format!("{} polls {}, and will not see the host change it", kernel.name, flag.name);
        server.runtime().environment().console.notice(format!("note: {what}; on a GPU, --no-check lets it"));
    }
}

/// Up to 8 bytes from `offset` on.
fn word_at(params: &[u8], offset: u32) -> u64 {
    params[offset as usize..].iter().take(8).rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// The memory that a launch may reach.
struct Reach {
    packed: Packed,
    /// The start of each live allocation among it, with whether it may be written.
    allocations: SmallVec<[(u64, bool); 4]>,
}

impl Reach {
    fn add(&mut self, usage: Use, argument: Argument) {
        self.packed.uses.push(usage);
        self.packed.arguments.push(argument);
    }

    fn add_allocation(&mut self, server: &mut Server, start: u64, is_written: bool, param_offset: Option<u32>) {
        let found = server.allocations.get(start);
        let usage = Use { param_offset, ..found.usage(if is_written { Effect::Update } else { Effect::Read }) };
        let argument = Argument::new(found.name.clone(), found.dtype.map_or(0, |dtype| dtype.size() as u32));
        self.add(usage, Argument { dtype: found.dtype, host_name: Some(found.name.clone()), ..argument });
        self.allocations.push((start, is_written));
    }

    /// Any aligned word may be a pointer or a texture, in a struct or a lambda too.
    fn through_parameters(&mut self, server: &mut Server, kernel: &Kernel, sizes: &Arc<LaunchSizes>) {
        for (parameter, start, bytes) in &kernel.parameters {
            for offset in (start.next_multiple_of(8)..(start + bytes).saturating_sub(7)).step_by(8) {
                let (word, may) = (word_at(&self.packed.params, offset), kernel.effects.param(offset));
                if let Some(&Object::Texture(texture)) = server.objects.get(&word) {
                    self.packed.textures.push(TextureArgument { param_offset: offset, texture });
                    self.packed.params[offset as usize..][..8]
                        .copy_from_slice(&self.packed.textures.len().to_le_bytes());
                    let texels = server.allocations.live_at(texture.address).map(|found| found.span.address);
                    texels.into_iter().for_each(|start| self.add_allocation(server, start, false, None));
                } else if let Some(start) = server.allocations.live_at(word).map(|found| found.span.address) {
                    let found = server.allocations.get(start);
                    found.dtype = found.dtype.or(parameter.pointee);
                    found.history.last_launch = Some(sizes.clone());
                    found.history.last_writer = may.write.then(|| sizes.clone()).or(found.history.last_writer.take());
                    if may.write && sizes.block_threads > 1 {
                        found.history.most_blocks = found.history.most_blocks.max(sizes.blocks);
                    }
                    self.add_allocation(server, start, may.write, Some(offset));
                    // Indices count from the allocation's start, so an interior pointer goes by the allocation's name.
                    if let (Some(item_bytes), Some(argument)) =
                        (parameter.pointee_bytes, self.packed.arguments.last_mut())
                    {
                        argument.item_bytes = item_bytes;
                        if word == start {
                            argument.name = parameter.name.as_str().into();
                        }
                    }
                } else if may != MayAccess::default() && is_stray(server, kernel, parameter, word) {
                    let nothing = Buffer::foreign(Span { address: word, bytes: 0 });
                    let usage = Use { param_offset: Some(offset), ..Use::whole(&nothing, Effect::Read) };
                    self.add(
                        usage,
                        Argument::new(parameter.name.as_str().into(), parameter.pointee_bytes.unwrap_or(0)),
                    );
                }
            }
        }
    }

    /// Adds what it may find by a pointer in memory or as a `__managed__` variable, and returns those variables.
    fn through_memory(&mut self, server: &mut Server, kernel: &Kernel) -> Vec<(super::state::Symbol, u64)> {
        let mut managed = server.managed_variables.clone();
        managed.retain(|(symbol, _)| {
            symbol.module == kernel.symbol.module && kernel.effects.variables.contains_key(&*symbol.name)
        });
        for (symbol, start) in &managed {
            self.add_allocation(server, *start, kernel.effects.variables[&*symbol.name].write, None);
        }
        let elsewhere = kernel.effects.elsewhere;
        if elsewhere != MayAccess::default() {
            // Pinned memory is mostly for copies, and lending all of it to every such kernel would cost more copies.
            let has_mirror =
                self.allocations.iter().any(|(start, _)| server.allocations.get(*start).kind == Kind::Pinned);
            copies::expose_pointers(server, &self.packed.params);
            let others =
                server.allocations.live().filter(|it| it.mirror.as_ref().is_none_or(|it| it.is_exposed || has_mirror));
            let others: Vec<u64> = others.map(|found| found.span.address).collect();
            let passed = self.allocations.clone();
            for start in others
                .into_iter()
                .filter(|start| !passed.iter().any(|it| *it == (*start, true) || *it == (*start, elsewhere.write)))
            {
                self.add_allocation(server, start, elsewhere.write, None);
            }
        }
        managed
    }
}

/// Whether a word that is in no live allocation is surely nothing that the kernel may use as a pointer.
/// It may also be a number, or point before its array, or come from the device's own `malloc` or variables.
fn is_stray(server: &Server, kernel: &Kernel, parameter: &Parameter, word: u64) -> bool {
    let is_freed = server.allocations.at(word).is_some();
    let may_be_the_devices = || {
        let module = server.modules[kernel.symbol.module].as_ref();
        server.runtime().holds(word) || module.is_none_or(|module| module.facts().uses_heap || module.has_variables())
    };
    let is_declared = parameter.pointee_bytes.is_some();
    is_freed || server.guest.memory.is_readable(word) || is_declared && (word == 0 || !may_be_the_devices())
}
