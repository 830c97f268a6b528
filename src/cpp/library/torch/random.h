// The seed and the offset that PyTorch hands to kernels that draw random numbers.

namespace at {

struct PhiloxCudaState { unsigned long long seed, offset; };

namespace cuda::philox {
__forceinline__ auto unpack(PhiloxCudaState state) { return ::cuda::std::make_tuple(state.seed, state.offset); }
}

}  // namespace at
