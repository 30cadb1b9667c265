//! Shows the checker a program's waits for its tasks.
//!
//! These functions are not exported. Programs that never offload call them too, often by a jump, which does not
//! show whose runtime is meant, and a wait in the wrong one returns at once. So only a checked process has its
//! imports bound to stubs.

use gompx_check_door::MODE;
use gompx_common::base::{loader, settings};

use super::route;
use crate::runtime::Function;

#[unsafe(naked)]
unsafe extern "C" fn taskwait() {
    gompx_common::jump_where_routed!(route, Function::GOMP_taskwait as usize)
}

#[unsafe(naked)]
unsafe extern "C" fn taskgroup_end() {
    gompx_common::jump_where_routed!(route, Function::GOMP_taskgroup_end as usize)
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = divert_if_checked;

/// Called for each image too, since its library may be new.
pub extern "C" fn divert_if_checked() {
    if settings::text(MODE).is_none() {
        return;
    }
    let stubs = [
        (Function::GOMP_taskwait, taskwait as *const ()),
        (Function::GOMP_taskgroup_end, taskgroup_end as *const ()),
    ];
    loader::find_map(|object| {
        for (function, stub) in stubs {
            let imports = object.imports(|name| name == function.name().to_bytes());
            // A weak import that nothing defines has to stay null.
            for import in imports.filter(|import| ![0, stub.addr()].contains(&import.bound_to)) {
                // SAFETY: the stub passes the call on to a definition.
                unsafe { object.rebind(&import, stub.addr()) };
            }
        }
        None::<()>
    });
}
