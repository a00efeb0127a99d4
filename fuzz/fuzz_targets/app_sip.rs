//! SIP.
#![no_main]

mod app_flow;

use weir_app::Transport;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    app_flow::run(Transport::Udp, 5060, data);
    app_flow::run(Transport::Tcp, 5060, data);
});
