# The root of the test's Kubernetes node. Kubernetes' own programs are mounted into it.
FROM debian:bookworm-slim
COPY install /lab/
RUN /lab/install conntrack containerd containernetworking-plugins etcd-server iproute2 iptables runc tini
