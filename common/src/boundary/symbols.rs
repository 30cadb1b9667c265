//! Ways to define a symbol that Rust has no attribute for. Both architectures' assembly is here.

/// Exports each function. With a module `$header`, its type must be that of its namesake there.
#[doc(hidden)]
#[macro_export]
macro_rules! c_functions {
    ($header:ident: $(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(const _: unsafe extern "C" fn($($type),*) $(-> $result)? = $header::$name;)*
        $crate::c_functions! { $(fn $name($($argument: $type),*) $(-> $result)? $body)* }
    };
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the C caller keeps the contract of the function that the body forwards to.
            unsafe { $body }
        }
    )*};
}

/// The body of a naked function: puts its return address in an argument register, and jumps to
/// `$target`. Rust has no other stable way to learn who is calling.
#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
#[macro_export]
macro_rules! pass_return_address {
    ($target:ident, x86_64: $register:literal, aarch64: $other:literal) => {
        ::std::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $target)
    };
}

#[cfg(target_arch = "aarch64")]
#[doc(hidden)]
#[macro_export]
macro_rules! pass_return_address {
    ($target:ident, x86_64: $other:literal, aarch64: $register:literal) => {
        ::std::arch::naked_asm!(concat!("mov ", $register, ", x30"), "b {}", sym $target)
    };
}

/// As `c_functions!`, but `dlsym` finds nothing while `$hidden` holds. Each symbol is an
/// indirect function, whose resolver runs at every look-up and may answer with null.
#[doc(hidden)]
#[macro_export]
macro_rules! hideable {
    ($header:ident, unless $hidden:expr; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        const _: () = {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            const _: Function = $header::$name;

            #[allow(unused_unsafe)]
            unsafe extern "C" fn function($($argument: $type),*) -> $result {
                // SAFETY: the C caller keeps the contract of the function.
                unsafe { $body }
            }

            extern "C" fn resolve() -> Option<Function> {
                if $hidden { None } else { Some(function) }
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() -> Option<Function> {
                $crate::indirect_function!($name, resolve)
            }
        };
    )*};
}

#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
#[macro_export]
macro_rules! indirect_function {
    ($name:ident, $resolver:ident) => {
        ::std::arch::naked_asm!(concat!(".type ", stringify!($name), ", @gnu_indirect_function"), "jmp {}", sym $resolver)
    };
}

#[cfg(target_arch = "aarch64")]
#[doc(hidden)]
#[macro_export]
macro_rules! indirect_function {
    ($name:ident, $resolver:ident) => {
        ::std::arch::naked_asm!(concat!(".type ", stringify!($name), ", %gnu_indirect_function"), "b {}", sym $resolver)
    };
}

/// A table of C functions, each of which calls a method of the static `$object`.
#[doc(hidden)]
#[macro_export]
macro_rules! link_table {
    ($table:ident, $object:ident: $($field:ident => $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $table {$(
            $field: {
                extern "C" fn call($($argument: $type),*) -> $result {
                    $object.$method($($argument),*)
                }
                call
            },
        )*}
    };
}
