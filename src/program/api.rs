//! The functions of CUDA's runtime and of cuBLAS that programs can call.
//!
//! Each row gives a function's C parameters and how the server answers it. A pointer is an address in the program's
//! process, so it is a `u64` here.
#![allow(non_snake_case, non_camel_case_types, unused_variables)]

use super::guest::{self, Export};
use super::protocol::Status;
use super::server::blas::{self, Operand, Product, data_type};
use super::server::copies::{self, BLOCKING, Copying, Rows};
use super::server::launches::{self, Configuration};
use super::server::{
    Answer, Failure, Kind, Server, graphs, kernels, memory, properties, streams, synchronize_device, tensor_maps,
    textures,
};
use crate::base::DType::{self, F16, F32, F64};
use crate::base::Dim3;
use serde::{Deserialize, Serialize};
use std::ffi::c_char;

pub struct Function {
    pub name: &'static str,
    /// Of the function that the program calls.
    entry: fn() -> usize,
    pub serve: fn(&mut Server, &[u8]) -> Answer,
}

/// `cudaExtent`.
#[repr(C)]
#[derive(Serialize, Deserialize)]
struct Extent([u64; 3]);

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Serialize, Deserialize)]
struct Pitched([u64; 4]);

macro_rules! api {
    ($server:ident; $($name:ident($($parameter:ident: $type:ty),*) => $answer:expr;)*) => {
        enum Number { $($name),* }

        $(extern "C" fn $name($($parameter: $type),*) -> i32 {
            guest::call(Number::$name as u16, &nested!($($parameter)*))
        })*

        pub static FUNCTIONS: &[Function] = &[$(Function {
            name: stringify!($name),
            entry: || $name as *const () as usize,
            serve: |$server, encoded| {
                let nested!($($parameter)*): nested!($($type)*) =
                    postcard::from_bytes(encoded).map_err(|_| Failure::Returns(Status::UNKNOWN))?;
                $answer
            },
        }),*];
    };
}

/// `(a, (b, (c, ())))`, since serde takes no tuples as long as cuBLAS's lists of parameters.
macro_rules! nested {
    () => { () };
    ($first:tt $($rest:tt)*) => { ($first, nested!($($rest)*)) };
}

api! {
    s;

    // Registration
    __cudaRegisterFunction(module: u64, stub: u64, name: u64) => kernels::register(s, module, stub, name);
    __cudaRegisterVar(module: u64, shadow: u64, address: u64, name: u64) => kernels::register(s, module, shadow, name);
    __cudaRegisterManagedVar(module: u64, out: u64, address: u64, name: u64, is_extern: i32, bytes: u64)
        => kernels::register_managed(s, module, out, name, bytes);

    // Errors
    cudaGetLastError() => last_error(s, true);
    cudaPeekAtLastError() => last_error(s, false);
    askForText(status: i32) => { s.faults.note_asked(Status(status)); Ok(()) };

    // The device
    cudaGetDeviceCount(out: u64) => s.put(out, 1i32);
    cudaGetDevice(out: u64) => s.put(out, 0i32);
    cudaChooseDevice(out: u64, wanted: u64) => s.put(out, 0i32);
    cudaSetDevice(device: i32) => properties::check_device(s, device);
    cudaGetDeviceFlags(out: u64) => s.put(out, 0u32);
    cudaGetDeviceProperties(out: u64, device: i32) => properties::properties(s, out, device);
    cudaGetDeviceProperties_v2(out: u64, device: i32) => properties::properties(s, out, device);
    cudaDeviceGetAttribute(out: u64, number: u32, device: i32) => properties::attribute(s, out, number, device);
    cudaDeviceCanAccessPeer(out: u64, device: i32, peer: i32) => s.put(out, 0i32);
    cudaDeviceEnablePeerAccess(peer: i32, flags: u32) => Err(Failure::Returns(Status::BAD_DEVICE));
    cudaDeviceDisablePeerAccess(peer: i32) => Err(Failure::Returns(Status::BAD_DEVICE));
    cudaDeviceGetCacheConfig(out: u64) => s.put(out, 0i32);
    cudaDeviceGetLimit(out: u64, limit: i32) => properties::limit(s, out, limit);
    cudaDeviceSetLimit(limit: i32, value: u64) => properties::set_limit(s, limit, value);
    cudaDeviceGetStreamPriorityRange(least: u64, greatest: u64)
        => s.put_if_wanted(least, 0i32).and_then(|()| s.put_if_wanted(greatest, -5i32));
    cudaDriverGetVersion(out: u64) => properties::driver_version(s, out);
    cudaRuntimeGetVersion(out: u64) => properties::runtime_version(s, out);
    cudaDeviceSynchronize() => synchronize_device(s);
    cudaDeviceReset() => memory::reset_device(s);

    // Memory
    cudaMalloc(out: u64, bytes: u64) => memory::allocate(s, out, bytes, Kind::Device);
    cudaMallocAsync(out: u64, bytes: u64, stream: u64) => memory::allocate(s, out, bytes, Kind::Device);
    cudaMallocFromPoolAsync(out: u64, bytes: u64, pool: u64, stream: u64) => memory::allocate(s, out, bytes, Kind::Device);
    cudaMallocManaged(out: u64, bytes: u64, flags: u32) => memory::allocate(s, out, bytes, Kind::Managed);
    cudaMallocHost(out: u64, bytes: u64) => memory::allocate(s, out, bytes, Kind::Pinned);
    cudaHostAlloc(out: u64, bytes: u64, flags: u32) => memory::allocate(s, out, bytes, Kind::Pinned);
    cudaMallocPitch(out: u64, pitch: u64, width: u64, rows: u64) => memory::allocate_pitched(s, out, pitch, width, rows);
    cudaMalloc3D(out: u64, extent: Extent) => memory::allocate_3d(s, out, extent.0);
    cudaFree(address: u64) => memory::free(s, address, false);
    cudaFreeHost(address: u64) => memory::free(s, address, true);
    cudaFreeAsync(address: u64, stream: u64) => memory::free_in_stream(s, address, stream);
    cudaDeviceGetDefaultMemPool(out: u64, device: i32) => s.put(out, 1u64);
    cudaDeviceGetMemPool(out: u64, device: i32) => s.put(out, 1u64);
    cudaHostRegister(address: u64, bytes: u64, flags: u32) => memory::register(s, address, bytes);
    cudaHostUnregister(address: u64) => memory::unregister(s, address);
    cudaHostGetDevicePointer(out: u64, address: u64, flags: u32) => memory::device_pointer(s, out, address);
    cudaPointerGetAttributes(out: u64, address: u64) => memory::attributes(s, out, address);
    cudaMemGetInfo(free: u64, total: u64) => memory::info(s, free, total);

    // Copies and fills
    cudaMemcpy(to: u64, from: u64, bytes: u64, way: i32) => copies::copy(s, to, from, bytes, way, BLOCKING);
    cudaMemcpyAsync(to: u64, from: u64, bytes: u64, way: i32, stream: u64) => copies::copy(s, to, from, bytes, way, Some(stream));
    cudaMemcpyPeer(to: u64, device: i32, from: u64, other: i32, bytes: u64)
        => copies::copy(s, to, from, bytes, copies::ANY_DIRECTION, BLOCKING);
    cudaMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, way: i32)
        => copies::copy_rows(s, rectangle([to, to_pitch, from, from_pitch, width, height], way), BLOCKING);
    cudaMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, way: i32, stream: u64)
        => copies::copy_rows(s, rectangle([to, to_pitch, from, from_pitch, width, height], way), Some(stream));
    cudaMemcpy3D(parameters: u64) => copies::copy_3d(s, parameters, BLOCKING);
    cudaMemcpy3DAsync(parameters: u64, stream: u64) => copies::copy_3d(s, parameters, Some(stream));
    cudaMemset(to: u64, value: i32, bytes: u64) => copies::fill(s, [to, bytes, bytes, 1], value, BLOCKING);
    cudaMemsetAsync(to: u64, value: i32, bytes: u64, stream: u64) => copies::fill(s, [to, bytes, bytes, 1], value, Some(stream));
    cudaMemset2D(to: u64, pitch: u64, value: i32, width: u64, height: u64)
        => copies::fill(s, [to, pitch, width, height], value, BLOCKING);
    cudaMemset2DAsync(to: u64, pitch: u64, value: i32, width: u64, height: u64, stream: u64)
        => copies::fill(s, [to, pitch, width, height], value, Some(stream));
    cudaMemset3D(to: Pitched, value: i32, extent: Extent) => copies::fill_3d(s, to.0, value, extent.0, BLOCKING);
    cudaMemset3DAsync(to: Pitched, value: i32, extent: Extent, stream: u64) => copies::fill_3d(s, to.0, value, extent.0, Some(stream));

    // Symbols
    cudaMemcpyToSymbol(symbol: u64, from: u64, bytes: u64, offset: u64, way: i32)
        => copies::copy_to_symbol(s, (symbol, offset), from, bytes, way, BLOCKING);
    cudaMemcpyToSymbolAsync(symbol: u64, from: u64, bytes: u64, offset: u64, way: i32, stream: u64)
        => copies::copy_to_symbol(s, (symbol, offset), from, bytes, way, Some(stream));
    cudaMemcpyFromSymbol(to: u64, symbol: u64, bytes: u64, offset: u64, way: i32)
        => copies::copy_from_symbol(s, to, (symbol, offset), bytes, way, BLOCKING);
    cudaMemcpyFromSymbolAsync(to: u64, symbol: u64, bytes: u64, offset: u64, way: i32, stream: u64)
        => copies::copy_from_symbol(s, to, (symbol, offset), bytes, way, Some(stream));
    cudaGetSymbolAddress(out: u64, symbol: u64) => kernels::variable(s, symbol, 1).and_then(|span| s.put(out, span.address));
    cudaGetSymbolSize(out: u64, symbol: u64) => kernels::variable(s, symbol, 1).and_then(|span| s.put(out, span.bytes));

    // Kernels
    __cudaLaunchKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, smem: u64, stream: u64)
        => launches::launch(s, stub, Configuration { grid, block, cluster: None, smem, stream, is_cooperative: false }, arguments);
    cudaLaunchKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, smem: u64, stream: u64)
        => launches::launch(s, stub, Configuration { grid, block, cluster: None, smem, stream, is_cooperative: false }, arguments);
    cudaLaunchCooperativeKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, smem: u64, stream: u64)
        => launches::launch(s, stub, Configuration { grid, block, cluster: None, smem, stream, is_cooperative: true }, arguments);
    cudaLaunchKernelExC(configuration: u64, stub: u64, arguments: u64) => launches::launch_extended(s, configuration, stub, arguments);
    cudaFuncGetAttributes(out: u64, stub: u64) => kernels::attributes(s, out, stub);
    cudaFuncSetAttribute(stub: u64, attribute: i32, value: u32) => kernels::set_attribute(s, stub, attribute, value);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(out: u64, stub: u64, threads: u32, smem: u64)
        => kernels::occupancy(s, out, stub, threads, smem);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out: u64, stub: u64, threads: u32, smem: u64, flags: u32)
        => kernels::occupancy(s, out, stub, threads, smem);
    cudaOccupancyMaxActiveClusters(out: u64, stub: u64, configuration: u64) => launches::count_clusters(s, out, stub, configuration);
    cudaOccupancyMaxPotentialClusterSize(out: u64, stub: u64, configuration: u64) => kernels::largest_cluster(s, out, stub);

    // Streams and events
    cudaStreamCreate(out: u64) => streams::create(s, out, 0);
    cudaStreamCreateWithFlags(out: u64, flags: u32) => streams::create(s, out, flags);
    cudaStreamCreateWithPriority(out: u64, flags: u32, priority: i32) => streams::create(s, out, flags);
    cudaStreamDestroy(stream: u64) => streams::destroy(s, stream);
    cudaStreamGetDevice(stream: u64, out: u64) => s.put(out, 0i32);
    cudaStreamSynchronize(stream: u64) => streams::synchronize(s, stream);
    cudaStreamQuery(stream: u64) => streams::synchronize(s, stream);
    cudaStreamWaitEvent(stream: u64, event: u64, flags: u32) => streams::wait_for_event(s, stream, event);
    cudaStreamAddCallback(stream: u64, function: u64, data: u64, flags: u32) => streams::call_back(s, stream, function, [stream, 0, data]);
    cudaLaunchHostFunc(stream: u64, function: u64, data: u64) => streams::call_back(s, stream, function, [data, 0, 0]);
    cudaEventCreate(out: u64) => streams::create_event(s, out, 0);
    cudaEventCreateWithFlags(out: u64, flags: u32) => streams::create_event(s, out, flags);
    cudaEventDestroy(event: u64) => streams::destroy_object(s, event, "an event");
    cudaEventRecord(event: u64, stream: u64) => streams::record(s, event, stream);
    cudaEventRecordWithFlags(event: u64, stream: u64, flags: u32) => streams::record(s, event, stream);
    cudaEventSynchronize(event: u64) => streams::synchronize_event(s, event);
    cudaEventQuery(event: u64) => streams::synchronize_event(s, event);
    cudaEventElapsedTime(out: u64, start: u64, end: u64) => streams::elapsed(s, out, start, end);
    cudaEventElapsedTime_v2(out: u64, start: u64, end: u64) => streams::elapsed(s, out, start, end);

    // Graphs
    cudaStreamBeginCapture(stream: u64, mode: i32) => graphs::begin_capture(s, stream);
    cudaStreamEndCapture(stream: u64, out: u64) => graphs::end_capture(s, stream, out);
    cudaStreamIsCapturing(stream: u64, out: u64) => graphs::is_capturing(s, stream, out);
    cudaGraphCreate(out: u64) => graphs::create(s, out);
    cudaGraphAddEmptyNode(out: u64, graph: u64) => graphs::add_node(s, out, graph, |_, _| Ok(()));
    cudaGraphAddKernelNode(out: u64, graph: u64, after: u64, count: u64, node: u64)
        => graphs::add_node(s, out, graph, |s, stream| launches::launch_node(s, node, stream));
    cudaGraphAddMemcpyNode(out: u64, graph: u64, after: u64, count: u64, node: u64)
        => graphs::add_node(s, out, graph, |s, stream| copies::copy_3d(s, node, Some(stream)));
    cudaGraphAddChildGraphNode(out: u64, graph: u64, after: u64, count: u64, child: u64)
        => graphs::add_node(s, out, graph, |s, stream| graphs::launch(s, child, stream));
    cudaGraphInstantiate(out: u64, graph: u64) => graphs::copy(s, out, graph);
    cudaGraphInstantiateWithFlags(out: u64, graph: u64) => graphs::copy(s, out, graph);
    cudaGraphClone(out: u64, graph: u64) => graphs::copy(s, out, graph);
    cudaGraphExecUpdate(executable: u64, graph: u64, result: u64) => graphs::update(s, executable, graph, result);
    cudaGraphGetNodes(graph: u64, list: u64, count: u64) => graphs::list_nodes(s, graph, list, count);
    cudaGraphLaunch(graph: u64, stream: u64) => graphs::launch(s, graph, stream);
    cudaGraphDestroy(graph: u64) => streams::destroy_object(s, graph, "a graph");
    cudaGraphExecDestroy(graph: u64) => streams::destroy_object(s, graph, "a graph");

    // Textures
    cudaMallocArray(out: u64, format: u64, width: u64, height: u64) => textures::allocate_array(s, out, format, width, height);
    cudaFreeArray(array: u64) => textures::free_array(s, array);
    cudaMemcpyToArray(array: u64, x: u64, y: u64, from: u64, bytes: u64, way: i32)
        => textures::copy_flat(s, [array, x, y], from, bytes, way, true);
    cudaMemcpyFromArray(to: u64, array: u64, x: u64, y: u64, bytes: u64, way: i32)
        => textures::copy_flat(s, [array, x, y], to, bytes, way, false);
    cudaMemcpy2DToArray(array: u64, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, way: i32)
        => textures::copy_2d(s, [array, x, y], Rows::new(from, pitch, 3), [width, height], way, true, BLOCKING);
    cudaMemcpy2DToArrayAsync(array: u64, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, way: i32, stream: u64)
        => textures::copy_2d(s, [array, x, y], Rows::new(from, pitch, 3), [width, height], way, true, Some(stream));
    cudaMemcpy2DFromArray(to: u64, pitch: u64, array: u64, x: u64, y: u64, width: u64, height: u64, way: i32)
        => textures::copy_2d(s, [array, x, y], Rows::new(to, pitch, 0), [width, height], way, false, BLOCKING);
    cudaCreateTextureObject(out: u64, resource: u64, reading: u64) => textures::create(s, out, resource, reading);
    cudaDestroyTextureObject(texture: u64) => streams::destroy_object(s, texture, "a texture");

    // The driver's tensor maps
    cuTensorMapEncodeTiled(
        out: u64, format: u32, rank: u32, address: u64, lengths: u64, strides: u64, sides: u64, steps: u64, interleave: u32,
        swizzle: u32, promotion: u32, fill: u32
    ) => tensor_maps::encode(s, out, [format, rank], address, [lengths, strides, sides, steps], [interleave, swizzle, promotion, fill]);
    cuTensorMapReplaceAddress(map: u64, address: u64) => tensor_maps::replace_address(s, map, address);
    refuseEntryPoint(name: u64) => tensor_maps::refuse_entry_point(s, name);

    // cuBLAS
    cublasCreate_v2(out: u64) => blas::create(s, out);
    cublasSetStream_v2(handle: u64, stream: u64) => blas::settings(s, handle).map(|settings| *settings.0 = stream);
    cublasGetStream_v2(handle: u64, out: u64) => blas::settings(s, handle).map(|it| *it.0).and_then(|stream| s.put(out, stream));
    cublasSetPointerMode_v2(handle: u64, mode: i32) => blas::settings(s, handle).map(|settings| *settings.1 = mode != 0);
    cublasSetVector(n: i32, item: i32, x: u64, incx: i32, y: u64, incy: i32) => blas::transfer(s, [1, n, item], (x, incx), (y, incy), BLOCKING);
    cublasGetVector(n: i32, item: i32, x: u64, incx: i32, y: u64, incy: i32) => blas::transfer(s, [1, n, item], (x, incx), (y, incy), BLOCKING);
    cublasSetMatrix(m: i32, n: i32, item: i32, a: u64, lda: i32, b: u64, ldb: i32) => blas::transfer(s, [m, n, item], (a, lda), (b, ldb), BLOCKING);
    cublasGetMatrix(m: i32, n: i32, item: i32, a: u64, lda: i32, b: u64, ldb: i32) => blas::transfer(s, [m, n, item], (a, lda), (b, ldb), BLOCKING);
    cublasHgemm(h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, lda: i32, b: u64, ldb: i32, beta: u64, c: u64, ldc: i32)
        => blas::gemm(s, h, product([F16; 4], [ta, tb], [m, n, k, 1], [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)], [alpha, beta]));
    cublasSgemm_v2(h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, lda: i32, b: u64, ldb: i32, beta: u64, c: u64, ldc: i32)
        => blas::gemm(s, h, product([F32; 4], [ta, tb], [m, n, k, 1], [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)], [alpha, beta]));
    cublasDgemm_v2(h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, lda: i32, b: u64, ldb: i32, beta: u64, c: u64, ldc: i32)
        => blas::gemm(s, h, product([F64; 4], [ta, tb], [m, n, k, 1], [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)], [alpha, beta]));
    cublasSgemmStridedBatched(
        h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, lda: i32, sa: i64, b: u64, ldb: i32, sb: i64,
        beta: u64, c: u64, ldc: i32, sc: i64, count: i32
    ) => blas::gemm(s, h, product([F32; 4], [ta, tb], [m, n, k, count], [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)], [alpha, beta]));
    cublasDgemmStridedBatched(
        h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, lda: i32, sa: i64, b: u64, ldb: i32, sb: i64,
        beta: u64, c: u64, ldc: i32, sc: i64, count: i32
    ) => blas::gemm(s, h, product([F64; 4], [ta, tb], [m, n, k, count], [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)], [alpha, beta]));
    cublasGemmEx(
        h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, a_type: i32, lda: i32, b: u64, b_type: i32, ldb: i32,
        beta: u64, c: u64, c_type: i32, ldc: i32, compute: i32
    ) => {
        let types = [data_type(a_type)?, data_type(b_type)?, data_type(c_type)?, blas::scalar_type(compute)];
        blas::gemm(s, h, product(types, [ta, tb], [m, n, k, 1], [(a, lda, 0), (b, ldb, 0), (c, ldc, 0)], [alpha, beta]))
    };
    cublasGemmStridedBatchedEx(
        h: u64, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: u64, a: u64, a_type: i32, lda: i32, sa: i64, b: u64, b_type: i32,
        ldb: i32, sb: i64, beta: u64, c: u64, c_type: i32, ldc: i32, sc: i64, count: i32, compute: i32
    ) => {
        let types = [data_type(a_type)?, data_type(b_type)?, data_type(c_type)?, blas::scalar_type(compute)];
        blas::gemm(s, h, product(types, [ta, tb], [m, n, k, count], [(a, lda, sa), (b, ldb, sb), (c, ldc, sc)], [alpha, beta]))
    };
    cublasSgemv_v2(h: u64, ta: i32, m: i32, n: i32, alpha: u64, a: u64, lda: i32, x: u64, incx: i32, beta: u64, y: u64, incy: i32)
        => blas::gemv(s, h, [m, n], Operand::new("A", a, F32, lda).with(ta, 0), vectors(F32, (x, incx), (y, incy)), [alpha, beta]);
    cublasDgemv_v2(h: u64, ta: i32, m: i32, n: i32, alpha: u64, a: u64, lda: i32, x: u64, incx: i32, beta: u64, y: u64, incy: i32)
        => blas::gemv(s, h, [m, n], Operand::new("A", a, F64, lda).with(ta, 0), vectors(F64, (x, incx), (y, incy)), [alpha, beta]);
    cublasSaxpy_v2(h: u64, n: i32, alpha: u64, x: u64, incx: i32, y: u64, incy: i32) => blas::axpy(s, h, n, alpha, &vectors(F32, (x, incx), (y, incy)));
    cublasDaxpy_v2(h: u64, n: i32, alpha: u64, x: u64, incx: i32, y: u64, incy: i32) => blas::axpy(s, h, n, alpha, &vectors(F64, (x, incx), (y, incy)));
    cublasSscal_v2(h: u64, n: i32, alpha: u64, x: u64, incx: i32) => blas::axpy(s, h, n, alpha, &[Operand::new("x", x, F32, incx)]);
    cublasDscal_v2(h: u64, n: i32, alpha: u64, x: u64, incx: i32) => blas::axpy(s, h, n, alpha, &[Operand::new("x", x, F64, incx)]);
    cublasSdot_v2(h: u64, n: i32, x: u64, incx: i32, y: u64, incy: i32, out: u64) => blas::dot(s, h, n, vectors(F32, (x, incx), (y, incy)), out);
    cublasDdot_v2(h: u64, n: i32, x: u64, incx: i32, y: u64, incy: i32, out: u64) => blas::dot(s, h, n, vectors(F64, (x, incx), (y, incy)), out);
}

fn last_error(server: &mut Server, clears: bool) -> Answer {
    let Some(&status) = server.last_errors.get(&server.thread) else { return Ok(()) };
    server.faults.note_asked(status);
    if clears {
        server.last_errors.remove(&server.thread);
    }
    Err(Failure::Tells(status))
}

fn rectangle([to, to_pitch, from, from_pitch, width, height]: [u64; 6], direction: i32) -> Copying {
    Copying { to: Rows::new(to, to_pitch, 0), from: Rows::new(from, from_pitch, 2), width, height, direction }
}

/// `types` are those of A, B, C and the scalars. A matrix has an address, a leading dimension and a batch stride.
fn product(
    types: [DType; 4],
    [ta, tb]: [i32; 2],
    sizes: [i32; 4],
    matrices: [(u64, i32, i64); 3],
    scalars: [u64; 2],
) -> Product {
    let operands = std::array::from_fn(|index| {
        let (address, leading, stride) = matrices[index];
        Operand::new(["A", "B", "C"][index], address, types[index], leading).with([ta, tb, 0][index], stride)
    });
    Product { sizes, operands, scalars, scalar_type: types[3] }
}

fn vectors(dtype: DType, x: (u64, i32), y: (u64, i32)) -> [Operand; 2] {
    [Operand::new("x", x.0, dtype, x.1), Operand::new("y", y.0, dtype, y.1)]
}

pub(super) fn refuse_entry_point(name: u64) -> i32 {
    refuseEntryPoint(name)
}

/// The program has looked at this status, so it is no fault that went unnoticed.
pub(super) fn note_asked(status: i32) {
    if status != 0 {
        askForText(status);
    }
}

fn text_of<const PART: usize>(status: i32) -> *const c_char {
    note_asked(status);
    Status(status).name_and_text()[PART].as_ptr()
}

extern "C" fn cudaGetErrorName(status: i32) -> *const c_char {
    text_of::<0>(status)
}

extern "C" fn cudaGetErrorString(status: i32) -> *const c_char {
    text_of::<1>(status)
}

/// All that we supply. With `--default-stream per-thread`, programs call the names with a suffix.
pub fn exports() -> Vec<Export> {
    let mut exports: Vec<Export> =
        FUNCTIONS.iter().map(|function| (function.name.into(), (function.entry)())).collect();
    exports.push(("cudaGetErrorName".into(), cudaGetErrorName as *const () as usize));
    exports.push(("cudaGetErrorString".into(), cudaGetErrorString as *const () as usize));
    exports.extend(guest::local_exports().into_iter().map(|(name, address)| (name.into(), address)));
    let suffixed = |(name, address): &Export| ["_ptds", "_ptsz"].map(|suffix| (format!("{name}{suffix}"), *address));
    let aliases: Vec<Export> = exports.iter().flat_map(suffixed).collect();
    [exports, aliases].concat()
}
