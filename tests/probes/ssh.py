from probes import Probe, stream

BANNERS = stream(22, b"SSH-2.0-OpenSSH_9.2\r\n", b"SSH-1.99-dropbear\r\n")

PROBES = [
    Probe(
        BANNERS,
        "ssh",
        hit=['flow:to_client; ssh.proto; content:"1.99";', 'ssh.software; content:"OpenSSH_9";'],
        miss=['flow:to_server; ssh.proto; content:"1.99";', 'ssh.software; content:"SSH-2.0";'],
    ),
]
