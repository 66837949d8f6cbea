//! The result of a translation, and the C functions that query it.

use std::ffi::c_void;

use crate::boundary::{Status, contained, copy_out, required};
use crate::handles::{Handle, Table};

pub static REPORTS: Table<Report> = Table::new();

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lookup {
    #[default]
    Disabled,
    Bypassed,
    Miss,
    Hit,
}

#[derive(Clone, Copy, Default)]
pub enum Write {
    #[default]
    NotAttempted,
    Success,
    Failed,
}

#[derive(Default)]
pub struct Report {
    pub is_success: bool,
    pub lookup: Lookup,
    pub write: Write,
    /// Of instructions.
    pub lifted_count: i64,
    pub total_count: i64,
    pub source: String,
    pub target: String,
    pub cache_key: String,
    pub cache_detail: String,
    pub cache_entry: String,
    pub fail_reason: &'static str,
    pub fail_detail: String,
    pub timing_json: String,
    pub kernel: String,
}

pub unsafe extern "C" fn get_info(result: Handle, field: u32, value: *mut c_void) -> Status {
    /// The output has the source's launch sizes.
    const DISPATCH_FACTOR: i64 = 1;
    // SAFETY: the pointer has the field's type.
    let write = |report: &mut Report| unsafe {
        match field {
            0 => value.cast::<bool>().write(report.is_success),
            1 => value.cast::<bool>().write(report.lookup == Lookup::Hit),
            2 => value.cast::<u32>().write(report.lookup as u32),
            3 => value.cast::<u32>().write(report.write as u32),
            4 => value.cast::<i64>().write(report.lifted_count),
            5 => value.cast::<i64>().write(report.total_count),
            6 => value.cast::<i64>().write(DISPATCH_FACTOR),
            _ => return None,
        }
        Some(())
    };
    contained(|| {
        required((!value.is_null()).then_some(()), "output")?;
        required(REPORTS.with(result, write)?, "field")
    })
}

pub unsafe extern "C" fn get_string(result: Handle, field: u32, size: *mut usize, buffer: *mut u8) -> Status {
    let read = |report: &mut Report| {
        let fields = [
            "comgr",
            &report.source,
            &report.target,
            &report.cache_key,
            &report.cache_detail,
            &report.cache_entry,
            &report.cache_entry,
            report.fail_reason,
            &report.fail_detail,
            &report.timing_json,
            &report.kernel,
        ];
        fields.get(field as usize).map(|text| format!("{text}\0"))
    };
    // SAFETY: with a buffer, `size` holds its length.
    contained(|| unsafe {
        let text = required(REPORTS.with(result, read)?, "field")?;
        required((buffer.is_null() || size.as_ref().is_some_and(|&size| size >= text.len())).then_some(()), "size")?;
        copy_out(text.as_bytes(), size, buffer)
    })
}

pub extern "C" fn destroy(result: Handle) -> Status {
    contained(|| REPORTS.remove(result))
}
