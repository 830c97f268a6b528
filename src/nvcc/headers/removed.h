/* Functions that CUDA has dropped. In C++ they are templates, so that a program's own versions win. */
#ifndef RHAI_CUDA_REMOVED_H
#define RHAI_CUDA_REMOVED_H

#if CUDART_VERSION >= 13000 && defined(__cplusplus)
extern "C++" {
template <int = 0> cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
template <int = 0> cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
template <int = 0> cudaError_t cudaThreadSetLimit(cudaLimit limit, size_t value) { return cudaDeviceSetLimit(limit, value); }
template <int = 0> cudaError_t cudaThreadGetLimit(size_t* value, cudaLimit limit) { return cudaDeviceGetLimit(value, limit); }
template <int = 0> cudaError_t cudaThreadSetCacheConfig(cudaFuncCache config) { return cudaDeviceSetCacheConfig(config); }
template <int = 0> cudaError_t cudaThreadGetCacheConfig(cudaFuncCache* config) { return cudaDeviceGetCacheConfig(config); }

template <int = 0> cudaMemLocation __rhai_cuda_location(int device) {
    cudaMemLocation location = {device < 0 ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device < 0 ? 0 : device};
    return location;
}
template <int = 0> cudaError_t cudaMemPrefetchAsync(const void* start, size_t bytes, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(start, bytes, __rhai_cuda_location(device), 0u, stream);
}
template <int = 0> cudaError_t cudaMemAdvise(const void* start, size_t bytes, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(start, bytes, advice, __rhai_cuda_location(device));
}
}
#elif CUDART_VERSION >= 13000
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset
#endif

/* Volta dropped the forms without a mask, though the host's pass still declares them. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
template <class T> __device__ T __shfl(T x, int lane, int width = 32) { return __shfl_sync(__activemask(), x, lane, width); }
template <class T> __device__ T __shfl_up(T x, unsigned by, int width = 32) { return __shfl_up_sync(__activemask(), x, by, width); }
template <class T> __device__ T __shfl_down(T x, unsigned by, int width = 32) { return __shfl_down_sync(__activemask(), x, by, width); }
template <class T> __device__ T __shfl_xor(T x, int mask, int width = 32) { return __shfl_xor_sync(__activemask(), x, mask, width); }
#define __ballot(x) __ballot_sync(__activemask(), x)
#endif

/* libcu++ has types of these names, which a macro with an argument would break. */
#ifdef __CUDACC__
#define __any __rhai_cuda_any
#define __all __rhai_cuda_all
template <int = 0> __device__ int __any(int x) { return __any_sync(__activemask(), x); }
template <int = 0> __device__ int __all(int x) { return __all_sync(__activemask(), x); }
#endif

#endif
