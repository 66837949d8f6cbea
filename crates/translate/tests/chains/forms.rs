//! Lists the instruction templates, or *forms*, that chains are made of. A processor skips the forms that it lacks.
//!
//! `{a,b}` stands for each alternative, and `;` separates instructions. `%` and a letter is an operand, which is
//! written if the letter is a capital:
//!
//! | Letter | Operand |
//! |---|---|
//! | `w`, `q` | 32 or 64 bits: a register or a constant |
//! | `f`, `d`, `h`, `p` | An f32, an f64, an f16 or a pair of f16: a register or a constant |
//! | `v` | A vector register |
//! | `s`, `t` | 32 or 64 scalar bits: a register or a constant |
//! | `m` | A lane mask |
//! | `n`, `l` | A shift amount, and a lane |
//! | `x`, `y`, `z` | DPP's controls, an SDWA selector, and a list of two `op_sel` bits |
//!
//! `%=` is the register that the instruction before wrote, and `%-` the one written before that. `%|` is the suffix of
//! scalar instructions on masks, and `%e` is EXEC. Forms of several instructions are the shapes that folds look for.

/// A chain draws most of its instructions from one or two families, since folds look for related operations.
pub const FAMILIES: [&[&str]; 12] =
    [BYTES, BITS, SUMS, SHORTS, LONGS, SINGLES, HALVES, DOUBLES, MASKS, SCALARS, LANES, ATOMICS];

const BYTES: &[&str] = &[
    "v_and_b32 %W, {0xff,0xff00,0xffff,0xffff0000,0xff000000,0xff00ff}, %v",
    "v_{lshlrev_b32,lshrrev_b32,ashrrev_i32} %W, {8,16,24}, %v",
    "v_bfe_{u32,i32} %W, %v, {0,8,16}, {8,16}",
    "v_or_b32 %W, %v, %v",
    "v_lshl_or_b32 %W, %v, {8,16,24}, %v",
    "v_{and_or,bfi,or3}_b32 %W, %w, %w, %w",
    "v_perm_b32 %W, %v, %v, {%w,0x05040100,0x0c0c0400,0x07060302,0x0b0a0908,0x0c010d00}",
    "v_align{bit,byte}_b32 %W, %w, %w, %n",
    "v_mul_{u32_u24,i32_i24} %W, %v, %v",
    "v_mad_{u32_u24,i32_i24} %W, %v, %v, %w",
    "v_add_{u32,nc_u32} %W, %v, %v",
    "v_{or_b32,and_b32,add_u32,add_nc_u32,mul_u32_u24,mul_i32_i24}_sdwa %W, {%v,sext(%v)}, {%v,sext(%v)} \
     dst_sel:%y dst_unused:UNUSED_{PAD,SEXT,PRESERVE} src0_sel:%y src1_sel:%y",
    "v_{dot4_u32_u8,dot4_i32_i8,dot8_u32_u4,dot2_i32_i16,dot2_u32_u16,sad_u8,msad_u8,lerp_u8} %W, %v, %v, %w",
    "v_cvt_f32_ubyte{0,1,2,3} %F, %v",
    "v_{ashrrev_i32,lshrrev_b32} %W, {8,16,24}, %v; v_lshl_or_b32 %W, %v, {8,16,24}, %=",
    "v_bfe_i32 %W, %v, {0,8,16}, 8; v_and_b32 %W, {0xff00,0xffff0000}, %=; v_and_or_b32 %W, %v, 0xff, %=",
    "v_and_b32 v4, 0xff, v2; v_and_b32 v5, 0xff, v3; v_bfe_u32 v6, v2, 8, 8; v_bfe_u32 v7, v3, 8, 8; \
     v_mul_u32_u24 %W, v6, v7; v_{lshrrev_b32,min_u32,xor_b32,sub_u32,sub_nc_u32} %W, %n, %=; \
     v_mad_u32_u24 %W, v4, v5, %=",
];

const BITS: &[&str] = &[
    "v_{and,or,xor,xnor}_b32 %W, %w, %v",
    "v_{not_b32,bfrev_b32,ffbh_u32,ffbh_i32,ffbl_b32,mov_b32} %W, %w",
    "v_{lshlrev_b32,lshrrev_b32,ashrrev_i32} %W, %n, %v",
    "v_{and_or,bfi,or3,xor3}_b32 %W, %w, %w, %w",
    "v_bfe_{u32,i32} %W, %w, %n, %n",
    "v_{bfm_b32,bcnt_u32_b32} %W, %w, %w",
    "v_{lshl_or,alignbit}_b32 %W, %w, %n, %w",
    "v_bitop3_b32 %W, %w, %w, %w bitop3:{0x1e,0x70,0x96,0xca,0xe8}",
];

const SUMS: &[&str] = &[
    "v_{add,sub,subrev}_{u32,nc_u32,i32,nc_i32} %W, %w, %w {,clamp}",
    "v_{add,sub}_co_u32 %W, %M, %w, %w",
    "v_{addc_co,subb_co,add_co_ci,sub_co_ci}_u32 %W, %M, %w, %w, %m",
    "v_{min,max}_{u32,i32} %W, %w, %v",
    "v_{min3,max3,med3}_{u32,i32} %W, %w, %w, %w",
    "v_mul_{lo_u32,hi_u32,hi_i32,u32_u24,i32_i24,hi_u32_u24,hi_i32_i24} %W, %w, %w",
    "v_{add3_u32,xad_u32,sad_u32,mad_u32_u24,mad_i32_i24} %W, %w, %w, %w",
    "v_lshl_add_u32 %W, %w, %n, %w",
    "v_add_lshl_u32 %W, %w, %w, %n",
];

const SHORTS: &[&str] = &[
    "v_{add,sub}_{u16,nc_u16,i16,nc_i16} %W, %w, %w {,clamp}",
    "v_{mul_lo_u16,min_u16,max_u16,min_i16,max_i16} %W, %w, %w",
    "v_{lshlrev_b16,lshrrev_b16,ashrrev_i16} %W, %n, %v",
    "v_{mad_u16,mad_i16,med3_i16,min3_u16,mad_u32_u16,mad_i32_i16} %W, %w, %w, %w",
    "v_pk_{add_u16,sub_i16,mul_lo_u16,min_i16,max_u16,lshlrev_b16,ashrrev_i16} %W, %v, %v op_sel:%z op_sel_hi:%z",
    "v_cvt_pk_{u16_u32,i16_i32} %W, %w, %w",
    "v_sat_pk_u8_i16 %W, %v",
    "v_cmp_{lt,eq,ge}_{u16,i16} %M, %w, %w",
];

const LONGS: &[&str] = &[
    "v_{lshlrev_b64,lshrrev_b64,ashrrev_i64} %Q, {%n,32,33,48,63}, %q",
    "v_mad_{u64_u32,i64_i32} %Q, %M, %w, %w, %q",
    "v_lshl_add_u64 %Q, %q, {0,1,4}, %q",
    "v_{add_nc_u64,sub_nc_u64,mul_u64,min_u64,max_i64} %Q, %q, %q",
    "v_add_co_u32 %W, %M, %w, %v; v_{addc_co,add_co_ci}_u32 %W, %M, %w, %v, %m",
    "v_sub_co_u32 %W, %M, %w, %v; v_{subb_co,sub_co_ci}_u32 %W, %M, %w, %v, %m",
    "v_mad_{u64_u32,i64_i32} %Q, %M, %w, %w, %q; v_{lshlrev_b64,lshrrev_b64} %Q, {1,8,32,40}, %q",
    "v_cmp_{lt,eq,ne,ge}_{u64,i64} %M, %q, %q",
    "v_{mul_u64,add_nc_u64,sub_nc_u64} v[4:5], v[2:3], v[6:7]; v_{add,sub}_nc_u64 v[6:7], v[4:5], {1,64,%q} {,clamp}; \
     v_{cmp_lt_u64 %M,cmp_gt_u64 %M,min_u64 %Q}, v[6:7], v[4:5]; v_cndmask_b32 %W, v4, v7, %m",
    "v_mad_u64_u32 v[4:5], %M, v2, v3, v[6:7]; v_mad_u64_u32 %Q, %M, {1,64,%w}, 32, v[4:5] {,clamp}; \
     v_{addc_co,add_co_ci}_u32 %W, %M, 0, %v, %m",
    "v_mov_b32 %W, %w",
];

const SINGLES: &[&str] = &[
    "v_{add,sub,mul}_f32 %F, %f, %f",
    "v_{add,sub,mul}_f32 %F, %f, %f {clamp,mul:2,div:2}",
    "v_{min,max,minimum,maximum,mul_legacy}_f32 %F, %f, %f",
    "v_{fma,mad,min3,max3,med3,div_fixup}_f32 %F, %f, %f, %f",
    "v_{floor,ceil,trunc,rndne,fract,rcp,rsq,sqrt,exp,log,sin,frexp_mant}_f32 %F, %f",
    "v_ldexp_f32 %F, %f, %w",
    "v_{sub,add,mul}_f32 %F, {0,0x80000000,1.0,-1.0}, %f; v_{floor,rcp,sqrt,fract}_f32 %F, %=",
    "v_{min,max}_f32 %F, %f, %f; v_{min,max}_f32 %F, %=, %f",
    "v_{cvt_i32,cvt_u32,frexp_exp_i32}_f32 %W, %f",
    "v_cvt_f32_{i32,u32} %F, %w",
    "v_cvt_f16_f32 %H, %f",
    "v_{and,xor,or}_b32 %W, {0x7fffffff,0x80000000}, %v",
    "v_cmp_{lt,eq,le,gt,lg,ge,o,u,nge,nlg,neq,nlt}_f32 %M, %f, %f",
    "v_cndmask_b32 %W, %w, %w, %m",
];

const HALVES: &[&str] = &[
    "v_{add,sub,mul,min,max}_f16 %H, %h, %h {,clamp}",
    "v_{fma,mad,med3,max3}_f16 %H, %h, %h, %h",
    "v_{floor,trunc,rndne,fract,rcp,sqrt,exp,frexp_mant}_f16 %H, %h",
    "v_ldexp_f16 %H, %h, %w",
    "v_cvt_f32_f16 %F, %h",
    "v_cvt_f16_f32 %H, %f",
    "v_{mul,add}_f32 %F, %f, %f; v_cvt_f16_f32 %H, %=",
    "v_cvt_f32_f16 %F, %h; v_{mul,add,max}_f32 %F, %=, %f",
    "v_cvt_f16_{u16,i16} %H, %w",
    "v_cvt_{u16,i16}_f16 %W, %h",
    "v_cvt_{pkrtz_f16,pk_f16}_f32 %P, %f, %f",
    "v_pack_b32_f16 %P, %h, %h",
    "v_pk_{add,mul,min,max}_f16 %P, %p, %p op_sel:%z op_sel_hi:%z neg_lo:%z",
    "v_pk_fma_f16 %P, %p, %p, %p",
    "v_{fma,mad}_mix_f32 %F, %p, %p, %f op_sel_hi:[1,1,0]",
    "v_{fma,mad}_mixlo_f16 %H, %f, %f, %f",
    "v_dot2_f32_f16 %F, %p, %p, %f",
    "v_{add,mul}_f32 %F, %f, %f",
    "v_cmp_{lt,eq,lg,nlg,neq,u}_f16 %M, %h, %h",
];

const DOUBLES: &[&str] = &[
    "v_{add,mul,min,max}_f64 %D, %d, %d {,clamp}",
    "v_fma_f64 %D, %d, %d, %d",
    "v_{floor,ceil,trunc,rndne,fract,rcp,rsq,frexp_mant}_f64 %D, %d",
    "v_ldexp_f64 %D, %d, %w",
    "v_cvt_f64_f32 %D, %f",
    "v_cvt_f32_f64 %F, %d",
    "v_cvt_f16_f32 %H, %f",
    "v_cvt_f64_{i32,u32} %D, %w",
    "v_{cvt_i32,cvt_u32,frexp_exp_i32}_f64 %W, %d",
    "v_cmp_{lt,eq,lg,nlg,ge,o}_f64 %M, %d, %d",
];

const MASKS: &[&str] = &[
    "v_cmp_{lt,eq,le,gt,ne,ge}_{u32,i32} %M, %w, %w",
    "v_cmp_{lt,eq,gt,lg,o,u,nlg,neq,nge,nle}_f32 %M, %f, %f",
    "v_cmp_{lt,o,nge}_f32 %M, v2, v3; v_cmp_{gt,neq,nle}_f32 %M, v2, v3; s_{or,and,xor}%| %M, %m, %m",
    "v_mov_b32 %W, 0x41200000; v_cmp_{lg,eq,nlg,neq}_f32 %M, %=, %f; v_cndmask_b32 %W, %-, %v, %=",
    "v_cmp_{lg,nlg}_f32 %M, %f, %f; v_mov_b32 %W, vcc_lo",
    "v_cmp_class_f32 %M, %f, {%w,3,0x60,0x1f8,0x204}",
    "v_cndmask_b32 %W, %w, %w, %m",
    "s_{and,or,xor,andn2,orn2,nor,xnor}%| %M, %m, {%m,%e}",
    "s_not%| %M, %m",
    "s_mov_b32 vcc_lo, %s; s_mov_b32 vcc_hi, {0,-1}",
    "s_{bcnt1_i32,ff1_i32,flbit_i32}%| %S, %m",
    "s_and%| %e, %e, %m",
    "s_and%| %M, %m, %e; s_cselect_b32 %S, %s, %s",
    "v_mbcnt_{lo,hi}_u32_b32 %W, {vcc_lo,-1}, %w",
];

const SCALARS: &[&str] = &[
    "s_{add_u32,sub_u32,add_i32,mul_i32,mul_hi_u32,mul_hi_i32,min_i32,max_u32,absdiff_i32} %S, %s, %s",
    "s_{and_b32,or_b32,xor_b32,andn2_b32,nand_b32,bfm_b32,pack_ll_b32_b16,pack_hh_b32_b16} %S, %s, %s",
    "s_{lshl_b32,lshr_b32,ashr_i32} %S, %s, {%s,8,16,24,31}",
    "s_bfe_{u32,i32} %S, %s, {%s,0x80008,0x100010,0x10001f}",
    "s_{not_b32,brev_b32,abs_i32,sext_i32_i8,sext_i32_i16,bcnt1_i32_b32,flbit_i32,ff1_i32_b32} %S, %s",
    "s_{add,sub}_u32 %S, %s, %s; s_{addc,subb}_u32 %S, %s, %s",
    "s_{add_i32,sub_i32,add_u32,lshl2_add_u32,and_b32} %S, %s, %s; s_cselect_b32 %S, %s, %s",
    "s_cmp_{lt,eq,lg,ge}_{u32,i32} %s, %s; s_cselect_b32 %S, %s, %s",
    "s_{and_b64,or_b64,xor_b64,add_nc_u64,mul_u64} %T, %t, %t",
    "s_{lshl_b64,lshr_b64,ashr_i64} %T, %t, {%s,1,32,40}",
    "v_readfirstlane_b32 %S, %v",
    "v_mov_b32 %W, %s",
];

const LANES: &[&str] = &[
    "v_mov_b32_dpp %W, %v %x",
    "v_{add_u32,add_nc_u32,sub_u32,sub_nc_u32,and_b32,or_b32,max_i32,min_u32,lshlrev_b32}_dpp %W, %v, %v %x",
    "v_mov_b32 %W, {0,-1,0x7fffffff}; v_mov_b32_dpp %=, %v %x",
    "v_{add,mul,max}_f32_dpp %F, %v, %v %x",
    "v_readlane_b32 %S, %v, %l",
    "v_writelane_b32 %W, %s, %l",
    "v_permlane{16,x16}_b32 %W, %v, %s, %s",
    "ds_bpermute_b32 %W, %v, %v; wait",
    "ds_swizzle_b32 %W, %v offset:{0x041f,0x401f,0x80e4,0x801b}; wait",
];

/// Each lane has eight bytes of its own, in LDS at `v1` and in memory at `v1, s[8:9]`.
const ATOMICS: &[&str] = &[
    "ds_write_b32 v1, %v; ds_{add_rtn_u32,sub_rtn_u32,inc_rtn_u32,min_rtn_i32,xor_rtn_b32} %W, v1, %v; wait; \
     ds_read_b32 %W, v1; wait",
    "ds_write_b32 v1, %v; ds_{add,min,max}_f32 v1, %v; ds_read_b32 %F, v1; wait",
    "ds_write_b64 v1, v[2:3]; ds_{add,min,max}_f64 v1, v[4:5]; ds_read_b64 %D, v1; wait",
    "global_store_dword v1, %v, s[8:9]; wait; global_atomic_{add,sub,dec,smax,umin,or,swap} v1, %v, s[8:9]; wait; \
     global_load_dword %W, v1, s[8:9]; wait",
    "global_store_dword v1, %v, s[8:9]; wait; global_atomic_{add_f32,fmin,fmax} v1, %v, s[8:9]; wait; \
     global_load_dword %F, v1, s[8:9]; wait",
    "global_store_dword v1, %v, s[8:9]; wait; global_atomic_pk_add_f16 v1, %v, s[8:9]; wait; \
     global_load_dword %P, v1, s[8:9]; wait",
    "global_store_dwordx2 v1, v[2:3], s[8:9]; wait; global_atomic_{add_f64,min_f64,fmax_x2} v1, v[4:5], s[8:9]; \
     wait; global_load_dwordx2 %D, v1, s[8:9]; wait",
    "ds_write_b32 v1, %v; ds_read_{i8,u8,i16,u16} %W, v1 offset:{0,2}; wait",
];

/// Every choice of the alternatives in a form.
pub fn expand(form: &str) -> Vec<String> {
    let Some((before, rest)) = form.split_once('{') else { return vec![form.to_owned()] };
    let (choices, after) = rest.split_once('}').expect("a brace is closed");
    choices.split(',').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}
