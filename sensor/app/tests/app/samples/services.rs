use crate::harness::Dialogue;

pub fn streams() -> Vec<(u16, Dialogue)> {
    vec![]
}

pub fn datagrams() -> Vec<(u16, Dialogue)> {
    vec![]
}
