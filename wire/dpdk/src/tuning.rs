//! Fits the layout that weir wants to what a port's driver can do.

use std::ffi::CStr;

use crate::Layout;

/// The Ethernet header, two VLAN tags and the checksum.
const FRAMING: u16 = 26;
/// Some NICs round a buffer's size down to this.
const BUFFER_UNIT: u16 = 1024;

/// What a driver says of its port.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Abilities {
    /// Ends with a zero.
    pub driver: [u8; 32],
    pub max_queues: u16,
    pub max_mtu: u16,
    pub is_virtual: bool,
    /// It can spread a frame over several buffers.
    pub scatters: bool,
    /// It can hash any IP packet by its addresses alone.
    pub hashes_addresses: bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tuning {
    pub layout: Layout,
    pub scatter: bool,
    /// It takes flow rules to spread TCP and UDP over the queues.
    pub needs_hash_rules: bool,
}

impl Abilities {
    pub fn tune(&self, wanted: Layout) -> Result<Tuning, String> {
        let Self { max_queues, max_mtu, .. } = *self;
        if wanted.queues > max_queues {
            return Err(format!("it has at most {max_queues} queues, not {}", wanted.queues));
        }
        // Virtual ports have no MTU and no hash of their own, whatever they report.
        if self.is_virtual {
            return Ok(Tuning { layout: wanted, scatter: false, needs_hash_rules: false });
        }
        let is_tap = wanted.send_buffer == 0;
        if wanted.mtu > max_mtu && !is_tap {
            return Err(format!("its MTU is at most {max_mtu}; lower link.mtu"));
        }
        let mtu = wanted.mtu.min(max_mtu);
        let whole_frame = mtu.saturating_add(FRAMING + BUFFER_UNIT - 1) / BUFFER_UNIT * BUFFER_UNIT;
        let fits = wanted.receive_buffer >= whole_frame;
        let scatter = !fits && self.scatters && !self.scatters_badly();
        let receive_buffer = if fits || scatter { wanted.receive_buffer } else { whole_frame };
        Ok(Tuning {
            layout: Layout { mtu, receive_buffer, ..wanted },
            scatter,
            needs_hash_rules: is_tap && wanted.queues > 1 && !self.hashes_addresses,
        })
    }

    /// NVIDIA's drivers give each place in the ring the buffers of the longest frame. That divides
    /// the ring by eight, and turns their vector code off.
    fn scatters_badly(&self) -> bool {
        let driver = CStr::from_bytes_until_nul(&self.driver).unwrap_or_default();
        driver.to_string_lossy().contains("mlx")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAP: Layout = Layout {
        queues: 4,
        receive_ring: 4096,
        receive_buffer: 2048,
        send_ring: 64,
        send_buffer: 0,
        mtu: 9000,
        promiscuous: true,
    };

    fn nic(name: &str) -> Abilities {
        let mut driver = [0; 32];
        driver[..name.len()].copy_from_slice(name.as_bytes());
        let (max_queues, max_mtu, scatters, hashes_addresses) = (8, 9700, true, true);
        Abilities { driver, max_queues, max_mtu, is_virtual: false, scatters, hashes_addresses }
    }

    #[test]
    fn a_jumbo_frame_is_scattered_only_where_that_keeps_the_ring_whole() {
        let cases = [
            (nic("net_ice"), (9000, 2048, true)),
            (nic("mlx5_pci"), (9000, 9216, false)),
            (Abilities { scatters: false, ..nic("net_other") }, (9000, 9216, false)),
            (Abilities { max_mtu: 1500, ..nic("net_e1000_em") }, (1500, 2048, false)),
            (Abilities { is_virtual: true, max_mtu: 1500, ..nic("net_pcap") }, (9000, 2048, false)),
        ];
        for (nic, expected) in cases {
            let Tuning { layout, scatter, .. } = nic.tune(TAP).unwrap();
            assert_eq!((layout.mtu, layout.receive_buffer, scatter), expected, "{nic:?}");
        }
    }

    #[test]
    fn only_a_tap_of_several_queues_without_an_address_hash_needs_rules() {
        let i40e = Abilities { hashes_addresses: false, ..nic("net_i40e") };
        let needs = |nic: Abilities, layout| nic.tune(layout).unwrap().needs_hash_rules;
        assert!(needs(i40e, TAP));
        assert!(!needs(i40e, Layout { queues: 1, ..TAP }));
        assert!(!needs(i40e, Layout { send_buffer: 9216, ..TAP }));
        assert!(!needs(nic("net_ice"), TAP));
    }

    #[test]
    fn what_a_nic_cannot_do_is_refused_with_its_limit() {
        let small = Abilities { max_mtu: 1500, ..nic("net_e1000_em") };
        let refusal = |layout| small.tune(layout).unwrap_err();
        assert_eq!(refusal(Layout { queues: 9, ..TAP }), "it has at most 8 queues, not 9");
        assert!(refusal(Layout { send_buffer: 9216, ..TAP }).contains("at most 1500"));
    }
}
