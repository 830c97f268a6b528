//! Kernels and products, as work for the stream.

use super::Machine;
use super::process::{Arguments, Process, Refusal};
use super::stream::{Operation, step};
use rhai_cuda::base::{DType, Dim3};
use rhai_cuda::device::{Action, Checks, Device, Edge, HostMemory, Launch, Sampling, Texture, TextureArgument};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Textures' handles count from here, so that they can be told from other parameters.
pub const FIRST_TEXTURE: u64 = 0x7E87_7E87 << 32;

const CUBLAS_NOT_SUPPORTED: Refusal = 15;

/// A matrix of `f32`, from its `CUDA_RESOURCE_DESC` and `CUDA_TEXTURE_DESC`.
pub fn texture(from: &Process, resource: u64, reading: u64) -> Texture {
    let [_, address, format, width, height, pitch] = from.read::<[u64; 6]>(resource);
    let [edge, _, _, filter, flags] = from.read::<[u32; 5]>(reading);
    let edge = [Edge::Wrap, Edge::Clamp, Edge::Mirror, Edge::Border][edge as usize];
    let sampling = Sampling { is_linear: filter == 1, edge, is_normalized: flags & 2 != 0, as_float: false };
    let [channels, width, height, pitch] = [format >> 32, width, height, pitch].map(|size| size as usize);
    Texture { address, dtype: DType::F32, channels, width, height: Some(height), pitch, sampling }
}

/// `shape` points to the grid, the block and the shared memory, and `extra` to the list that holds the parameters.
pub fn launch(machine: &Machine, known: &[Texture], from: &Process, [function, shape, extra]: [u64; 3]) -> Operation {
    if !machine.runs_kernels {
        return Arc::new(|_, _| ());
    }
    let [_, start, _, size]: [u64; 4] = from.read(extra);
    let (mut params, mut textures) = (from.bytes(start, from.read(size)), vec![]);
    for (word, param_offset) in params.as_chunks_mut().0.iter_mut().zip((0..).step_by(8)) {
        if let Some(&texture) = known.get(u64::from_le_bytes(*word).wrapping_sub(FIRST_TEXTURE) as usize) {
            textures.push(TextureArgument { param_offset, texture });
            *word = (textures.len() as u64).to_le_bytes();
        }
    }
    step(Action::Launch(Launch {
        function: function as u32,
        grid: Dim3(from.read(shape)),
        block: Dim3(from.read(shape + 12)),
        cluster: Dim3::ONE,
        dynamic_smem: from.read(shape + 24),
        params: params.into(),
        regions: Default::default(),
        textures,
        checks: Checks::Off,
        footprint: false,
    }))
}

/// `cublasGemmEx`, for `f32` alone.
pub fn multiply(words: Arguments) -> Result<Operation, Refusal> {
    let [_, a_turned, b_turned, m, n, k, _, _, dtype, lda, _, _, ldb, ..] = words.map(|word| word as u32 as usize);
    if dtype != 0 {
        return Err(CUBLAS_NOT_SUPPORTED);
    }
    let place = |turned, stride, row, column| if turned == 0 { row + column * stride } else { column + row * stride };
    Ok(Arc::new(move |emulator, state| {
        let mut fetch = |from, last: usize| {
            let (bytes, copy) = (4 * last as u64 + 4, Arc::new(HostMemory::create(4 * last as u64 + 4).unwrap()));
            let to = emulator.attach(copy.clone()).unwrap();
            state.run(emulator, Action::Copy { to, from, bytes });
            move |at: usize| f32::from_bits(copy.words()[at].load(SeqCst))
        };
        let a = fetch(words[7], place(a_turned, lda, m - 1, k - 1));
        let b = fetch(words[10], place(b_turned, ldb, k - 1, n - 1));
        let term = |at: usize, i| a(place(a_turned, lda, at % m, i)) * b(place(b_turned, ldb, i, at / m));
        let products = (0..m * n).flat_map(|at| (0..k).map(|i| term(at, i)).sum::<f32>().to_le_bytes());
        state.run(emulator, Action::Write { to: words[14], data: products.collect() });
    }))
}
