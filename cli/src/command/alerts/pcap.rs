//! `--pcap`: the packets that the sensors kept of some alerts, as one capture.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::BufWriter;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use weir_collector::{Event, Reader};
use weir_wire::build::PcapWriter;
use weir_wire::{Frame, LinkType, Time};

use crate::terminal::{counted, note};

pub fn write(path: &Path, reader: &Reader, alerts: &[Event]) -> Result<()> {
    let (mut packets, mut has_some, mut without) = (BTreeMap::new(), HashMap::new(), 0);
    for alert in alerts {
        let key = alert.hit.packets_key();
        if let Entry::Vacant(unknown) = has_some.entry(key) {
            let kept = reader.packets(alert)?;
            unknown.insert(!kept.is_empty());
            packets.extend(kept.into_iter().map(|it| ((it.time, it.balancer, it.number), it)));
        }
        without += u64::from(!has_some[&key]);
    }
    let Some(link) = packets.values().next().map(|packet| packet.link_type) else {
        bail!(
            "no packets were kept of {}; sensors keep them with engine.packets.enabled=true",
            if alerts.len() == 1 { "this alert" } else { "these alerts" }
        );
    };
    ensure!(
        packets.values().all(|packet| packet.link_type == link),
        "these alerts come from links of different types, and a pcap file has one; choose fewer"
    );
    let link = LinkType(link as u16);
    let write = || {
        // What was on the wire may be secret.
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o640).open(path)?;
        let mut writer = PcapWriter::new(BufWriter::new(file), link)?;
        for packet in packets.values() {
            let time = Time(packet.time.wrapping_add_signed(packet.skew));
            let wire_len = packet.wire_length;
            writer.write_frame(&Frame { time, link, data: &packet.frame, wire_len })?;
        }
        writer.finish().map(drop)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    note(&format!("wrote {} to {}", counted(packets.len() as u64, "packet"), path.display()));
    if without > 0 {
        note(&format!("none were kept of {}", counted(without, "alert")));
    }
    Ok(())
}
