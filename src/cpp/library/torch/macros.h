// PyTorch's macros for device code. Our preprocessor reads them too, so this file has only definitions.

#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 9
#define TORCH_VERSION_PATCH 0

#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define GPU_LAMBDA __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_NOINLINE __noinline__
#define C10_RESTRICT __restrict__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(x) (x)
#define C10_UNLIKELY(x) (x)
#define C10_API
#define C10_EXPORT
#define C10_CUDA_API
#define TORCH_API
#define TORCH_CUDA_CU_API
#define TORCH_CUDA_CPP_API
#define __ubsan_ignore_float_divide_by_zero__
#define __ubsan_ignore_undefined__

#define C10_WARP_SIZE 32
#define C10_MAX_THREADS_PER_BLOCK(threads) ((threads) <= 1024 ? (threads) : 256)
#define C10_MIN_BLOCKS_PER_SM(threads, blocks) \
    ((threads) * (blocks) <= c10::stand_in::THREADS_PER_SM ? (blocks) : (c10::stand_in::THREADS_PER_SM - 1) / (threads) + 1)
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads))
#define C10_LAUNCH_BOUNDS_2(threads, blocks) \
    __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads), C10_MIN_BLOCKS_PER_SM(threads, blocks))

// Unlike `assert`, these hold under NDEBUG.
#define CUDA_KERNEL_ASSERT_MSG(condition, message) \
    if (!(condition)) { __assertfail(message, __FILE__, __LINE__, __func__, 1); }
#define CUDA_KERNEL_ASSERT(condition) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define CUDA_KERNEL_ASSERT_PRINTF(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define CUDA_KERNEL_ASSERT_VERBOSE(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)

// The host's checks, which constexpr functions bring into kernels.
#define TORCH_CHECK(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define STD_TORCH_CHECK(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define TORCH_INTERNAL_ASSERT(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)

// The count has 64 bits, so that the last step cannot overflow an int.
#define CUDA_KERNEL_LOOP_TYPE(i, n, Index) \
    long long __count_##i = (long long)blockIdx.x * blockDim.x + threadIdx.x; \
    for (Index i = __count_##i; __count_##i < (n); i = __count_##i += (long long)blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
