//! The symbols of a plugin, written once for both vendors.

/// Defines the exports of a plugin for `$driver`. Each is checked against its C prototype.
#[macro_export]
macro_rules! export_plugin {
    ($driver:ty) => {
        const _: () = {
            use ::std::ffi::{c_char, c_int, c_uint, c_void};
            use ::std::ptr::null_mut;

            use $crate::abi::release::Ability;
            use $crate::base::address::{DeviceAddr, Span};
            use $crate::boundary::gomp::{self, gomp_acc_value, gomp_address_pair, gomp_interop};
            use $crate::boundary::{Arguments, Array, Exports, Session, private};
            use $crate::driver::{Advice, Driver, HeapKind};
            use $crate::events::{Sink, Undeferred};
            use $crate::link::{Construct, Found, Listed, Outcome, PluginLink, Site};

            static PLUGIN: Exports<$driver> = Exports::new();

            $crate::functions_with_caller! { gomp:
                fn GOMP_OFFLOAD_version(; caller in "rdi" or "x0") -> c_uint {
                    PLUGIN.version(caller)
                }
                fn GOMP_OFFLOAD_get_num_devices(mask: c_uint; caller in "rsi" or "x1") -> c_int {
                    PLUGIN.get_num_devices(mask, caller)
                }
                fn GOMP_OFFLOAD_get_dev_caps(device: c_int; caller in "rsi" or "x1") -> c_uint {
                    PLUGIN.get_dev_caps(device, caller)
                }
                fn GOMP_OFFLOAD_init_device(device: c_int; caller in "rsi" or "x1") -> bool {
                    PLUGIN.init_device(device, caller)
                }
            }

            fn has_sessions() -> bool {
                PLUGIN.is_loading_for(Ability::SESSIONS)
            }

            $crate::resolved_functions! { gomp:
                GOMP_OFFLOAD_page_locked_host_alloc {
                    if PLUGIN.offers_pinned_hooks() =>
                    fn GOMP_OFFLOAD_page_locked_host_alloc(block: *mut *mut c_void, size: usize) -> bool {
                        block.write(PLUGIN.page_locked_host_alloc(size as u64).as_ptr());
                        true
                    }
                }
                GOMP_OFFLOAD_page_locked_host_free {
                    if PLUGIN.offers_pinned_hooks() =>
                    fn GOMP_OFFLOAD_page_locked_host_free(block: *mut c_void) -> bool {
                        PLUGIN.free_on_host(block)
                    }
                }
                GOMP_OFFLOAD_run {
                    if has_sessions() =>
                    fn gomp_session_run(session: *mut c_void, kernel: *mut c_void, args: *mut *mut c_void) {
                        let Session { ordinal, vars } = Session::at(session);
                        PLUGIN.run(ordinal, kernel, vars, args)
                    }
                    if true =>
                    fn GOMP_OFFLOAD_run(device: c_int, kernel: *mut c_void, vars: *mut c_void, args: *mut *mut c_void) {
                        PLUGIN.run(device, kernel, vars, args)
                    }
                }
                GOMP_OFFLOAD_async_run {
                    if has_sessions() && PLUGIN.offers_async_run() =>
                    fn gomp_session_async_run(
                        session: *mut c_void, kernel: *mut c_void, args: *mut *mut c_void, task: *mut c_void
                    ) {
                        let Session { ordinal, vars } = Session::at(session);
                        PLUGIN.async_run(ordinal, kernel, vars, args, task)
                    }
                    if !has_sessions() && PLUGIN.offers_async_run() =>
                    fn GOMP_OFFLOAD_async_run(
                        device: c_int, kernel: *mut c_void, vars: *mut c_void, args: *mut *mut c_void, task: *mut c_void
                    ) {
                        PLUGIN.async_run(device, kernel, vars, args, task)
                    }
                }
                GOMP_OFFLOAD_openacc_exec {
                    if has_sessions() =>
                    fn gomp_session_openacc_exec(
                        session: *mut c_void, kernel: *mut c_void, count: usize, on_host: *mut *mut c_void,
                        dims: *mut c_uint, _mapping: *mut c_void
                    ) {
                        let on_device = Session::at(session).vars.cast();
                        PLUGIN.exec(kernel, Arguments { count, on_host, on_device }, dims, null_mut())
                    }
                    if true =>
                    fn GOMP_OFFLOAD_openacc_exec(
                        kernel: *mut c_void, count: usize, on_host: *mut *mut c_void, on_device: *mut *mut c_void,
                        dims: *mut c_uint, _mapping: *mut c_void
                    ) {
                        PLUGIN.exec(kernel, Arguments { count, on_host, on_device }, dims, null_mut())
                    }
                }
                GOMP_OFFLOAD_openacc_async_exec {
                    if has_sessions() =>
                    fn gomp_session_openacc_async_exec(
                        session: *mut c_void, kernel: *mut c_void, count: usize, on_host: *mut *mut c_void,
                        dims: *mut c_uint, _mapping: *mut c_void, queue: *mut c_void
                    ) {
                        let on_device = Session::at(session).vars.cast();
                        PLUGIN.exec(kernel, Arguments { count, on_host, on_device }, dims, queue)
                    }
                    if true =>
                    fn GOMP_OFFLOAD_openacc_async_exec(
                        kernel: *mut c_void, count: usize, on_host: *mut *mut c_void, on_device: *mut *mut c_void,
                        dims: *mut c_uint, _mapping: *mut c_void, queue: *mut c_void
                    ) {
                        PLUGIN.exec(kernel, Arguments { count, on_host, on_device }, dims, queue)
                    }
                }
            }

            #[unsafe(export_name = "gompx_plugin_link_6")]
            static LINK: PluginLink = $crate::link_table! { PluginLink, PLUGIN:
                listed => listed() -> Listed;
                is_zero_copy => is_zero_copy(ordinal: usize) -> bool;
                is_coherent => is_coherent(ordinal: usize) -> bool;
                kernels_lock_managed_memory => kernels_lock_managed_memory(ordinal: usize) -> bool;
                is_accessible => is_accessible(ordinal: usize, start: DeviceAddr, len: u64) -> bool;
                allocate => allocate_on_host(kind: HeapKind, ordinal: usize, len: u64) -> DeviceAddr;
                release => release(start: DeviceAddr) -> Outcome;
                find => find(start: DeviceAddr, len: u64) -> Found;
                register => register(chunk: Span) -> ();
                unregister => unregister(chunk: Span) -> ();
                register_early_chunks => register_early_chunks() -> ();
                advise => advise(ordinal: usize, range: Span, advice: Advice) -> Outcome;
                trim => trim() -> ();
                describe_construct => describe_construct(construct: Construct) -> ();
                note_undeferred => note_undeferred(ordinal: usize, reason: Undeferred) -> ();
                start_events => start_events() -> ();
                event_sink => event_sink() -> Option<Sink>;
                is_recording => is_recording() -> bool;
                begin_construct => begin_construct(site: &Site) -> ();
                end_construct => end_construct() -> ();
            };

            #[used]
            #[unsafe(link_section = ".fini_array")]
            static AT_EXIT: extern "C" fn() = {
                extern "C" fn finish() {
                    PLUGIN.finish()
                }
                finish
            };

            $crate::c_functions! { private:
                fn gompx_plugin_list_devices(visit: private::gompx_device_visitor, context: *mut c_void) {
                    $crate::boundary::list_devices::<$driver>(visit, context)
                }
            }

            $crate::c_functions! { gomp:
                fn GOMP_OFFLOAD_get_name() -> *const c_char {
                    <$driver>::VENDOR.target.as_ptr()
                }
                fn GOMP_OFFLOAD_get_type() -> c_int {
                    <$driver>::VENDOR.device_type as c_int
                }
                fn GOMP_OFFLOAD_get_caps() -> c_uint {
                    PLUGIN.get_caps()
                }
                fn GOMP_OFFLOAD_get_uid(device: c_int) -> *const c_char {
                    PLUGIN.get_uid(device)
                }
                fn GOMP_OFFLOAD_get_numa_node(device: c_int) -> c_int {
                    PLUGIN.get_numa_node(device)
                }
                fn GOMP_OFFLOAD_supported_teams_dim(device: c_int, dimension: c_int) -> c_int {
                    PLUGIN.supported_geometry(device, dimension).teams as c_int
                }
                fn GOMP_OFFLOAD_supported_threads_dim(device: c_int, dimension: c_int) -> c_int {
                    PLUGIN.supported_geometry(device, dimension).threads as c_int
                }
                fn GOMP_OFFLOAD_memspace_validate(space: usize, access: c_uint) -> bool {
                    PLUGIN.memspace_validate(space, access)
                }
                fn GOMP_OFFLOAD_fini_device(device: c_int) -> bool {
                    PLUGIN.fini_device(device)
                }
                fn GOMP_OFFLOAD_load_image(
                    device: c_int,
                    version: c_uint,
                    image: *const c_void,
                    table: *mut *mut gomp_address_pair,
                    reverse_table: *mut *mut u64,
                    host_indirect: *const u64
                ) -> c_int {
                    PLUGIN.load_image(device, version, image, table, reverse_table, host_indirect)
                }
                fn GOMP_OFFLOAD_unload_image(device: c_int, _version: c_uint, image: *const c_void) -> bool {
                    PLUGIN.unload_image(device, image)
                }
                fn GOMP_OFFLOAD_alloc(device: c_int, size: usize) -> *mut c_void {
                    PLUGIN.alloc(device, size)
                }
                fn GOMP_OFFLOAD_free(device: c_int, block: *mut c_void) -> bool {
                    PLUGIN.free(device, block)
                }
                fn GOMP_OFFLOAD_managed_alloc(device: c_int, size: usize) -> *mut c_void {
                    PLUGIN.allocate_on_host(HeapKind::Managed, device as usize, size as u64).as_ptr()
                }
                fn GOMP_OFFLOAD_managed_free(_device: c_int, block: *mut c_void) -> bool {
                    PLUGIN.free_on_host(block)
                }
                fn GOMP_OFFLOAD_is_accessible_ptr(device: c_int, start: *const c_void, size: usize) -> c_int {
                    PLUGIN.is_accessible(device as usize, DeviceAddr::from_ptr(start), size as u64).into()
                }
                fn GOMP_OFFLOAD_host2dev(device: c_int, to: *mut c_void, from: *const c_void, size: usize) -> bool {
                    PLUGIN.host2dev(device, to, from, size, null_mut())
                }
                fn GOMP_OFFLOAD_dev2host(device: c_int, to: *mut c_void, from: *const c_void, size: usize) -> bool {
                    PLUGIN.dev2host(device, to, from, size, null_mut())
                }
                fn GOMP_OFFLOAD_dev2dev(device: c_int, to: *mut c_void, from: *const c_void, size: usize) -> bool {
                    PLUGIN.dev2dev(device, to, from, size, null_mut())
                }
                fn GOMP_OFFLOAD_memset(device: c_int, to: *mut c_void, byte: c_int, size: usize) -> bool {
                    PLUGIN.memset(device, to, byte, size)
                }
                fn GOMP_OFFLOAD_can_run(kernel: *mut c_void) -> bool {
                    PLUGIN.can_run(kernel)
                }
                fn GOMP_OFFLOAD_session_size() -> usize {
                    size_of::<Session>()
                }
                fn GOMP_OFFLOAD_session_start(session: *mut c_void, device: c_int) {
                    PLUGIN.session_start(session, device)
                }
                fn GOMP_OFFLOAD_session_set_target_var_table(session: *mut c_void, vars: *mut c_void) {
                    PLUGIN.session_set_table(session, vars)
                }
                fn GOMP_OFFLOAD_session_allocate_target_var_table(session: *mut c_void, size: usize) -> *mut c_void {
                    PLUGIN.session_allocate_table(session, size)
                }
                fn GOMP_OFFLOAD_memcpy2d(
                    to_device: c_int, from_device: c_int, width: usize, rows: usize,
                    to: *mut c_void, to_x: usize, to_y: usize, to_pitch: usize,
                    from: *const c_void, from_x: usize, from_y: usize, from_pitch: usize
                ) -> c_int {
                    PLUGIN.memcpy_rectangle(
                        Array { ordinal: to_device, origin: to, offset: [to_x, to_y, 0], pitch: to_pitch, height: rows },
                        Array { ordinal: from_device, origin: from, offset: [from_x, from_y, 0], pitch: from_pitch, height: rows },
                        [width, rows, 1],
                    )
                }
                fn GOMP_OFFLOAD_memcpy3d(
                    to_device: c_int, from_device: c_int, width: usize, rows: usize, planes: usize,
                    to: *mut c_void, to_x: usize, to_y: usize, to_z: usize, to_pitch: usize, to_height: usize,
                    from: *const c_void, x: usize, y: usize, z: usize, pitch: usize, height: usize
                ) -> c_int {
                    PLUGIN.memcpy_rectangle(
                        Array { ordinal: to_device, origin: to, offset: [to_x, to_y, to_z], pitch: to_pitch, height: to_height },
                        Array { ordinal: from_device, origin: from, offset: [x, y, z], pitch, height },
                        [width, rows, planes],
                    )
                }

                fn GOMP_OFFLOAD_interop(
                    object: *mut gomp_interop, device: c_int, action: c_uint, wants_stream: bool, preferences: *const c_char
                ) {
                    PLUGIN.interop(object, device, action, wants_stream, preferences)
                }
                fn GOMP_OFFLOAD_get_interop_int(object: *mut gomp_interop, property: c_int, status: *mut c_int) -> isize {
                    PLUGIN.get_interop_int(object, property, status)
                }
                fn GOMP_OFFLOAD_get_interop_ptr(object: *mut gomp_interop, property: c_int, status: *mut c_int) -> *mut c_void {
                    PLUGIN.get_interop_ptr(object, property, status)
                }
                fn GOMP_OFFLOAD_get_interop_str(object: *mut gomp_interop, property: c_int, status: *mut c_int) -> *const c_char {
                    PLUGIN.get_interop_str(object, property, status)
                }
                fn GOMP_OFFLOAD_get_interop_type_desc(object: *mut gomp_interop, property: c_int) -> *const c_char {
                    PLUGIN.get_interop_type_desc(object, property)
                }

                fn GOMP_OFFLOAD_openacc_create_thread_data(device: c_int) -> *mut c_void {
                    PLUGIN.create_thread_data(device)
                }
                // libgomp insists on it, though with no data it never calls it.
                fn GOMP_OFFLOAD_openacc_destroy_thread_data(_data: *mut c_void) {}
                fn GOMP_OFFLOAD_openacc_get_property(device: c_int, property: c_uint) -> gomp_acc_value {
                    PLUGIN.get_property(device, property)
                }
                fn GOMP_OFFLOAD_openacc_async_construct(device: c_int) -> *mut c_void {
                    PLUGIN.construct_queue(device)
                }
                fn GOMP_OFFLOAD_openacc_async_destruct(queue: *mut c_void) -> bool {
                    PLUGIN.destruct_queue(queue)
                }
                fn GOMP_OFFLOAD_openacc_async_test(queue: *mut c_void) -> c_int {
                    PLUGIN.test_queue(queue)
                }
                fn GOMP_OFFLOAD_openacc_async_synchronize(queue: *mut c_void) -> bool {
                    PLUGIN.synchronize_queue(queue)
                }
                fn GOMP_OFFLOAD_openacc_async_serialize(first: *mut c_void, second: *mut c_void) -> bool {
                    PLUGIN.serialize_queues(first, second)
                }
                fn GOMP_OFFLOAD_openacc_async_queue_callback(
                    queue: *mut c_void, callback: Option<unsafe extern "C" fn(*mut c_void)>, data: *mut c_void
                ) {
                    PLUGIN.queue_callback(queue, callback, data)
                }
                fn GOMP_OFFLOAD_openacc_async_host2dev(
                    device: c_int, to: *mut c_void, from: *const c_void, size: usize, queue: *mut c_void
                ) -> bool {
                    PLUGIN.host2dev(device, to, from, size, queue)
                }
                fn GOMP_OFFLOAD_openacc_async_dev2host(
                    device: c_int, to: *mut c_void, from: *const c_void, size: usize, queue: *mut c_void
                ) -> bool {
                    PLUGIN.dev2host(device, to, from, size, queue)
                }
                fn GOMP_OFFLOAD_openacc_async_dev2dev(
                    device: c_int, to: *mut c_void, from: *const c_void, size: usize, queue: *mut c_void
                ) -> bool {
                    PLUGIN.dev2dev(device, to, from, size, queue)
                }
                fn GOMP_OFFLOAD_openacc_cuda_get_current_device() -> *mut c_void {
                    PLUGIN.cuda_handles()[0]
                }
                fn GOMP_OFFLOAD_openacc_cuda_get_current_context() -> *mut c_void {
                    PLUGIN.cuda_handles()[1]
                }
                fn GOMP_OFFLOAD_openacc_cuda_get_stream(queue: *mut c_void) -> *mut c_void {
                    PLUGIN.get_stream(queue)
                }
                fn GOMP_OFFLOAD_openacc_cuda_set_stream(queue: *mut c_void, stream: *mut c_void) -> c_int {
                    PLUGIN.set_stream(queue, stream)
                }
            }
        };
    };
}
