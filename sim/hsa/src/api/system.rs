//! Start-up, agents and events.

use std::env;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};

use gompx_capi::hsa::*;
use gompx_sim_core::process::{self, lock};
use gompx_sim_core::setup;

use super::{Visitor, answer, iterate, put};
use crate::runtime::{Error, Result, Runtime, Settings, require};

/// The runtime, and how many calls of `hsa_init` have not been undone.
static RUNNING: Mutex<Option<(&Runtime, usize)>> = Mutex::new(None);

pub fn running() -> Result<&'static Runtime> {
    require(!process::is_forked_child(), Error::NotInitialized)?;
    lock(&RUNNING).map(|(runtime, _)| runtime).ok_or(Error::NotInitialized)
}

/// On a machine with no AMD GPU the real runtime fails to start. This one offers just the CPU,
/// because GCC 16's plugin ends the process on that failure, even if another vendor has GPUs.
fn settings() -> Result<Settings> {
    let setup = setup::get(setup::Vendor::Amd).ok_or(Error::OutOfResources)?;
    Ok(Settings {
        gpus: setup.machine.amd.clone(),
        seed: setup.seed,
        visible: env::var("ROCR_VISIBLE_DEVICES").ok(),
        xnack: match env::var("HSA_XNACK").as_deref() {
            Ok("0") => Some(false),
            Ok("1") => Some(true),
            _ => None,
        },
    })
}

exports! {
    Quick fn hsa_init() {
        require(!process::is_forked_child(), Error::OutOfResources)?;
        match &mut *lock(&RUNNING) {
            Some((_, users)) => *users += 1,
            running => *running = Some((Runtime::start(settings()?), 1)),
        }
        Ok(())
    }

    Quick fn hsa_shut_down[runtime]() {
        let mut running = lock(&RUNNING);
        match &mut *running {
            Some((_, users @ 2..)) => *users -= 1,
            _ => {
                *running = None;
                runtime.stop();
            }
        }
        Ok(())
    }

    Quick fn hsa_status_string(status: hsa_status_t, text: *mut *const c_char) {
        put(text, || {
            let error = Error::ALL.iter().find(|error| error.code() == status).map(|error| error.text());
            let success = (status == HSA_STATUS_SUCCESS).then_some(c"HSA_STATUS_SUCCESS: the call succeeded");
            Ok(error.or(success).ok_or(Error::InvalidArgument)?.as_ptr())
        })
    }

    Quick fn hsa_system_get_info[runtime](attribute: hsa_system_info_t, value: *mut c_void) {
        answer(value, runtime.system_info(attribute)?)
    }

    Quick fn hsa_iterate_agents[runtime](callback: Visitor<hsa_agent_t>, data: *mut c_void) {
        let agents = runtime.agents().iter().map(|agent| agent.handle);
        iterate(agents, callback, |visit, handle| visit(hsa_agent_t { handle }, data))
    }

    Quick fn hsa_agent_get_info[runtime](
        agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void
    ) {
        answer(value, runtime.agent_info(agent.handle, attribute)?)
    }

    Quick fn hsa_agent_iterate_isas[runtime](
        agent: hsa_agent_t, callback: Visitor<hsa_isa_t>, data: *mut c_void
    ) {
        let isas = runtime.agent(agent.handle)?.isas();
        iterate(isas, callback, |visit, handle| visit(hsa_isa_t { handle }, data))
    }

    Quick fn hsa_isa_get_info_alt[runtime](isa: hsa_isa_t, attribute: hsa_isa_info_t, value: *mut c_void) {
        answer(value, runtime.isa_info(isa.handle, attribute)?)
    }

    Quick fn hsa_amd_register_system_event_handler[runtime](
        callback: hsa_amd_system_event_callback_t, data: *mut c_void
    ) {
        let (callback, data) = (callback.ok_or(Error::InvalidArgument)?, data as usize);
        runtime.add_fault_handler(Arc::new(move |event| callback(event, data as _) == HSA_STATUS_SUCCESS));
        Ok(())
    }
}
