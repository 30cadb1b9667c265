use super::Action::*;
use super::entry::kind::*;
use super::*;

const TOFROM: u8 = 3;
/// Addresses from here on are in `enter` variables.
const VARIABLE: usize = 9000;

/// A row is a kind, an address, a size, and the value of the pointer at that address.
fn actions(others: Residence, rows: &[(u8, usize, usize, usize)]) -> Vec<Action> {
    let entry =
        |&(kind, address, size, value): &(u8, _, _, _)| Entry::new(address, size, kind.into(), |_| value);
    decide(
        &Vec::from_iter(rows.iter().map(entry)),
        |address| {
            if address >= VARIABLE { Residence::Fixed } else { others }
        },
        |_| false,
    )
}

fn shared(rows: &[(u8, usize, usize, usize)]) -> Vec<Action> {
    actions(Residence::Shared, rows)
}

#[test]
fn ordinary_data_and_its_descriptor_go_by_value() {
    assert_eq!(
        shared(&[(TOFROM, 100, 80, 0), (DESCRIPTOR, 500, 64, 100), (POINTER, 500, 0, 100)]),
        [ByValue; 3]
    );
    assert_eq!(
        shared(&[(STRUCT, 100, 1, 0), (TOFROM, 108, 8, 0), (ZERO_LENGTH, 300, 0, 0), (ATTACH, 108, 0, 300)]),
        [ByValue; 4]
    );
}

#[test]
fn a_variable_and_all_that_leads_to_it_are_kept() {
    let through_a_reference = [
        (TOFROM, VARIABLE, 80, 0),
        (DESCRIPTOR, 500, 64, VARIABLE),
        (POINTER, 500, 0, VARIABLE),
        (POINTER, 700, 0, 500),
    ];
    assert_eq!(shared(&through_a_reference), [Keep; 4]);
    let through_a_struct = [
        (STRUCT, 500, 2, 0),
        (TOFROM, 500, 4, 0),
        (TOFROM, 508, 8, 0),
        (TOFROM, VARIABLE, 80, 0),
        (ATTACH, 508, 16, VARIABLE - 16),
    ];
    assert_eq!(shared(&through_a_struct), [Keep; 5]);
}

#[test]
fn a_pointer_in_a_variable_gets_the_hosts_value() {
    assert_eq!(
        shared(&[(TOFROM, 100, 80, 0), (DESCRIPTOR, VARIABLE, 64, 84), (POINTER, VARIABLE, 16, 84)]),
        [ByValue, Refresh, Refresh]
    );
    let rewritten = |kind: u8, size| Entry::new(0, size, 0x300 | u16::from(kind), |_| 0).rewritten(Refresh);
    assert_eq!([rewritten(DESCRIPTOR, 64), rewritten(POINTER, 16)], [(0x311, 64), (0x311, 8)]);
}

#[test]
fn a_descriptor_that_only_the_device_has_allocated_is_left_alone() {
    assert_eq!(
        shared(&[(TOFROM, 0, 0, 0), (DESCRIPTOR, VARIABLE, 64, 0), (POINTER, VARIABLE, 0, 0)]),
        [ByValue, Keep, Keep]
    );
}

#[test]
fn attaches_at_the_end_of_the_list_find_their_own_data() {
    let rows = [
        (TOFROM, 100, 8, 0),
        (TOFROM, VARIABLE, 8, 0),
        (BY_VALUE, 7, 0, 0),
        (ATTACH, VARIABLE + 8, 0, 100),
        (ATTACH, VARIABLE + 16, 0, VARIABLE),
    ];
    assert_eq!(shared(&rows), [ByValue, Keep, Keep, Refresh, Keep]);
}

#[test]
fn only_a_private_array_keeps_the_attach_after_it() {
    assert_eq!(
        shared(&[(FIRSTPRIVATE, 500, 64, 0), (FIRSTPRIVATE, 100, 80, 0), (ATTACH, 700, 0, 500)]),
        [Keep; 3]
    );
    assert_eq!(
        shared(&[(TOFROM, 100, 80, 0), (FIRSTPRIVATE, 300, 8, 0), (ATTACH, 500, 0, 100)]),
        [ByValue, Keep, ByValue]
    );
}

#[test]
fn copy_mode_keeps_explicit_maps_and_what_leads_to_them() {
    let (copying, implicit) = (|rows| actions(Residence::Copyable, rows), IMPLICIT | TOFROM);
    let rows =
        [(USE_DEVICE_PTR, 108, 0, 0), (TOFROM, 100, 80, 0), (implicit, 300, 8, 0), (ZERO_LENGTH, 400, 0, 0)];
    assert_eq!(copying(&rows), [Keep, Keep, ByValue, ByValue]);
    let rows = [(implicit, 500, 16, 0), (TOFROM, 100, 80, 0), (ATTACH, 508, 0, 100)];
    assert_eq!(copying(&rows), [Keep; 3]);
}

#[test]
fn a_deep_copy_of_many_components_asks_about_each_only_a_few_times() {
    let questions = std::cell::Cell::new(0);
    let component = |index: usize| [(TOFROM, 1 << 30 | index << 8, 80), (ATTACH, 8 * index, 0)];
    let rows = [(TOFROM, 8, 8 * 20_000)].into_iter().chain((1..=20_000).flat_map(component));
    let entries = Vec::from_iter(
        rows.map(|(kind, address, size)| Entry::new(address, size, kind.into(), |at| 1 << 30 | at << 5)),
    );
    for (residence, action) in [(Residence::Shared, ByValue), (Residence::Copyable, Keep)] {
        let ask = |_| {
            questions.set(questions.get() + 1);
            residence
        };
        assert!(decide(&entries, ask, |_| false).iter().all(|&decided| decided == action));
        assert!(questions.take() < 10 * entries.len());
    }
}
