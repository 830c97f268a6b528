//! Calling into a library that we chose. cudarc's own calls open the first that has a likely name, which may be a stub
//! or another release, so only its declarations are used.
#![allow(unsafe_code)]

use libloading::Library;

/// The type of one of cudarc's functions, which mirror those of NVIDIA's headers.
pub trait Declaration {
    type InC: Copy;
}

macro_rules! declarations {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<Status, $first, $($rest),*> Declaration for unsafe fn($first, $($rest),*) -> Status {
            type InC = unsafe extern "C" fn($first, $($rest),*) -> Status;
        }
        declarations!($($rest)*);
    };
}
declarations!(A B C D E F G H I J K L M N O P Q R S T U V W);

impl<Status> Declaration for unsafe fn() -> Status {
    type InC = unsafe extern "C" fn() -> Status;
}

/// # Safety
/// The function at `address` must be as declared.
pub unsafe fn typed<F: Declaration>(_declared: F, address: usize) -> F::InC {
    // SAFETY: by the caller's promise, and every `InC` is a function pointer.
    unsafe { std::mem::transmute_copy(&address) }
}

/// # Safety
/// `F` must be the symbol's type, and must not be used once `library` is unloaded.
pub unsafe fn symbol<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: by the caller's promise.
    unsafe { library.get::<F>(name) }.ok().map(|symbol| *symbol)
}

macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}

/// Calls the function at `address`, which is a `Result`, as cudarc declares it.
macro_rules! call {
    ($address:expr, $declared:path, $($argument:expr),*) => {{
        let declared: unsafe fn($($crate::cuda::library::inferred!($argument)),*) -> _ = $declared;
        $address.map(|address| $crate::cuda::library::typed(declared, address)($($argument),*))
    }};
}
pub(super) use {call, inferred};
