//! `CUDA_VISIBLE_DEVICES` and `ROCR_VISIBLE_DEVICES`.

/// The indices of the devices that `list` leaves visible, in its order. Each entry is an index, or
/// a prefix of exactly one of `uuids` (`GPU-…`). Both drivers stop at the first entry that is neither.
pub fn select(list: Option<&str>, uuids: &[String]) -> Vec<usize> {
    let Some(list) = list else { return (0..uuids.len()).collect() };
    let mut visible = Vec::new();
    for entry in list.split(',').map(str::trim) {
        match resolve(entry, uuids) {
            Some(index) if !visible.contains(&index) => visible.push(index),
            _ => break,
        }
    }
    visible
}

fn resolve(entry: &str, uuids: &[String]) -> Option<usize> {
    let entry = entry.to_lowercase();
    if !entry.starts_with("gpu-") {
        return entry.parse().ok().filter(|&index| index < uuids.len());
    }
    let mut matches = (0..uuids.len()).filter(|&index| uuids[index].to_lowercase().starts_with(&entry));
    matches.next().filter(|_| matches.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_select_and_reorder() {
        let uuids = ["GPU-aa1", "GPU-aa2", "GPU-b"].map(String::from);
        for (list, visible) in [
            (None, &[0, 1, 2][..]),
            (Some(""), &[]),
            (Some("2, 0"), &[2, 0]),
            (Some("0,2,-1,1"), &[0, 2]),
            (Some("1,3,0"), &[1]),
            (Some("GPU-B,GPU-aa"), &[2]),
        ] {
            assert_eq!(select(list, &uuids), visible, "{list:?}");
        }
    }
}
