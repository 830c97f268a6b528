//! CUDA's own headers: which of them NVRTC can compile, and which a program needs.

use super::{Words, cutlass};

/// A header or a folder of them, and how the names that it declares begin. Unless one of those is used, the header
/// is left out, which saves up to a second.
const FOR_DEVICES: [(&str, &[&str]); 21] = [
    ("cuda_fp16.h", &[""]),
    ("cuda_bf16.h", &[""]),
    ("cuda_fp8.h", &[""]),
    ("cuda_fp6.h", &[""]),
    ("cuda_fp4.h", &[""]),
    ("cuComplex.h", &[""]),
    ("math_constants.h", &["CUDART_"]),
    ("mma.h", &["nvcuda"]),
    ("cuda_pipeline", &["nvcuda", "__pipeline"]),
    ("cuda_awbarrier", &["nvcuda", "__mbarrier"]),
    ("cooperative_groups", &["cooperative_groups"]),
    ("curand_kernel.h", &["curand", "skipahead"]),
    ("cuda/", &["cuda::", "NV_", "_CCCL", "_LIBCUDACXX"]),
    ("nv/target", &["NV_", "nv"]),
    ("cub/", &["cub::", "CUB_"]),
    ("thrust/tuple.h", THRUST),
    ("thrust/pair.h", THRUST),
    ("thrust/functional.h", THRUST),
    ("thrust/swap.h", THRUST),
    ("cute/", cutlass::NAMES),
    ("cutlass/", cutlass::NAMES),
];

const THRUST: &[&str] = &["thrust::"];

/// Headers that nvcc's users get through others that we leave out, such as `cublas_v2.h`, by how their names begin.
const IMPLIED: [(&str, &[&str]); 19] = [
    ("cuda_fp16.h", &["__half", "__float2half", "__floats2half", "__h2", "__hadd", "__hmul", "__hfma", "nv_half"]),
    ("cuda_bf16.h", &["__nv_bfloat16", "nv_bfloat16", "__bfloat16", "__float2bfloat16"]),
    ("cuda_fp8.h", &["__nv_fp8"]),
    ("cuComplex.h", &["cuComplex", "cuFloatComplex", "cuDoubleComplex", "make_cu", "cuCadd", "cuCmul", "cuCabs"]),
    ("math_constants.h", &["CUDART_PI", "CUDART_INF", "CUDART_NAN"]),
    ("curand_kernel.h", &["curandState"]),
    ("thrust/tuple.h", &["thrust::tuple", "thrust::make_tuple", "thrust::get", "thrust::tie"]),
    ("thrust/pair.h", &["thrust::pair", "thrust::make_pair"]),
    ("thrust/swap.h", &["thrust::swap"]),
    ("thrust/distance.h", &["thrust::distance"]),
    ("thrust/advance.h", &["thrust::advance", "thrust::next", "thrust::prev"]),
    ("thrust/iterator/constant_iterator.h", &["thrust::constant_iterator", "thrust::make_constant_iterator"]),
    ("thrust/iterator/counting_iterator.h", &["thrust::counting_iterator", "thrust::make_counting_iterator"]),
    ("thrust/iterator/discard_iterator.h", &["thrust::discard_iterator", "thrust::make_discard_iterator"]),
    ("thrust/iterator/permutation_iterator.h", &["thrust::permutation_iterator", "thrust::make_permutation_iterator"]),
    ("thrust/iterator/reverse_iterator.h", &["thrust::reverse_iterator", "thrust::make_reverse_iterator"]),
    ("thrust/iterator/transform_iterator.h", &["thrust::transform_iterator", "thrust::make_transform_iterator"]),
    ("thrust/iterator/zip_iterator.h", &["thrust::zip_iterator", "thrust::make_zip_iterator"]),
    (
        "thrust/functional.h",
        &[
            "thrust::plus",
            "thrust::minus",
            "thrust::multiplies",
            "thrust::minimum",
            "thrust::maximum",
            "thrust::less",
            "thrust::greater",
            "thrust::equal_to",
        ],
    ),
];

/// `cub/cub.cuh` brings in host code, so it stands for these, each if a name that begins so is used.
const CUB_PARTS: [(&str, &[&str]); 27] = [
    ("util_type", &[""]),
    ("util_ptx", &[""]),
    ("thread/thread_operators", &[""]),
    ("thread/thread_load", &["ThreadLoad", "LOAD_"]),
    ("thread/thread_store", &["ThreadStore", "STORE_"]),
    ("thread/thread_reduce", &["ThreadReduce"]),
    ("thread/thread_search", &["LowerBound", "UpperBound"]),
    ("block/block_adjacent_difference", &["BlockAdjacentDifference"]),
    ("block/block_discontinuity", &["BlockDiscontinuity"]),
    ("block/block_exchange", &["BlockExchange"]),
    ("block/block_histogram", &["BlockHistogram", "BLOCK_HISTO_"]),
    ("block/block_load", &["BlockLoad", "BLOCK_LOAD_", "LoadDirect"]),
    ("block/block_merge_sort", &["BlockMergeSort"]),
    ("block/block_radix_rank", &["BlockRadixRank"]),
    ("block/block_radix_sort", &["BlockRadixSort"]),
    ("block/block_reduce", &["BlockReduce", "BLOCK_REDUCE_"]),
    ("block/block_run_length_decode", &["BlockRunLengthDecode"]),
    ("block/block_scan", &["BlockScan", "BLOCK_SCAN_"]),
    ("block/block_shuffle", &["BlockShuffle"]),
    ("block/block_store", &["BlockStore", "BLOCK_STORE_", "StoreDirect"]),
    ("warp/warp_exchange", &["WarpExchange"]),
    ("warp/warp_load", &["WarpLoad", "WARP_LOAD_"]),
    ("warp/warp_merge_sort", &["WarpMergeSort"]),
    ("warp/warp_reduce", &["WarpReduce"]),
    ("warp/warp_scan", &["WarpScan"]),
    ("warp/warp_store", &["WarpStore", "WARP_STORE_"]),
    ("iterator/cache_modified_input_iterator", &["CacheModifiedInputIterator"]),
];

/// Those of C and POSIX that programs often include. The standard C++ ones have no extension.
const STANDARD: &str = "assert.h complex.h ctype.h dirent.h errno.h fcntl.h fenv.h float.h getopt.h inttypes.h limits.h \
    malloc.h math.h memory.h omp.h pthread.h signal.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h \
    strings.h time.h unistd.h builtin_types.h cuda.h cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h \
    cuda_device_runtime_api.h device_atomic_functions.h device_functions.h device_launch_parameters.h \
    driver_functions.h driver_types.h math_functions.h vector_functions.h vector_types.h cublas_v2.h cublasLt.h \
    cufft.h curand.h cusparse.h";

pub fn is_for_devices(header: &str) -> bool {
    !header.contains("..") && FOR_DEVICES.iter().any(|(start, _)| header.starts_with(start))
        // A project may well have a folder named `cuda`, but libcu++'s headers have no extension.
        && !(header.starts_with("cuda/") && header.contains('.'))
}

/// Whether it is a well-known header that NVRTC or the stand-ins make needless.
pub fn is_standard(header: &str) -> bool {
    let is_in_known_folder = header.starts_with("sys/") || header.starts_with("thrust/");
    !header.contains(['.', '/']) || is_in_known_folder || STANDARD.split_whitespace().any(|it| it == header)
}

pub fn is_heavy(header: &str) -> bool {
    header.contains('/') || header.starts_with("cooperative_groups") || header.starts_with("curand")
}

pub(super) fn has_any(words: &Words, prefixes: &[&str], is_free: impl Fn(&str) -> bool) -> bool {
    let starting = |prefix: &'_ &str| {
        words.range(prefix.to_string()..).take_while(|word| word.starts_with(prefix)).any(|word| is_free(word))
    };
    prefixes.iter().any(starting)
}

pub fn is_used(header: &str, words: &Words) -> bool {
    FOR_DEVICES.iter().any(|(start, names)| header.starts_with(start) && has_any(words, names, |_| true))
}

/// The parts of CUB come and go between its versions.
pub fn include(header: &str) -> String {
    let line = format!("#include <{header}>");
    match header {
        _ if header.starts_with("cub/") => format!("#if __has_include(<{header}>)\n{line}\n#endif"),
        _ if cutlass::is_cutlass(header) => cutlass::include(header),
        _ => line,
    }
}

/// The line for an include that cannot be moved to the front.
pub fn include_in_place(header: &str, words: &Words) -> String {
    if is_used(header, words) && !header.starts_with("cub/") { format!("#include <{header}>") } else { String::new() }
}

/// `is_free` tells whether the program leaves a name to the libraries.
pub fn needed(included: &[(String, bool)], words: &Words, is_free: impl Fn(&str) -> bool) -> Vec<String> {
    let is_wanted = |header: &&String| is_used(header, words) && !is_for_hosts(header);
    let certain = included.iter().filter(|(header, is_certain)| *is_certain || header.starts_with("cub/"));
    let implied = IMPLIED.iter().filter(|(_, names)| has_any(words, names, &is_free));
    let mut headers: Vec<_> = implied.map(|(header, _)| header.to_string()).collect();
    if ["half", "half2"].into_iter().any(|name| words.contains(name) && is_free(name)) {
        headers.push("cuda_fp16.h".into());
    }
    headers.extend(certain.map(|(header, _)| header).filter(is_wanted).cloned());
    if has_any(words, &["cub::"], |_| true) {
        let parts = CUB_PARTS.iter().filter(|(_, names)| has_any(words, names, |_| true));
        headers.extend(parts.map(|(part, _)| format!("cub/{part}.cuh")));
    }
    headers
}

/// The parts of CUB that launch kernels or manage memory.
fn is_for_hosts(header: &str) -> bool {
    let starts = ["cub/cub.cuh", "cub/device/", "cub/util_allocator", "cub/util_device", "cub/util_debug"];
    starts.iter().any(|start| header.starts_with(start))
}
