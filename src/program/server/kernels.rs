//! The program's modules: registering their kernels and variables, and asking about them.

use super::allocations::{Allocation, History, Kind};
use super::state::{Answer, Kernel, Server, Symbol, refuse};
use super::{memory, mirrors};
use crate::base::{Dim3, Error, ErrorKind};
use crate::compile::{qualified_name, variable_name};
use crate::device::{PORTABLE_CLUSTER, Span};
use crate::kernel::{Launcher, Occupancy, load_guarded};
use crate::program::protocol::Status;
use crate::ptx::Effects;
use crate::runtime::{Buffer, KernelLabel, Module};
use std::rc::Rc;
use std::sync::Arc;

/// A kernel gets no more shared memory than this unless the program asks.
pub const USUAL_SMEM: u32 = 48 << 10;

const MAX_DYNAMIC_SMEM_ATTRIBUTE: i32 = 8;
const CLUSTER_SIDE_ATTRIBUTES: [i32; 3] = [11, 12, 13];
const LARGE_CLUSTERS_ATTRIBUTE: i32 = 14;

fn read_symbol(server: &mut Server, handle: u64, name: u64) -> Answer<Option<Symbol>> {
    let unit = server.get(handle)?;
    let (module, name) = (server.built.module_of(unit), server.guest.memory.text(name));
    Ok(module.zip(name).map(|(module, name)| Symbol { module, name: name.into() }))
}

/// `shadow` is the host address that stands for a kernel or a variable.
pub fn register(server: &mut Server, handle: u64, shadow: u64, name: u64) -> Answer {
    let symbol = read_symbol(server, handle, name)?;
    server.symbols.extend(symbol.map(|symbol| (shadow, symbol)));
    Ok(())
}

/// The host code reaches a `__managed__` variable through the pointer at `out`.
pub fn register_managed(server: &mut Server, handle: u64, out: u64, name: u64, bytes: u64) -> Answer {
    let Some(symbol) = read_symbol(server, handle, name)? else { return Ok(()) };
    if let Some(&(_, start)) =
        server.managed_variables.iter().find(|(it, _)| (it.module, &it.name) == (symbol.module, &symbol.name))
    {
        return server.put(out, start);
    }
    let start = memory::create(server, variable_name(&symbol.name).into(), bytes, Kind::Managed)?;
    mirrors::lend(server, start, true)?;
    sync_managed(server, &symbol, start, false)?;
    mirrors::open(server, start)?;
    server.managed_variables.push((symbol, start));
    server.put(out, start)
}

/// Copies a `__managed__` variable's value into its module, or back from there.
pub fn sync_managed(server: &mut Server, symbol: &Symbol, start: u64, is_inward: bool) -> Answer {
    let (module, runtime) = (module(server, symbol.module), server.runtime().clone());
    let variable = Buffer::foreign(runtime.locate_symbol(&module, &symbol.name)?);
    let twin = server.allocations.get(start);
    let (offset, bytes) = (twin.offset_of(start), twin.span.bytes.min(variable.bytes()));
    Ok(match is_inward {
        true => runtime.copy(&variable, 0, &twin.buffer, offset, bytes),
        false => runtime.copy(&twin.buffer, offset, &variable, 0, bytes),
    }?)
}

pub fn module(server: &mut Server, index: usize) -> Arc<Module> {
    let (runtime, built) = (server.backend.runtime(), &server.built);
    let load = || runtime.whole_module(built.modules[index].clone()).with_debug_build(built.debug_build_of(index));
    server.modules[index].get_or_insert_with(load).clone()
}

/// Has the device load every module that has a kernel.
pub fn load_all(server: &mut Server) -> Answer {
    for index in 0..server.modules.len() {
        let module = module(server, index);
        load_guarded(server.runtime(), &module)?;
    }
    Ok(())
}

/// Where the variable that `shadow` stands for is now. It is among the allocations afterwards.
pub fn variable(server: &mut Server, shadow: u64, argument: usize) -> Answer<Span> {
    server.check_context()?;
    if let Some(&(_, start)) = server.managed_variables.iter().find(|(_, start)| *start == shadow) {
        return Ok(server.allocations.get(start).span);
    }
    let Some(symbol) = server.symbols.get(&shadow).cloned() else {
        let (function, name) = (server.site.function, server.argument(argument, "its symbol"));
        let headline = format!("{function} needs a __device__ or __constant__ variable, but {name} is none");
        return refuse(Status::BAD_SYMBOL, headline, "pass the variable itself, with no & and no quotes");
    };
    let module = module(server, symbol.module);
    let span = server.runtime().locate_symbol(&module, &symbol.name)?;
    if server.allocations.at(span.address).is_none_or(|known| known.span != span) {
        server.allocations.insert(Allocation {
            span,
            buffer: Buffer::foreign(span),
            kind: Kind::Symbol,
            name: variable_name(&symbol.name).into(),
            line: None,
            dtype: None,
            mirror: None,
            history: History::default(),
            freed: None,
        });
    }
    Ok(span)
}

/// The kernel whose host stub is at `stub`.
pub fn kernel(server: &mut Server, stub: u64) -> Answer<Rc<Kernel>> {
    if let Some(known) = server.kernels.get(&stub) {
        return Ok(known.clone());
    }
    let Some(symbol) = server.symbols.get(&stub).cloned() else {
        let headline = format!("{} was given a function that is no kernel", server.site.function);
        return refuse(Status::BAD_FUNCTION, headline, "pass a __global__ function");
    };
    let module = module(server, symbol.module);
    let Some((ptx, code)) = module.parsed().and_then(|ptx| Some((ptx, ptx.kernel(&symbol.name)?))) else {
        crate::ptx::parse(&server.built.modules[symbol.module])?;
        let headline = format!("the device code has no kernel {}", qualified_name(&symbol.name));
        return Err(Error::new(ErrorKind::Compile, headline).note("does it depend on __CUDA_ARCH__?").into());
    };
    let declared = server.built.parameters(&symbol.name).unwrap_or_default();
    let parameters = code.params.iter().zip(code.param_offsets()).enumerate().map(|(index, (param, offset))| {
        let mut parameter = declared.get(index).cloned().unwrap_or_default();
        if parameter.name.is_empty() {
            parameter.name = format!("parameter {}", index + 1);
        }
        (parameter, offset, param.bytes.unwrap_or(0) as u32)
    });
    let name = qualified_name(&symbol.name);
    let label = KernelLabel { name: name.clone(), code: server.code.clone() };
    let kernel = Rc::new(Kernel {
        name: name.into(),
        launcher: Launcher::new(server.runtime(), &module, &symbol.name, label),
        parameters: parameters.collect(),
        effects: Effects::of(ptx, code),
        polls: code.instructions().any(|it| it.opcode == "ld" && it.has("volatile") && it.has("global")),
        most_dynamic_smem: None.into(),
        allows_large_clusters: false.into(),
        required_cluster: None.into(),
        symbol,
    });
    server.kernels.insert(stub, kernel.clone());
    Ok(kernel)
}

/// `out` is a `cudaFuncAttributes`.
pub fn attributes(server: &mut Server, out: u64, stub: u64) -> Answer {
    let kernel = kernel(server, stub)?;
    let (info, (major, minor)) = (kernel.launcher.assembled_info()?, server.runtime().info().compute_capability);
    let ptx_version = module(server, kernel.symbol.module).parsed().map_or(0, |ptx| ptx.target);
    let dynamic = kernel.most_dynamic_smem.get().unwrap_or(USUAL_SMEM.saturating_sub(info.static_smem));
    let registers = info.registers.unwrap_or(0);
    let mut words = [0u32; 13];
    words[..7].copy_from_slice(&[info.max_threads, registers, ptx_version, 10 * major + minor, 0, dynamic, u32::MAX]);
    words[7] = info.cluster.is_explicit.into();
    words[8..11].copy_from_slice(&info.cluster.size.or(kernel.required_cluster.get()).unwrap_or_default().0);
    words[12] = kernel.allows_large_clusters.get().into();
    server.put(out, [info.static_smem, 0, info.local_bytes].map(u64::from))?;
    server.write(out + 24, bytemuck::cast_slice(&words))
}

pub fn set_attribute(server: &mut Server, stub: u64, attribute: i32, value: u32) -> Answer {
    let kernel = kernel(server, stub)?;
    if attribute == MAX_DYNAMIC_SMEM_ATTRIBUTE {
        let most = server.runtime().info().max_smem.saturating_sub(kernel.launcher.info()?.static_smem);
        if value > most {
            let headline = format!("{} cannot be allowed {value} bytes of dynamic shared memory", kernel.name);
            return refuse(Status::INVALID_VALUE, headline, &format!("this device has room for {most}"));
        }
        kernel.most_dynamic_smem.set(Some(value));
    } else if attribute == LARGE_CLUSTERS_ATTRIBUTE {
        kernel.allows_large_clusters.set(value != 0);
    } else if let Some(axis) = CLUSTER_SIDE_ATTRIBUTES.iter().position(|side| *side == attribute) {
        let mut size = kernel.required_cluster.get().unwrap_or(Dim3::ONE);
        size.0[axis] = value;
        kernel.required_cluster.set((value != 0).then_some(size));
    }
    Ok(())
}

pub fn largest_cluster(server: &mut Server, out: u64, stub: u64) -> Answer {
    let kernel = kernel(server, stub)?;
    let (bounds, most) = (kernel.launcher.info()?.cluster, server.runtime().info().max_cluster());
    let allowed = if kernel.allows_large_clusters.get() { most } else { most.min(PORTABLE_CLUSTER as u32) };
    server.put(out, bounds.size.map_or(allowed.min(bounds.most_blocks.unwrap_or(most)), |size| size.volume() as u32))
}

pub fn occupancy(server: &mut Server, out: u64, stub: u64, threads: u32, smem: u64) -> Answer {
    let (info, device) = (kernel(server, stub)?.launcher.assembled_info()?, server.runtime().info());
    let fits = threads <= info.max_threads && smem <= device.max_smem.into();
    let blocks = if fits { Occupancy::of(device, &info, threads, smem as u32).blocks_per_sm } else { 0 };
    server.put(out, blocks)
}
