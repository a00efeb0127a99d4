//! What can be odd about a TCP segment, under the names that `stream-event` uses.

macro_rules! stream_events {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum StreamEvent { $($variant,)* }

        impl StreamEvent {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

stream_events! {
    AckInWrongDirection "3whs_ack_in_wrong_dir",
    OneSidedWrongSeq "3whs_async_wrong_seq",
    RightSeqWrongAck "3whs_right_seq_wrong_ack_evasion",
    WrongSeqWrongAck "3whs_wrong_seq_wrong_ack",
    SynAckInWrongDirection "3whs_synack_in_wrong_direction",
    SynAckWrongAck "3whs_synack_with_wrong_ack",
    SynAckResentWithOtherAck "3whs_synack_resend_with_different_ack",
    SynAckResentWithOtherSeq "3whs_synack_resend_with_diff_seq",
    SynAckToServer "3whs_synack_toserver_on_syn_recv",
    SynAckFlood "3whs_synack_flood",
    FastOpenDataIgnored "3whs_synack_tfo_data_ignored",
    SynFlood "3whs_syn_flood",
    SynResentWithOtherSeq "3whs_syn_resend_diff_seq_on_syn_recv",
    SynToClient "3whs_syn_toclient_on_syn_recv",
    SplitSynAckWrongAck "4whs_synack_with_wrong_ack",
    SplitSynAckWrongSeq "4whs_synack_with_wrong_syn",
    SplitWrongSeq "4whs_wrong_seq",
    SplitInvalidAck "4whs_invalid_ack",
    EstablishedOutOfWindow "est_packet_out_of_window",
    EstablishedBeforeLastAck "est_pkt_before_last_ack",
    EstablishedInvalidAck "est_invalid_ack",
    EstablishedSynAckResent "est_synack_resend",
    EstablishedSynAckWithOtherAck "est_synack_resend_with_different_ack",
    EstablishedSynAckWithOtherSeq "est_synack_resend_with_diff_seq",
    EstablishedSynAckToServer "est_synack_toserver",
    EstablishedSynResent "est_syn_resend",
    EstablishedSynWithOtherSeq "est_syn_resend_diff_seq",
    EstablishedSynToClient "est_syn_toclient",
    FinInvalidAck "fin_invalid_ack",
    FinOutOfWindow "fin_out_of_window",
    FinWithSyn "fin_syn",
    FinWithoutSession "fin_but_no_session",
    FinWait1AckWrongSeq "fin1_ack_wrong_seq",
    FinWait1FinWrongSeq "fin1_fin_wrong_seq",
    FinWait1InvalidAck "fin1_invalid_ack",
    FinWait2AckWrongSeq "fin2_ack_wrong_seq",
    FinWait2FinWrongSeq "fin2_fin_wrong_seq",
    FinWait2InvalidAck "fin2_invalid_ack",
    CloseWaitAckOutOfWindow "closewait_ack_out_of_window",
    CloseWaitFinOutOfWindow "closewait_fin_out_of_window",
    CloseWaitBeforeLastAck "closewait_pkt_before_last_ack",
    CloseWaitInvalidAck "closewait_invalid_ack",
    ClosingWrongSeq "closing_ack_wrong_seq",
    ClosingInvalidAck "closing_invalid_ack",
    LastAckWrongSeq "lastack_ack_wrong_seq",
    LastAckInvalidAck "lastack_invalid_ack",
    TimeWaitWrongSeq "timewait_ack_wrong_seq",
    TimeWaitInvalidAck "timewait_invalid_ack",
    SynDuringShutdown "shutdown_syn_resend",
    ResetInvalidAck "rst_invalid_ack",
    ResetWithoutSession "rst_but_no_session",
    ResetInjected "suspected_rst_inject",
    InvalidTimestamp "pkt_invalid_timestamp",
    InvalidAck "pkt_invalid_ack",
    BrokenAck "pkt_broken_ack",
    Retransmission "pkt_retransmission",
    SpuriousRetransmission "pkt_spurious_retransmission",
    BadWindowUpdate "pkt_bad_window_update",
    SegmentBeforeBase "reassembly_segment_before_base_seq",
    Gap "reassembly_seq_gap",
    OverlapDisagrees "reassembly_overlap_different_data",
    DepthReached "reassembly_depth_reached",
    TooManyUrgentBytes "reassembly_urgent_oob_limit_reached",
    UrgentByteLate "reassembly_urgent_oob_not_kept",
}

const _: () = assert!(StreamEvent::ALL.len() <= u64::BITS as usize);

impl StreamEvent {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|event| event.name().eq_ignore_ascii_case(name))
    }
}

/// What following its connection has shown about one segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    events: u64,
    /// After the segment, a FIN has been sent and the connection is not yet closed.
    pub is_closing: bool,
}

impl Findings {
    #[inline]
    pub fn has_events(self) -> bool {
        self.events != 0
    }

    #[inline]
    pub fn has(self, event: StreamEvent) -> bool {
        self.events >> event as u8 & 1 == 1
    }

    /// Returns `holds`.
    #[inline]
    pub(crate) fn raise_if(&mut self, holds: bool, event: StreamEvent) -> bool {
        self.events |= u64::from(holds) << event as u8;
        holds
    }

    pub(crate) fn raise(&mut self, event: StreamEvent) {
        self.raise_if(true, event);
    }
}
