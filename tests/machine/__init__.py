"""An emulated server with an IOMMU and PCI NICs, none of which leads out of QEMU.

| PCI address | model | use |
|---|---|---|
| 01:00.0 | virtio | eno1, which has the host's address 10.0.0.10 |
| 02:00.0 | virtio | eno2, 10.0.1.2, on the link |
| 03:00.0, 04:00.0 | igb | a tap's halves, with several queues |
| 05:00.0 | igb | on the link |
| 06:00.0, 07:00.0 | e1000e, vmxnet3 | the halves of a second tap |
"""

import base64
import select
import socket
import struct
import subprocess
import time
from pathlib import Path

# Seconds. Emulation is slow, and more so on a busy host.
PATIENCE = 900
TAPS = {"igb": ("igb0", "igb1"), "mixed": ("e1000e", "vmxnet3")}
NICS = [
    "virtio-net-pci,bus=slot1,netdev=management,mac=02:00:00:00:00:01",
    "virtio-net-pci,bus=slot2,netdev=sensor,mac=02:00:00:00:00:02",
    "igb,bus=slot3,netdev=igb0",
    "igb,bus=slot4,netdev=igb1",
    "igb,bus=slot5,netdev=balancer",
    "e1000e,bus=slot6,netdev=e1000e",
    "vmxnet3,bus=slot7,netdev=vmxnet3",
]
# On a busy host the timer seems broken to the kernel, which would panic.
FOR_EMULATION = "no_timer_check tsc=reliable nowatchdog mitigations=off"
HUBS = {"management": 0, "sensor": 1, "balancer": 1}


def command_line(images, folder):
    words = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-snapshot", "-accel", "tcg"]
    words += ["-M", "q35,kernel-irqchip=split", "-cpu", "Nehalem", "-smp", "2", "-m", "4G"]
    words += ["-device", "intel-iommu,intremap=on,aw-bits=48"]
    words += ["-kernel", images / "vmlinuz", "-initrd", images / "initrd.img"]
    words += ["-append", f"root=/dev/vda rw console=ttyS0 quiet intel_iommu=on iommu=pt {FOR_EMULATION}"]
    words += ["-serial", f"file:{folder}/console.log", "-serial", f"unix:{folder}/operator,server=on"]
    for disk in images / "root.img", folder / "home.img":
        words += ["-drive", f"file={disk},format=raw,if=virtio"]
    for slot in range(1, len(NICS) + 1):
        words += ["-device", f"pcie-root-port,id=slot{slot},chassis={slot},addr={slot}.0"]
    for name, hub in HUBS.items():
        words += ["-netdev", f"hubport,id={name},hubid={hub}"]
    for name in sum(TAPS.values(), ()):
        words += ["-netdev", f"stream,id={name},server=on,addr.type=unix,addr.path={folder}/{name}"]
    return words + [word for nic in NICS for word in ("-device", f"{nic},romfile=")]


class Machine:
    """Its disks are thrown away at the end. `folder` needs a short path, for sockets."""

    def __init__(self, images: Path, home: Path, folder: Path):
        self.folder = folder
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", home, folder / "home.img", "1G"], check=True)
        self.qemu = subprocess.Popen(command_line(images, folder), stdin=subprocess.DEVNULL)

    def connect(self, name):
        while not (self.folder / name).exists():
            assert self.qemu.poll() is None, "QEMU has ended"
            time.sleep(0.1)
        line = socket.socket(socket.AF_UNIX)
        line.settimeout(PATIENCE)
        line.connect(str(self.folder / name))
        return line

    def boot(self):
        self.port = self.connect("operator")
        self.operator = self.port.makefile("rwb")
        self.await_boot()

    def await_boot(self):
        deadline = time.monotonic() + PATIENCE
        while not select.select([self.port], [], [], 1)[0] or not self.operator.readline().endswith(b"booted\n"):
            console = (self.folder / "console.log").read_text(errors="replace")
            is_alive = self.qemu.poll() is None and "Kernel panic" not in console
            assert is_alive and time.monotonic() < deadline, f"it does not boot:\n{console[-4000:]}"

    def tell(self, script):
        self.operator.write(base64.b64encode(script.encode()) + b"\n")
        self.operator.flush()

    def attempt(self, script):
        """Runs a script as the operator, and returns whether it succeeded and what it printed."""
        self.tell(script)
        status, output = self.operator.readline().split(b" ")
        return status == b"0", base64.b64decode(output).decode(errors="replace")

    def run(self, script):
        succeeded, output = self.attempt(script)
        assert succeeded, f"$ {script}\n{output}\n{self.journal()}"
        return output

    def journal(self):
        return self.attempt("sudo journalctl --boot --lines=60 --unit='weir-*' --unit=etcd")[1]

    def reboot(self):
        self.run("sudo systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        self.await_boot()

    def send(self, tap, frames, per_second):
        """Puts each direction of a pair of addresses on its own half of the tap."""
        with self.connect(TAPS[tap][0]) as one, self.connect(TAPS[tap][1]) as other:
            for frame in frames:
                is_ipv4 = frame[12:14] == b"\x08\x00"
                source, destination = (frame[26:30], frame[30:34]) if is_ipv4 else (frame[22:38], frame[38:54])
                (one if source < destination else other).sendall(struct.pack(">I", len(frame)) + frame)
                # A late frame is not made up for: a burst would overflow a ring that emulation empties slowly.
                time.sleep(1 / per_second)

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
