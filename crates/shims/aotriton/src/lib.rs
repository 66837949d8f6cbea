//! Writes `libaotriton_v2.so` for a release of AOTriton.
//!
//! Releases share their symbols, but differ in their structs and conventions, and each has its own soname. So the library
//! is only a *front*: each of its functions jumps through a table in `libwaveport_aot.so`, which lies beside it. That table
//! has the [functions](for_functions) of each [layout](LAYOUTS), and then the [members](for_members) of each rank of
//! `TensorView`.

#![forbid(unsafe_code)]

mod elf;

/// The name without a version, which a linker looks for.
pub const LIBRARY: &str = "libaotriton_v2.so";
/// Beside the runtime, it holds the packs of flash attention.
pub const PACKS_FOLDER: &str = "aotriton.images";
pub const RUNTIME: &str = "libwaveport_aot.so";
const TABLE: &str = "waveport_aotriton_table";

/// From the oldest.
pub const RELEASES: [&str; 13] = [
    "0.10.0", "0.10.1", "0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.1", "0.13.0", "0.13.1", "0.14.0", "0.14.1",
    "0.14.2", "0.15.0",
];
/// The minor versions that share each layout of the structs.
const LAYOUTS: [&[&str]; 5] = [&["10"], &["11"], &["12", "13"], &["14"], &["15"]];
const RANKS: [usize; 4] = [1, 2, 3, 4];

/// Calls a macro with each function's name in the runtime, and its symbol after `_ZN8aotriton`.
#[macro_export]
macro_rules! for_functions {
    ($then:ident) => {
        $then! {
            gpu_of "16getGpuFromStreamEP12ihipStream_t"
            compute_units "22getMultiProcessorCountEP12ihipStream_t"
            is_preview "29isArchExperimentallySupportedEP12ihipStream_t"
            is_preview "17isArchTechPreviewEP12ihipStream_t"
            check_gpu "2v25flash9check_gpuENS_14StreamTemplateIP12ihipStream_tEE"
            dropout_signs "2v25flash30debug_simulate_encoded_softmaxENS_10TensorViewILi4EEEfNS2_ILi0EEES4_mNS_14StreamTemplateIP12ihipStream_tEE"
            v2_forward "2v25flash8attn_fwdENS_10TensorViewILi4EEES3_S3_S3_fNS2_ILi2EEES3_fNS2_ILi0EEES5_lS5_S5_S3_bS5_NS_14StreamTemplateIP12ihipStream_tEEPNS1_17FwdExtraArgumentsE"
            v2_forward_packed "2v25flash23attn_fwd_compact_varlenENS_10TensorViewILi4EEES3_S3_S3_NS2_ILi1EEES4_iifNS2_ILi2EEES3_fNS2_ILi0EEES6_lS6_S6_S3_bS6_NS_14StreamTemplateIP12ihipStream_tEEPNS1_17FwdExtraArgumentsE"
            v2_backward "2v25flash8attn_bwdENS_10TensorViewILi4EEES3_S3_S3_fS3_S3_S3_S3_S3_S3_NS2_ILi2EEES4_fNS2_ILi0EEES5_lbNS_14StreamTemplateIP12ihipStream_tEEPNS1_17BwdExtraArgumentsE"
            v2_backward_fused "2v25flash14attn_bwd_fusedENS_10TensorViewILi4EEES3_S3_S3_fS3_S3_S3_S3_S3_S3_NS2_ILi2EEEfNS2_ILi0EEES5_lbNS_14StreamTemplateIP12ihipStream_tEEPNS1_22FusedBwdExtraArgumentsE"
            v2_backward_packed "2v25flash23attn_bwd_compact_varlenENS_10TensorViewILi4EEES3_S3_NS2_ILi1EEES4_iiS3_fS3_S3_S3_S3_S3_S3_NS2_ILi2EEES5_fNS2_ILi0EEES6_lbNS_14StreamTemplateIP12ihipStream_tEEPNS1_17BwdExtraArgumentsE"
            new_forward "2v35flash15attn_fwd_paramsC1Ev"
            new_forward "2v35flash15attn_fwd_paramsC2Ev"
            new_backward "2v35flash15attn_bwd_paramsC1Ev"
            new_backward "2v35flash15attn_bwd_paramsC2Ev"
            v3_forward "2v35flash8attn_fwdERKNS1_15attn_fwd_paramsEiNS_14StreamTemplateIP12ihipStream_tEEPKNS1_12attn_optionsE"
            v3_backward "2v35flash8attn_bwdERKNS1_15attn_bwd_paramsEiNS_14StreamTemplateIP12ihipStream_tEEPKNS1_12attn_optionsE"
            v3_backward "2v35flash9aiter_bwdERKNS1_15attn_bwd_paramsEiNS_14StreamTemplateIP12ihipStream_tEEPKNS1_12attn_optionsE"
        }
    };
}

/// The same for the members of `TensorView`. A symbol has `K` or nothing, and then the part after the class, in which `#`
/// stands for the rank.
#[macro_export]
macro_rules! for_members {
    ($then:ident) => {
        $then! {
            make_default ("", "C1Ev")
            make_default ("", "C2Ev")
            make ("", "C1ElSt5arrayImLm#EES3_NS_5DTypeE")
            make ("", "C2ElSt5arrayImLm#EES3_NS_5DTypeE")
            null ("", "15get_null_tensorENS_5DTypeE")
            is_present ("K", "cvbEv")
            data ("K", "8data_ptrEv")
            dtype ("K", "5dtypeEv")
            size ("K", "4sizeEi")
            stride ("K", "6strideEi")
            sizes ("K", "5sizesEv")
            strides ("K", "7stridesEv")
            sizes_address ("K", "8size_ptrEv")
            strides_address ("K", "10stride_ptrEv")
            data_address ("K", "15kparam_data_ptrEv")
            stride_address ("K", "13kparam_strideEi")
        }
    };
}

macro_rules! symbols {
    ($($name:ident $symbol:tt)*) => { &[$($symbol),*] };
}

const FUNCTIONS: &[&str] = for_functions!(symbols);
const MEMBERS: &[(&str, &str)] = for_members!(symbols);

/// The runtime's table.
#[repr(C)]
pub struct Table<Address> {
    pub functions: [[Address; FUNCTIONS.len()]; LAYOUTS.len()],
    pub members: [[Address; MEMBERS.len()]; RANKS.len()],
}

/// The front for a version such as `0.11.2`, unless that is not served. It looks for the runtime in `folder`, which may
/// start with `$ORIGIN`.
pub fn front(soname: &str, version: &str, folder: &str) -> Option<Vec<u8>> {
    let minor = version.strip_prefix("0.")?.split('.').next()?;
    let layout = LAYOUTS.iter().position(|minors| minors.contains(&minor))?;
    let functions = FUNCTIONS.iter().map(|symbol| format!("_ZN8aotriton{symbol}")).zip(layout * FUNCTIONS.len()..);
    let of_rank = |rank: usize| {
        let symbol = move |(constness, rest): &(&str, &str)| {
            format!("_ZN{constness}8aotriton10TensorViewILi#EE{rest}").replace('#', &rank.to_string())
        };
        MEMBERS.iter().map(symbol)
    };
    let members = RANKS.into_iter().flat_map(of_rank).zip(LAYOUTS.len() * FUNCTIONS.len()..);
    Some(elf::library(soname, folder, &Vec::from_iter(functions.chain(members))))
}
