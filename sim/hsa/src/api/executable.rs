//! The loader, in both its current and its deprecated form.

use std::ffi::{c_char, c_void};

use gompx_capi::hsa::*;

use super::{answer, iterate, put, string};
use crate::runtime::{Error, fresh_handle, require};

type SymbolVisitor =
    Option<unsafe extern "C" fn(hsa_executable_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t>;

exports! {
    Quick fn hsa_code_object_deserialize[runtime](
        bytes: *mut c_void, size: usize, _options: *const c_char, object: *mut hsa_code_object_t
    ) {
        put(object, || Ok(hsa_code_object_t { handle: runtime.deserialize_code_object(bytes as u64, size)? }))
    }

    Quick fn hsa_code_object_destroy[runtime](object: hsa_code_object_t) {
        runtime.destroy_code_object(object.handle)
    }

    Quick fn hsa_code_object_reader_create_from_memory[runtime](
        bytes: *const c_void, size: usize, reader: *mut hsa_code_object_reader_t
    ) {
        put(reader, || Ok(hsa_code_object_reader_t { handle: runtime.create_reader(bytes as u64, size)? }))
    }

    Quick fn hsa_code_object_reader_destroy[runtime](reader: hsa_code_object_reader_t) {
        runtime.destroy_reader(reader.handle)
    }

    Quick fn hsa_executable_create[runtime](
        profile: hsa_profile_t, state: hsa_executable_state_t, _options: *const c_char,
        executable: *mut hsa_executable_t
    ) {
        let frozen = state == HSA_EXECUTABLE_STATE_FROZEN;
        require(frozen || state == HSA_EXECUTABLE_STATE_UNFROZEN, Error::InvalidArgument)?;
        put(executable, || Ok(hsa_executable_t { handle: runtime.create_executable(profile, frozen)? }))
    }

    Quick fn hsa_executable_create_alt[runtime](
        profile: hsa_profile_t, rounding: hsa_default_float_rounding_mode_t, _options: *const c_char,
        executable: *mut hsa_executable_t
    ) {
        require(rounding <= HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, Error::InvalidArgument)?;
        put(executable, || Ok(hsa_executable_t { handle: runtime.create_executable(profile, false)? }))
    }

    Quick fn hsa_executable_destroy[runtime](executable: hsa_executable_t) {
        runtime.destroy_executable(executable.handle)
    }

    Quick fn hsa_executable_load_code_object[runtime](
        executable: hsa_executable_t, agent: hsa_agent_t, object: hsa_code_object_t, _options: *const c_char
    ) {
        runtime.load_code_object(executable.handle, agent.handle, object.handle)
    }

    Quick fn hsa_executable_load_agent_code_object[runtime](
        executable: hsa_executable_t, agent: hsa_agent_t, reader: hsa_code_object_reader_t,
        _options: *const c_char, loaded: *mut hsa_loaded_code_object_t
    ) {
        runtime.load_from_reader(executable.handle, agent.handle, reader.handle)?;
        if !loaded.is_null() {
            loaded.write(hsa_loaded_code_object_t { handle: fresh_handle() });
        }
        Ok(())
    }

    Quick fn hsa_executable_global_variable_define[runtime](
        executable: hsa_executable_t, name: *const c_char, address: *mut c_void
    ) {
        runtime.define_variable(executable.handle, &string(name)?, address as u64)
    }

    Quick fn hsa_executable_freeze[runtime](executable: hsa_executable_t, _options: *const c_char) {
        runtime.freeze(executable.handle)
    }

    Quick fn hsa_executable_get_symbol[runtime](
        executable: hsa_executable_t, _module: *const c_char, name: *const c_char, agent: hsa_agent_t,
        _call_convention: i32, symbol: *mut hsa_executable_symbol_t
    ) {
        put(symbol.cast(), || runtime.find_symbol(executable.handle, agent.handle, &string(name)?))
    }

    Quick fn hsa_executable_get_symbol_by_name[runtime](
        executable: hsa_executable_t, name: *const c_char, agent: *const hsa_agent_t,
        symbol: *mut hsa_executable_symbol_t
    ) {
        // Without an agent it asks for a symbol of program scope, and code objects have none.
        let agent = agent.as_ref().map_or(0, |agent| agent.handle);
        put(symbol.cast(), || runtime.find_symbol(executable.handle, agent, &string(name)?))
    }

    Quick fn hsa_executable_iterate_symbols[runtime](
        executable: hsa_executable_t, callback: SymbolVisitor, data: *mut c_void
    ) {
        let symbols = runtime.symbols_of(executable.handle)?;
        iterate(symbols, callback, |visit, handle| {
            visit(executable, hsa_executable_symbol_t { handle }, data)
        })
    }

    Quick fn hsa_executable_symbol_get_info[runtime](
        symbol: hsa_executable_symbol_t, attribute: hsa_executable_symbol_info_t, value: *mut c_void
    ) {
        answer(value, runtime.symbol_info(symbol.handle, attribute)?)
    }
}
