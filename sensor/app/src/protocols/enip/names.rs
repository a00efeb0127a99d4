//! The names of EtherNet/IP's and CIP's numbers, as rules and EVE spell them.

pub(super) type Names = &'static [(&'static str, u64)];

#[rustfmt::skip]
pub(super) const COMMANDS: Names = &[
    ("nop", 0), ("list_services", 4), ("list_identity", 0x63), ("list_interfaces", 0x64),
    ("register_session", 0x65), ("unregister_session", 0x66), ("send_r_r_data", 0x6f),
    ("send_unit_data", 0x70), ("indicate_status", 0x72), ("cancel", 0x73),
];

#[rustfmt::skip]
pub(super) const STATUSES: Names = &[
    ("success", 0), ("invalid_cmd", 1), ("no_resources", 2), ("incorrect_data", 3),
    ("invalid_session", 0x64), ("invalid_length", 0x65), ("unsupported_prot_rev", 0x69),
    ("encap_header_error", 0x6a),
];

#[rustfmt::skip]
pub(super) const SEGMENTS: Names = &[
    ("class", 0x20), ("instance", 0x24), ("attribute", 0x30),
];

/// From 75 on, the meaning depends on the class. These are the commonest.
#[rustfmt::skip]
pub(super) const SERVICES: Names = &[
    ("Get Attributes All", 1), ("Set Attributes All", 2), ("Get Attribute List", 3),
    ("Set Attribute List", 4), ("Reset", 5), ("Start", 6), ("Stop", 7), ("Create", 8),
    ("Delete", 9), ("Multiple Service Packet", 10), ("Apply Attributes", 13),
    ("Get Attributes Single", 14), ("Set Attributes Single", 16), ("Find Next Object Instance", 17),
    ("Restore", 21), ("Save", 22), ("No Forward Open", 23), ("Get Member", 24), ("Set Member", 25),
    ("Insert Member", 26), ("Remove Member", 27), ("Group Sync", 28),
    ("Get Connection Point Member List", 29), ("Execute PCCC Service", 75), ("Read Data", 76),
    ("Write Data", 77), ("Read Write Modify Data", 78), ("Read Data Fragmented", 82),
    ("Write Data Fragmented", 83), ("Forward Open", 84),
];

#[rustfmt::skip]
pub(super) const CLASSES: Names = &[
    ("Identity", 1), ("Message Router", 2), ("DeviceNet", 3), ("Assembly", 4), ("Connection", 5),
    ("Connection Manager", 6), ("Register", 7), ("Discrete Input Point", 8),
    ("Discrete Output Point", 9), ("Analog Input Point", 10), ("Analog Output Point", 11),
    ("Presence Sensing", 14), ("Parameter", 15), ("Parameter Group", 16), ("Group", 18),
    ("Discrete Input Group", 29), ("Discrete Output Group", 30), ("Discrete Group", 31),
    ("Analog Input Group", 32), ("Analog Output Group", 33), ("Analog Group", 34),
    ("Position Sensor", 35), ("Position Controller Supervisor", 36), ("Position Controller", 37),
    ("Block Sequencer", 38), ("Command Block", 39), ("Motor Data", 40), ("Control Supervisor", 41),
    ("AC/DC Drive", 42), ("Acknowledge Handler", 43), ("Overload", 44), ("Softstart", 45),
    ("Selection", 46), ("S-Device Supervisor", 48), ("S-Analog Sensor", 49),
    ("S-Analog Actuator", 50), ("S-Single Stage Controller", 51), ("S-Gas Calibration", 52),
    ("Trip Point", 53), ("File", 55), ("S-Partial Pressure", 56), ("Safety Supervisor", 57),
    ("Safety Validator", 58), ("Safety Discrete Output Point", 59),
    ("Safety Discrete Output Group", 60), ("Safety Discrete Input Point", 61),
    ("Safety Discrete Input Group", 62), ("Safety Dual Channel Output", 63),
    ("S-Sensor Calibration", 64), ("Event Log", 65), ("Motion Device Axis", 66), ("Time Sync", 67),
    ("Modbus", 68), ("Originator Connection List", 69), ("Modbus Serial Link", 70),
    ("Device Level Ring (DLR)", 71), ("QoS", 72), ("Safety Analog Input Point", 73),
    ("Safety Analog Input Group", 74), ("Safety Dual Channel Analog Input", 75),
    ("SERCOS III Link", 76), ("Target Connection List", 77), ("Base Energy", 78),
    ("Electrical Energy", 79), ("Non-Electrical Energy", 80), ("Base Switch", 81), ("SNMP", 82),
    ("Power Management", 83), ("RSTP Bridge", 84), ("RSTP Port", 85), ("PRP/HSR Protocol", 86),
    ("PRP/HSR Nodes Table", 87), ("Safety Feedback", 88), ("Safety Dual Channel Feedback", 89),
    ("Safety Stop Functions", 90), ("Safety Limit Functions", 91), ("Power Curtailment", 92),
    ("CIP Security", 93), ("EtherNet/IP Security", 94), ("Certificate Management", 95),
    ("PCCC Class", 103), ("ControlNet", 240), ("ControlNet Keeper", 241),
    ("ControlNet Scheduling", 242), ("Connection Configuration", 243), ("Port", 244),
    ("TCP/IP Interface", 245), ("Ethernet Link", 246), ("CompoNet", 247),
    ("CompoNet Repeater", 248),
];

#[rustfmt::skip]
pub(super) const CIP_STATUSES: Names = &[
    ("Success", 0), ("Connection Failure", 1), ("Resource Unavailable", 2),
    ("Invalid Parameter Value", 3), ("Path Segment Error", 4), ("Path Destination Unknown", 5),
    ("Partial Transfer", 6), ("Connection Lost", 7), ("Service Not Supported", 8),
    ("Invalid Attribute Value", 9), ("Attribute List Error", 10),
    ("Already In Requested Mode/State", 11), ("Object State Conflict", 12),
    ("Object Already Exists", 13), ("Attribute Not Settable", 14), ("Privilege Violation", 15),
    ("Device State Conflict", 16), ("Reply Data Too Large", 17),
    ("Fragmentation Of A Primitive Value", 18), ("Not Enough Data", 19),
    ("Attribute Not Supported", 20), ("Too Much Data", 21), ("Object Does Not Exist", 22),
    ("Service Fragmentation Sequence Not In Progress", 23), ("No Stored Attribute Data", 24),
    ("Store Operation Failure", 25), ("Routing Failure, Request Packet Too Large", 26),
    ("Routing Failure, Response Packet Too Large", 27), ("Missing Attribute List Entry Data", 28),
    ("Invalid Attribute Value List", 29), ("Embedded Service Error", 30),
    ("Vendor Specific Error", 31), ("Invalid Parameter", 32),
    ("Write-Once Value Or Medium Already Written", 33), ("Invalid Reply Received", 34),
    ("Buffer Overflow", 35), ("Invalid Message Format", 36), ("Key Failure In Path", 37),
    ("Path Size Invalid", 38), ("Unexpected Attribute In List", 39), ("Invalid Member ID", 40),
    ("Member Not Settable", 41), ("Group 2 Only Server General Failure", 42),
    ("Unknown Modbus Error", 43), ("Attribute Not Gettable", 44), ("Still Processing", 255),
];

/// The commonest extended statuses of a connection failure.
#[rustfmt::skip]
pub(super) const CONNECTION_FAILURES: Names = &[
    ("Connection in use or duplicate Forward Open", 0x100),
    ("Transport class and trigger combination not supported", 0x103), ("Ownership conflict", 0x106),
    ("Target connection not found", 0x107), ("Invalid network connection parameter", 0x108),
    ("Invalid connection size", 0x109), ("Target for connection not configured", 0x110),
    ("RPI not supported", 0x111), ("Out of connections", 0x113),
    ("Vendor ID or product code mismatch", 0x114), ("Device type mismatch", 0x115),
    ("Revision mismatch", 0x116), ("Connection timed out", 0x203),
    ("Unconnected request timed out", 0x204), ("Port not available", 0x311),
    ("Link address not valid", 0x312), ("Invalid segment in connection path", 0x315),
];

#[rustfmt::skip]
pub(super) const DEVICE_TYPES: Names = &[
    ("Generic Device (deprecated)", 0), ("AC Drive Device", 2), ("Motor Overload", 3),
    ("Limit Switch", 4), ("Inductive Proximity Switch", 5), ("Photoelectric Sensor", 6),
    ("General Purpose Discrete I/O", 7), ("Resolver", 9),
    ("General Purpose Analog I/O (deprecated)", 10), ("Communications Adapter", 12),
    ("Programmable Logic Controller", 14), ("Position Controller", 16), ("DC Drive", 19),
    ("Contactor", 21), ("Motor Starter", 22), ("Softstart Starter", 23),
    ("Human-Machine Interface", 24), ("Mass Flow Controller", 26), ("Pneumatic Valve(s)", 27),
    ("Vacuum Pressure Gauge", 28), ("Process Control Value", 29), ("Residual Gas Analyzer", 30),
    ("DC Power Generator", 31), ("RF Power Generator", 32), ("Turbomolecular Vacuum Pump", 33),
    ("Encoder", 34), ("Safety Discrete I/O Device", 35), ("Fluid Flow Controller", 36),
    ("CIP Motion Drive", 37), ("CompoNet Repeater", 38), ("Mass Flow Controller Enhanced", 39),
    ("CIP Modbus Device", 40), ("CIP Modbus Translator", 41), ("Safety Analog I/O Device", 42),
    ("Generic Device (keyable)", 43), ("Managed Ethernet Switch", 44),
    ("CIP Motion Safety Drive Device", 45), ("Safety Drive Device", 46), ("CIP Motion Encoder", 47),
    ("CIP Motion Converter", 48), ("CIP Motion I/O", 49),
    ("ControlNet Physical Layer Component", 50), ("Embedded Component", 200),
];

/// The large ones among ODVA's members.
#[rustfmt::skip]
pub(super) const VENDORS: Names = &[
    ("Rockwell Automation/Allen-Bradley", 1), ("Honeywell Inc.", 3),
    ("Rockwell Automation/Reliance Elec.", 5), ("SMC Corporation", 7), ("Molex Incorporated", 8),
    ("Banner Engineering Corp.", 12), ("Festo Corporation", 26), ("Wago Corporation", 40),
    ("Yaskawa Electric America Inc.", 44), ("ABB Industrial Systems", 46),
    ("Omron Corporation", 47), ("Turck Inc.", 48), ("Real Time Automation (C&ID)", 50),
    ("Pepperl + Fuchs", 57), ("Eaton Electrical", 68), ("ABB Robotics Products AB", 75),
    ("Rockwell Software Inc.", 77), ("Mitsubishi Electric Automation Inc.", 82),
    ("HMS Industrial Networks AB", 90), ("Danfoss", 97), ("Beckhoff Automation GmbH", 108),
    ("KUKA Roboter GmbH", 121), ("Mitsubishi Electric Corporation", 161),
    ("Red Lion Controls", 176), ("Schneider Automation Inc.", 243),
    ("Yokogawa Electric Corporation", 250), ("Bosch Rexroth", 255), ("Hilscher GmbH", 283),
    ("Prosoft Technology", 309), ("SEW Eurodrive GmbH", 315), ("ifm efector, inc.", 322),
    ("GE Fanuc Automation North America Inc.", 326), ("Fanuc Robotics America", 356),
    ("Keyence Corporation", 367), ("Lenze Drive Systems GmbH", 445), ("Phoenix Contact", 562),
    ("FANUC Ltd.", 591), ("Hirschmann Inc.", 634), ("Automationdirect.com", 660),
    ("Mettler-Toledo Inc.", 666), ("Cognex Corporation", 678), ("SICK AG", 808),
    ("Cisco Systems", 939), ("Moxa Networking Co.Ltd.", 991), ("Endress+Hauser", 1182),
    ("Siemens AG", 1251), ("Emerson Process Management", 1418),
];
