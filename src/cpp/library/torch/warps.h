// PyTorch's shuffles, and its reductions over a warp or a block.

#define __SHUFFLE(NAME, intrinsic, Lane) \
    template <class T> __forceinline__ T NAME(T value, Lane lane, int width = 32, unsigned mask = 0xffffffff) { \
        if constexpr (c10::stand_in::is_narrow<T>) return T(intrinsic(mask, unsigned(value.x), lane, width), T::from_bits()); \
        else return intrinsic(mask, value, lane, width); \
    }
__SHUFFLE(WARP_SHFL, __shfl_sync, int)
__SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync, int)
__SHUFFLE(WARP_SHFL_UP, __shfl_up_sync, unsigned)
__SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync, unsigned)
#undef __SHUFFLE

__forceinline__ unsigned ACTIVE_MASK() { return __activemask(); }
__forceinline__ void WARP_SYNC(unsigned mask = 0xffffffff) { __syncwarp(mask); }
__forceinline__ unsigned WARP_BALLOT(int predicate, unsigned mask = 0xffffffff) { return __ballot_sync(mask, predicate); }
template <class T> __forceinline__ T doLdg(const T* from) { return __ldg(from); }

// Only the first thread gets the result.
namespace at::native::cuda_utils {

constexpr int kCUDABlockReduceNumThreads = 512, kCUDABlockReduceMaxThreads = 1024;

struct Block1D {
    static __forceinline__ int Tid() { return threadIdx.x; }
    static __forceinline__ int Warps() { return blockDim.x / 32; }
};

struct Block2D {
    static __forceinline__ int Tid() { return threadIdx.y * blockDim.x + threadIdx.x; }
    static __forceinline__ int Warps() { return blockDim.x * blockDim.y / 32; }
};

template <class T, class Reducer> __forceinline__ T WarpReduce(T value, const Reducer& reducer) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) value = reducer.combine(value, reducer.warp_shfl_down(value, distance));
    return value;
}

// `shared` has an element for each warp, and may still be read from an earlier call.
template <class T, class Reducer, class Block = Block1D>
__forceinline__ T BlockReduce(T value, const Reducer& reducer, const T& identity, T* shared) {
    const int thread = Block::Tid();
    value = WarpReduce(value, reducer);
    __syncthreads();
    if (thread % 32 == 0) shared[thread / 32] = value;
    __syncthreads();
    value = thread < Block::Warps() ? shared[thread] : identity;
    return thread < 32 ? WarpReduce(value, reducer) : value;
}

template <class T, bool IS_SUM> struct __Reducer {
    __forceinline__ T combine(T a, T b) const { return IS_SUM ? T(a + b) : a > b || a != a ? a : b; }
    __forceinline__ T warp_shfl_down(T value, int distance) const { return WARP_SHFL_DOWN(value, distance); }
};

template <class T> __forceinline__ T WarpReduceSum(T value) { return WarpReduce(value, __Reducer<T, true>()); }
template <class T> __forceinline__ T WarpReduceMax(T value) { return WarpReduce(value, __Reducer<T, false>()); }

template <class T, class Block = Block1D> __forceinline__ T BlockReduceSum(T value, T* shared) {
    return BlockReduce<T, __Reducer<T, true>, Block>(value, {}, T(0), shared);
}

// Any of the elements is an identity of the maximum.
template <class T, class Block = Block1D> __forceinline__ T BlockReduceMax(T value, T* shared) {
    return BlockReduce<T, __Reducer<T, false>, Block>(value, {}, value, shared);
}

}  // namespace at::native::cuda_utils
