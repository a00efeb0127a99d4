mod destinations;
mod plane;

use std::ops::Range;

use weir_eve::Records;

const TYPES: [&str; 3] = ["dns", "flow", "http"];

/// Records of about `size` bytes, each with its number as `n`.
fn records(numbers: Range<u64>, size: usize) -> Records {
    let mut records = Records::default();
    for n in numbers {
        let line = format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(size));
        records.push(TYPES[n as usize % 3], n % 7, |out| out.extend_from_slice(line.as_bytes()));
    }
    records
}

fn numbers(text: &[u8]) -> Vec<u64> {
    let lines = std::str::from_utf8(text).unwrap().lines();
    lines.map(|line| line[5..].split(',').next().unwrap().parse().unwrap()).collect()
}
