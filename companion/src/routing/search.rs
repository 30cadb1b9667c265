//! Which runtime a caller would have reached, had this library not been there.
//!
//! The loader would know, but asking it takes its lock. That is held while a library's constructor runs,
//! which may be waiting for this very thread. So it is asked last, or from a constructor.

use std::ffi::{CStr, CString, c_void};

use gompx_common::abi::libgomp::Libgomp;
use gompx_common::base::loader::{self, Object};

use super::cache::Route;
use crate::runtime::{Function, Runtime};

/// An object that imports the function.
struct Caller {
    /// Its first address.
    start: usize,
    name: CString,
    /// The symbol version that its import asks for.
    version: Option<CString>,
    bound_to: usize,
}

impl Caller {
    fn of(object: Object, function: Function) -> Option<Self> {
        let import = object.imports(|name| name == function.name().to_bytes()).next()?;
        Some(Self {
            start: object.extent().start,
            name: object.name.into(),
            version: import.version.map(CString::from),
            bound_to: import.bound_to,
        })
    }

    fn at(address: usize, function: Function) -> Option<Self> {
        loader::with_object_at(address, |object| Self::of(object, function))
    }

    fn runtime(&self, function: Function) -> Option<&'static Runtime> {
        match candidates(function, self.version.as_deref())[..] {
            [] => None,
            [only] => Some(only),
            ref several => self.bound_runtime(several).or_else(|| self.ask_the_loader(function, several)),
        }
    }

    /// The one that the loader has already chosen for another function that all of them have.
    fn bound_runtime(&self, candidates: &[&'static Runtime]) -> Option<&'static Runtime> {
        let is_openmp = |name: &[u8]| {
            ["omp_", "GOMP_", "GOACC_", "__kmpc_"].iter().any(|it| name.starts_with(it.as_bytes()))
        };
        loader::with_object_at(self.start, |object| {
            object.imports(is_openmp).find_map(|import| {
                let defines = |runtime: &&Runtime| {
                    loader::with_object_at(runtime.extent.start, |it| {
                        it.symbol_for(import.name, import.version)
                    })
                    .is_some()
                };
                // An import that is not bound yet leads into the caller itself.
                let is_chosen =
                    |it: &&Runtime| it.extent.contains(&import.bound_to) && it.extent.start != self.start;
                candidates.iter().copied().find(is_chosen).filter(|_| candidates.iter().all(defines))
            })
        })
    }

    /// It looks in the global scope, and then in the caller's own libraries.
    fn ask_the_loader(
        &self,
        function: Function,
        candidates: &[&'static Runtime],
    ) -> Option<&'static Runtime> {
        let holder =
            |symbol: *mut c_void| candidates.iter().copied().find(|it| it.extent.contains(&symbol.addr()));
        // SAFETY: the names are C strings, the handles are open, and `RTLD_NOLOAD` runs no code.
        unsafe {
            let search = |scope| {
                let name = function.name().as_ptr();
                let versioned =
                    self.version.as_ref().and_then(|it| holder(libc::dlvsym(scope, name, it.as_ptr())));
                versioned.or_else(|| holder(libc::dlsym(scope, name)))
            };
            let found = search(libc::RTLD_NEXT).or_else(|| {
                let own = libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
                // If it links to this library too, only a symbol that is not ours leads to its runtime.
                // If it links to no runtime, it counts on that of the library which brought it in.
                let other = libc::dlsym(own, c"GOMP_parallel".as_ptr());
                let found =
                    search(own).or(holder(other)).or(candidates.last().copied().filter(|_| other.is_null()));
                libc::dlclose(own);
                found
            });
            libc::dlerror();
            found
        }
    }
}

/// `None` if no runtime has the function.
pub fn route(function: Function, return_address: usize) -> Option<Route> {
    if let Some(caller) = Caller::at(return_address, function) {
        return caller.runtime(function).map(Route::Exact);
    }
    // A function that ends in the call has jumped here, and left its own caller's return address.
    let all = candidates(function, None);
    let callers =
        if all.len() > 1 { loader::filter_map(|object| Caller::of(object, function)) } else { Vec::new() };
    let comes_here = |caller: &&Caller| {
        all.iter().all(|it| it.address_of(function).map(<*const ()>::addr) != Some(caller.bound_to))
    };
    let mut reached = callers.iter().filter(comes_here).filter_map(|caller| caller.runtime(function));
    let first = reached.next().or(all.first().copied())?;
    Some(if reached.all(|other| other.index == first.index) {
        Route::Common(first)
    } else {
        Route::Ambiguous
    })
}

/// Binds the imports of a new object straight to its runtime, if that is no libgomp. A tail call does not
/// show who made it, and a guess could give one runtime another's block to free.
pub fn bypass_for_other_runtimes(new_objects: impl Iterator<Item = usize>) {
    if candidates(Function::omp_free, None).iter().all(|runtime| runtime.libgomp.is_some()) {
        return;
    }
    for start in new_objects {
        let is_openmp = |name: &[u8]| name.starts_with(b"omp_") || name.starts_with(b"GOMP_");
        let imported = loader::with_object_at(start, |object| {
            let known = |name| Function::ALL.into_iter().find(|function| function.name() == name);
            Some(Vec::from_iter(object.imports(is_openmp).filter_map(|import| known(import.name))))
        });
        for function in imported.into_iter().flatten() {
            let runtime = Caller::at(start, function).and_then(|caller| caller.runtime(function));
            let Some(target) =
                runtime.filter(|it| it.libgomp.is_none()).and_then(|it| it.address_of(function))
            else {
                continue;
            };
            loader::with_object_at(start, |object| {
                let imports = object.imports(|name| name == function.name().to_bytes());
                // SAFETY: the target is the definition that the loader would have chosen.
                imports.map(|import| unsafe { object.rebind(&import, target.addr()) }).last()
            });
        }
    }
}

/// For a call from a constructor, whose thread has the loader's lock if any has.
pub fn from_constructor(function: Function, return_address: usize) -> Option<&'static Runtime> {
    let Some(caller) = Caller::at(return_address, function) else { return first(function) };
    caller.ask_the_loader(function, &candidates(function, caller.version.as_deref()))
}

pub fn first(function: Function) -> Option<&'static Runtime> {
    candidates(function, None).first().copied()
}

/// Whether a tracing tool stands between this library and libgomp. It would get some of the calls
/// that the companion must all see.
pub fn has_a_tool_behind() -> bool {
    let is_tool = |object: Object| {
        object.symbol(Function::GOMP_target_ext.name()).is_some() && !Libgomp::is_any(object)
    };
    !other_objects(|object, is_later| (is_later && is_tool(object)).then_some(())).is_empty()
}

/// Whether no other object would get the calls before this library. Linked into a library only,
/// it may come after libgomp.
pub fn is_first() -> bool {
    let name = Function::GOMP_offload_register_ver.name();
    loader::find_map(|object| object.symbol(name).map(|_| is_this_library(object))) == Some(true)
}

/// The definition that comes after this library's, or else any other.
pub fn next_definition(name: &CStr) -> Option<*mut c_void> {
    let others = other_objects(|object, is_later| Some((is_later, object.symbol(name)?)));
    others.iter().find(|&&(is_later, _)| is_later).or(others.first()).map(|&(_, symbol)| symbol)
}

/// The runtimes that define the function. An earlier object that does so, and is no libgomp, is a tool
/// that passes its calls on to this library.
fn candidates(function: Function, version: Option<&CStr>) -> Vec<&'static Runtime> {
    other_objects(|object, is_later| {
        object.symbol_for(function.name(), version).filter(|_| is_later || Libgomp::of(object).is_some())?;
        Runtime::of(object)
    })
}

/// `look` is also told whether the object was loaded after this library.
fn other_objects<T>(look: impl Fn(Object, bool) -> Option<T>) -> Vec<T> {
    let mut is_later = false;
    loader::filter_map(|object| {
        let is_this = is_this_library(object);
        is_later |= is_this;
        if is_this { None } else { look(object, is_later) }
    })
}

fn is_this_library(object: Object) -> bool {
    static HERE: u8 = 0;
    object.extent().contains(&(&raw const HERE).addr())
}
