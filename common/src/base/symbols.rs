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

/// As `c_functions!`, but each body also gets the function's return address. That travels as one more
/// argument, whose registers on x86-64 and aarch64 are named.
#[doc(hidden)]
#[macro_export]
macro_rules! functions_with_caller {
    ($header:ident: $(
        fn $name:ident($($argument:ident: $type:ty),*; $caller:ident in $x86_64:literal or $aarch64:literal) -> $result:ty
        $body:block
    )*) => {$(
        const _: () = {
            const _: unsafe extern "C" fn($($type),*) -> $result = $header::$name;

            extern "C" fn with_caller($($argument: $type,)* $caller: usize) -> $result $body

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                $crate::pass_return_address!(with_caller, x86_64: $x86_64, aarch64: $aarch64)
            }
        };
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

/// Exports symbols that `dlsym` resolves anew at every look-up: to the first function whose condition
/// holds, and to nothing if none does. Each function has the type of its namesake in `$header`.
#[doc(hidden)]
#[macro_export]
macro_rules! resolved_functions {
    ($header:ident: $($name:ident {$(
        if $condition:expr => fn $prototype:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block
    )*})*) => {$(
        const _: () = {
            extern "C" fn resolve() -> *const () {
                $(if $condition {
                    #[allow(unused_unsafe)]
                    unsafe extern "C" fn function($($argument: $type),*) $(-> $result)? {
                        // SAFETY: the C caller keeps the contract of the function.
                        unsafe { $body }
                    }
                    const _: unsafe extern "C" fn($($type),*) $(-> $result)? = $header::$prototype;
                    return function as *const ();
                })*
                ::std::ptr::null()
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() -> *const () {
                $crate::indirect_function!($name, resolve)
            }
        };
    )*};
}

/// The body of a naked function that may stand for any other. It calls `$route($index, return_address,
/// first_argument)`, and jumps to the result with the caller's integer arguments and stack as they were.
#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
#[macro_export]
macro_rules! jump_where_routed {
    ($route:path, $index:expr) => {
        ::std::arch::naked_asm!(
            "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push rax",
            "mov rdx, rdi", "mov rsi, [rsp + 56]", "mov edi, {index}", "call {route}", "mov r11, rax",
            "pop rax", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi", "jmp r11",
            route = sym $route, index = const $index,
        )
    };
}

#[cfg(target_arch = "aarch64")]
#[doc(hidden)]
#[macro_export]
macro_rules! jump_where_routed {
    ($route:path, $index:expr) => {
        ::std::arch::naked_asm!(
            "stp x29, x30, [sp, #-80]!", "mov x29, sp",
            "stp x0, x1, [sp, #16]", "stp x2, x3, [sp, #32]", "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
            "mov x2, x0", "mov x1, x30", "mov x0, #{index}", "bl {route}", "mov x16, x0",
            "ldp x0, x1, [sp, #16]", "ldp x2, x3, [sp, #32]", "ldp x4, x5, [sp, #48]", "ldp x6, x7, [sp, #64]",
            "ldp x29, x30, [sp], #80", "br x16",
            route = sym $route, index = const $index,
        )
    };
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
                #[allow(unused_unsafe)]
                extern "C" fn call($($argument: $type),*) -> $result {
                    // SAFETY: where the method has a contract, the table's field is unsafe, and states it.
                    unsafe { $object.$method($($argument),*) }
                }
                call
            },
        )*}
    };
}
