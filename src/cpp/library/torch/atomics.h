// PyTorch's atomics, for every element type.

namespace c10::stand_in {

// The first try guesses zero, since a plain read would race with the other threads' updates.
// No atomic is narrower than 16 bits, so a byte is swapped together with its neighbour.
template <class T, class Change> __forceinline__ T update_atomically(T* at, Change change) {
    using Swapped = typename Word<sizeof(T) == 1 ? 2 : sizeof(T)>::type;
    const unsigned skipped = sizeof(T) == 1 ? size_t(at) % 2 : 0, shift = 8 * skipped;
    for (Swapped guess = 0;;) {
        const Bits<T> old = guess >> shift, updated = bit_cast<Bits<T>>(T(change(bit_cast<T>(old))));
        const Swapped found = atomicCAS((Swapped*)((char*)at - skipped), guess, Swapped(guess ^ Swapped(old ^ updated) << shift));
        if (found == guess) return bit_cast<T>(old);
        guess = found;
    }
}

template <class T> __forceinline__ T __add_atomically(T* to, T value) {
    if constexpr (is_real<T> || among<T, int, unsigned>) return atomicAdd(to, value);
    else if constexpr (is_integer<T> && sizeof(T) == 8) return atomicAdd((unsigned long long*)to, (unsigned long long)value);
    else return update_atomically(to, [=](T old) { return old + value; });
}

}  // namespace c10::stand_in

template <class T> __forceinline__ T gpuAtomicAdd(T* to, c10::stand_in::Undeduced<T> value) {
    using c10::stand_in::__add_atomically;
    return __add_atomically(to, value);
}

template <class T> __forceinline__ void gpuAtomicAddNoReturn(T* to, c10::stand_in::Undeduced<T> value) { gpuAtomicAdd(to, value); }

template <class T> __forceinline__ T gpuAtomicMul(T* to, c10::stand_in::Undeduced<T> value) {
    return c10::stand_in::update_atomically(to, [=](T old) { return old * value; });
}

// NaN wins.
template <class T> __forceinline__ T gpuAtomicMax(T* to, c10::stand_in::Undeduced<T> value) {
    return c10::stand_in::update_atomically(to, [=](T old) { return value > old || value != value ? value : old; });
}

template <class T> __forceinline__ T gpuAtomicMin(T* to, c10::stand_in::Undeduced<T> value) {
    return c10::stand_in::update_atomically(to, [=](T old) { return value < old || value != value ? value : old; });
}

// For the types that CUDA's own lacks.
template <class T, c10::stand_in::Where<c10::stand_in::among<T, c10::Half, c10::BFloat16, bool, signed char, unsigned char, short, long, long long>> = 0>
__forceinline__ T atomicAdd(T* to, c10::stand_in::Undeduced<T> value) { return gpuAtomicAdd(to, value); }

namespace at::native {

// PyTorch adds to two halves at once, and needs the tensor's size for that.
template <class T, class Index> __forceinline__ void fastSpecializedAtomicAdd(T* tensor, Index index, Index, T value) {
    gpuAtomicAdd(tensor + index, value);
}

template <class T, class Index> __forceinline__ void fastAtomicAdd(T* tensor, Index index, Index, T value, bool) {
    gpuAtomicAdd(tensor + index, value);
}

}  // namespace at::native
