//! The `interop` directive, and the routines that ask its objects for their properties.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use gompx_capi::gomp::{self, gomp_interop};

use super::Exports;
use super::guard::entry;
use super::regions::exit_unless_returned;
use crate::abi::release::Ability;
use crate::base::error::Result;
use crate::driver::interop::{Interop, Runtime, Value};
use crate::driver::{Completion, Driver, Gpu, Interfaces};

/// Comes before and after the runtimes of each entry in a `prefer_type` list.
const SEPARATOR: u8 = 0x80;

type Object = Box<dyn Interop>;

impl<D: Driver> Exports<D> {
    /// # Safety
    /// The arguments are libgomp's.
    pub unsafe fn interop(
        &self,
        object: *mut gomp_interop,
        ordinal: c_int,
        action: c_uint,
        wants_stream: bool,
        preferences: *const c_char,
    ) {
        // SAFETY: by the caller. After `init`, the object holds a box of ours.
        let done = unsafe {
            let (object, ours) = (&mut *object, (*object).plugin_data.cast::<Object>());
            match action {
                gomp::GOMP_INTEROP_INIT => {
                    self.init_interop(object, ordinal, wants_stream, &preferred_runtimes(preferences))
                }
                gomp::GOMP_INTEROP_USE => entry(|| (*ours).wait()),
                _ => entry(|| Box::from_raw(ours).wait()),
            }
        };
        exit_unless_returned(done.map(|()| Completion::Returned));
    }

    fn names_gcc_as_vendor(&self) -> bool {
        self.client().is_ok_and(|client| client.has(Ability::INTEROP_VENDOR_IS_GNU))
    }

    fn init_interop(
        &self,
        object: &mut gomp_interop,
        ordinal: c_int,
        wants_stream: bool,
        preferred: &[Runtime],
    ) -> Option<()> {
        let ours =
            self.on_live_device(ordinal, |device| device.gpu.enter()?.open_interop(preferred, wants_stream))?;
        // libgomp stores our ordinal here, and later takes it for an OpenMP device number.
        object.device = self.devices_before_ours() + ordinal;
        object.runtime = ours.runtime() as c_int;
        object.plugin_data = Box::into_raw(Box::new(ours)).cast();
        Some(())
    }

    /// # Safety
    /// Here and below, `object` has been initialised, and `status` is null or writable.
    pub unsafe fn get_interop_int(
        &self,
        object: *mut gomp_interop,
        property: c_int,
        status: *mut c_int,
    ) -> isize {
        let convert = |value| match value {
            Value::Integer(integer) => Some(integer),
            Value::Handle(handle) => Some(handle.expose_provenance() as isize),
            _ => None,
        };
        // SAFETY: by the caller.
        unsafe { answer(self.names_gcc_as_vendor(), object, property, status, convert) }.unwrap_or(0)
    }

    /// # Safety
    /// As above.
    pub unsafe fn get_interop_ptr(
        &self,
        object: *mut gomp_interop,
        property: c_int,
        status: *mut c_int,
    ) -> *mut c_void {
        let convert = |value| match value {
            Value::Pointer(pointer) | Value::Handle(pointer) => Some(pointer),
            _ => None,
        };
        // SAFETY: by the caller.
        unsafe { answer(self.names_gcc_as_vendor(), object, property, status, convert) }.unwrap_or_default()
    }

    /// # Safety
    /// As above.
    pub unsafe fn get_interop_str(
        &self,
        object: *mut gomp_interop,
        property: c_int,
        status: *mut c_int,
    ) -> *const c_char {
        let convert = |value| if let Value::Text(text) = value { Some(text) } else { None };
        // SAFETY: by the caller.
        unsafe { answer(self.names_gcc_as_vendor(), object, property, status, convert) }
            .map_or(ptr::null(), CStr::as_ptr)
    }

    /// # Safety
    /// As above.
    pub unsafe fn get_interop_type_desc(&self, object: *mut gomp_interop, property: c_int) -> *const c_char {
        // SAFETY: by the caller.
        let [device, context, stream] = unsafe { &*(*object).plugin_data.cast::<Object>() }.runtime().types();
        let name = match property {
            gomp::GOMP_INTEROP_DEVICE => device,
            gomp::GOMP_INTEROP_CONTEXT => context,
            gomp::GOMP_INTEROP_STREAM => stream,
            _ => None,
        };
        name.unwrap_or(c"N/A").as_ptr()
    }
}

/// # Safety
/// `object` has been initialised, and `status` is null or writable.
unsafe fn answer<T>(
    names_gcc: bool,
    object: *mut gomp_interop,
    property: c_int,
    status: *mut c_int,
    convert: impl Fn(Value) -> Option<T>,
) -> Option<T> {
    // SAFETY: by the caller.
    let (ours, number, status) =
        unsafe { (&*(*object).plugin_data.cast::<Object>(), (*object).device, status.as_mut()) };
    let value = entry(|| look_up(&**ours, number, property, names_gcc));
    let converted = value.flatten().and_then(convert);
    if let Some(status) = status {
        *status = match value {
            _ if converted.is_some() => gomp::GOMP_INTEROP_SUCCESS,
            Some(Some(Value::Integer(_))) => gomp::GOMP_INTEROP_IS_INTEGER,
            Some(Some(Value::Pointer(_) | Value::Handle(_))) => gomp::GOMP_INTEROP_IS_POINTER,
            Some(Some(Value::Text(_))) => gomp::GOMP_INTEROP_IS_STRING,
            Some(None) => gomp::GOMP_INTEROP_NO_VALUE,
            None => gomp::GOMP_INTEROP_FAILED,
        };
    }
    converted
}

fn look_up(
    object: &dyn Interop,
    device_number: c_int,
    property: c_int,
    names_gcc: bool,
) -> Result<Option<Value>> {
    let (runtime, (vendor, vendor_name)) =
        (object.runtime(), if names_gcc { (5, c"gnu") } else { object.vendor() });
    let [_, context_type, _] = runtime.types();
    Ok(match property {
        gomp::GOMP_INTEROP_RUNTIME => Some(Value::Integer(runtime as isize)),
        gomp::GOMP_INTEROP_RUNTIME_NAME => Some(Value::Text(runtime.name())),
        gomp::GOMP_INTEROP_VENDOR => Some(Value::Integer(vendor)),
        gomp::GOMP_INTEROP_VENDOR_NAME => Some(Value::Text(vendor_name)),
        gomp::GOMP_INTEROP_DEVICE_NUMBER => Some(Value::Integer(device_number as isize)),
        gomp::GOMP_INTEROP_DEVICE => Some(object.device()),
        gomp::GOMP_INTEROP_CONTEXT if context_type.is_some() => Some(Value::Pointer(object.context()?)),
        gomp::GOMP_INTEROP_STREAM => object.stream(),
        _ => None,
    })
}

/// Each entry is its runtimes' numbers between separators, its attributes as C strings, and a NUL.
///
/// # Safety
/// `list` is null, or such entries and another NUL.
unsafe fn preferred_runtimes(mut list: *const c_char) -> Vec<Runtime> {
    let mut runtimes = Vec::new();
    // SAFETY: by the caller. No number is zero, so the runtimes are the start of the first string.
    unsafe {
        while !list.is_null() && list.read() as u8 == SEPARATOR {
            let first = CStr::from_ptr(list.add(1)).to_bytes();
            let numbers = first.split(|&byte| byte == SEPARATOR).next().unwrap_or_default();
            runtimes.extend(numbers.iter().filter_map(|&number| Runtime::numbered(number)));
            list = list.add(numbers.len() + 2);
            while list.read() != 0 {
                list = list.add(CStr::from_ptr(list).count_bytes() + 1);
            }
            list = list.add(1);
        }
    }
    runtimes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preferences_skip_attributes_and_unknown_runtimes() {
        let list =
            b"\x80\x80ompx_a\0ompx_b\0\0\x80\x03\x80\0\x80\x81\x80\0\x80\x05\x80ompx_c\0\0\x80\x02\x80\0\0";
        // SAFETY: the list is whole.
        assert_eq!(unsafe { preferred_runtimes(list.as_ptr().cast()) }, [Runtime::Hip, Runtime::CudaDriver]);
    }
}
