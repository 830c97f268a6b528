// The debug information describes only the types that some code uses. This uses all that a kernel points to.
namespace __probe {
template <class T> struct Pointee { using Type = T; };
template <class T> struct Pointee<T*> : Pointee<T> {};
template <class T> struct Pointee<T* const> : Pointee<T> {};
template <class T, int = sizeof(T)> __device__ const volatile void* step(T* p, int) { return p + 1; }
template <class T> __device__ const volatile void* step(T*, long) { return nullptr; }
template <class... Parameters> __device__ void use(void (*)(Parameters...)) {
    const volatile void* all[] = {nullptr, step((typename Pointee<Parameters>::Type*)nullptr, 0)...};
}
}
