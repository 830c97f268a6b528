// PyTorch's complex numbers have the layout and the functions of libcu++'s.

namespace c10 { using ::cuda::std::complex; }
