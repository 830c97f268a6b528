//! The built-in kernels that take no formula.

use super::Backend;
use super::cpp::{self, builtin_file};
use super::invocation::Invocation;
use crate::base::{DType, Result, Scalar};
use std::thread;

/// All that decides such a kernel's source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variant {
    SortShort(DType),
    SortCount(Radix),
    SortScatter { radix: Radix, position: DType, carries_places: bool },
    Matmul { factors: DType, product: DType },
}

/// The elements of a radix sort, and how many a block takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Radix {
    pub dtype: DType,
    pub threads: usize,
    pub items: usize,
}

impl Radix {
    fn source(self) -> String {
        let Self { dtype, threads, items } = self;
        format!(
            "{}\n#define THREADS {threads}\n#define ITEMS {items}\n{}",
            sort_order(dtype),
            builtin_file!("sort_digits.cuh")
        )
    }
}

fn sort_order(dtype: DType) -> String {
    // Only NaN's bits lie above those of the highest value.
    let highest = if dtype == DType::F8E4M3 { 448.0 } else { f64::INFINITY };
    let meaning = match Scalar::Float(highest).to_bits(dtype).filter(|_| dtype.is_float()) {
        Some(bits) => format!("INFINITY_BITS {bits:#x}u"),
        None => format!("IS_SIGNED {}", dtype.is_signed_integer()),
    };
    format!("typedef {} Key;\n#define {meaning}\n{}", dtype.bits(), builtin_file!("sort_order.cuh"))
}

impl Variant {
    /// The entry's name, what it needs defined, and its file.
    fn parts(self) -> (&'static str, String, &'static str) {
        match self {
            Self::SortShort(dtype) => ("array_sort_short", sort_order(dtype), builtin_file!("sort_short.cu")),
            Self::SortCount(radix) => ("array_sort_count", radix.source(), builtin_file!("sort_count.cu")),
            Self::SortScatter { radix, position, carries_places } => {
                let carries = u8::from(carries_places);
                let settings =
                    format!("{}\ntypedef {position} Position;\n#define CARRY_PLACES {carries}", radix.source());
                ("array_sort_scatter", settings, builtin_file!("sort_scatter.cu"))
            }
            Self::Matmul { factors, product } => {
                let total = cpp::wrapping(product);
                let settings = format!("typedef {factors} T;\ntypedef {total} Total;\ntypedef {product} Product;");
                ("array_matmul", settings, builtin_file!("matmul.cu"))
            }
        }
    }

    /// Runs `work`, which has kernels of its own to compile, while this one is compiled on another thread.
    pub fn compile_during<T>(self, backend: &Backend, work: impl FnOnce() -> T) -> T {
        if backend.standalone.has(&self) {
            return work();
        }
        thread::scope(|scope| {
            // If either fails, the kernel's first use compiles it again, and raises the error.
            let _ = thread::Builder::new().spawn_scoped(scope, || drop(self.invocation(backend)));
            work()
        })
    }

    pub fn invocation(self, backend: &Backend) -> Result<Invocation> {
        let compile = || {
            let (entry, settings, file) = self.parts();
            backend.runtime().builtin(&cpp::with_headers(&format!("{settings}\n{file}")), entry)
        };
        backend.standalone.get(&self, compile).map(Invocation::new)
    }
}
