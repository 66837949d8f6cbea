//! Serves what PyTorch's memory-efficient attention sends for nested tensors. Its calls depart from AOTriton's
//! conventions in places that AOTriton does not check.

use crate::flash::{LogSums, LogSumsLayout, Params, invalid, varlen};
use crate::status::Result;

/// The layout that the shape of `L` shows, or else the release's own.
pub fn log_sums(params: &Params, release: LogSums) -> LogSums {
    let ([batches, heads, total, _], [rows, columns, ..]) = (params.q.sizes, params.log_sums.sizes);
    let (sequences, longest) = (params.cu_seqlens[0].sizes[0].saturating_sub(1), params.max_seqlens[0] as u64);
    let layout = match [rows, columns] {
        _ if batches != 1 || sequences <= 1 || !params.log_sums.is_present() => release.layout,
        shape if shape == [heads, total] && release.layout == LogSumsLayout::Packed => release.layout,
        shape if shape == [sequences.saturating_mul(heads), longest] => LogSumsLayout::BySequence,
        // Older versions of PyTorch leave room for one sequence.
        shape if shape == [heads, longest] => LogSumsLayout::Lost,
        _ => release.layout,
    };
    LogSums { layout, ..release }
}

/// Older versions of PyTorch give the forward pass 0 for `Max_seqlen_k`. Any upper bound serves, except for dropout's
/// counters, which the backward pass derives from the real value.
pub fn with_longest_keys(params: &Params) -> Result<Params> {
    let ([queries, keys], total) = (params.max_seqlens, params.k.sizes[2]);
    if params.varlen_type == varlen::NONE || keys != 0 || total == 0 {
        return Ok(*params);
    }
    if params.dropout > 0.0 {
        return Err(invalid("dropout with variable lengths needs `Max_seqlen_k`, which is 0"));
    }
    Ok(Params { max_seqlens: [queries, total.try_into().unwrap_or(i32::MAX)], ..*params })
}
