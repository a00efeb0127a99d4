mod decode;
mod pieces;
mod store;
mod transit;

use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn hand_off<T: Serialize + DeserializeOwned>(state: &mut T) {
    *state = postcard::from_bytes(&postcard::to_stdvec(state).unwrap()).unwrap();
}

/// Text that compresses about as well as a web page.
fn text(length: usize) -> Vec<u8> {
    (0u64..).flat_map(|n| format!("<td>{}</td>", n * n % 9973).into_bytes()).take(length).collect()
}

fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8).take(length).collect()
}
