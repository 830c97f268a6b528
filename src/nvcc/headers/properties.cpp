#include <cuda_runtime_api.h>

#if CUDART_VERSION >= 13000
static void fill(int* field, int attribute, int device) {
    cudaError_t earlier = cudaPeekAtLastError();
    if (cudaDeviceGetAttribute(field, (cudaDeviceAttr)attribute, device) != cudaSuccess) {
        *field = 0;
        if (earlier == cudaSuccess) cudaGetLastError();
    }
}

extern "C" cudaError_t __real_cudaGetDeviceProperties(cudaDeviceProp*, int);

extern "C" cudaError_t __wrap_cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    cudaError_t status = __real_cudaGetDeviceProperties(properties, device);
    if (status == cudaSuccess) { /* each field */ }
    return status;
}
#endif
