# The images of the compose lab. Without a registry, deploy/offline-images makes the two bases.
#
# weir's own image is the last stage, which compiles it, or `prebuilt`, which takes deploy/prebuilt/weir.
# The classic builder runs every stage before its target, so the costly ones come last.
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${DEBIAN_IMAGE} AS base
COPY deploy/lab/bin/install /lab/
# Every service runs as this user, or with its group, so that the volumes of keys need no other.
RUN useradd --uid 9310 --user-group --home-dir /var/lib/weir --create-home weir \
    && install -d -o weir -g weir /run/keys /run/grafana /demo /var/log/weir

FROM base AS etcd
RUN /lab/install etcd-server etcd-client && install -d -o weir -g weir -m 700 /var/lib/etcd
COPY deploy/lab/bin/etcd /lab/
USER weir
CMD ["/lab/etcd"]

FROM base AS postgres
RUN mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && /lab/install postgresql-15 && chown weir:weir /var/lib/postgresql /var/run/postgresql
COPY deploy/lab/bin/postgres /lab/
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
USER weir
STOPSIGNAL SIGINT
CMD ["/lab/postgres"]

FROM base AS prometheus
RUN /lab/install prometheus && chown -R weir:weir /var/lib/prometheus
USER weir
CMD ["prometheus", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.retention.size=1GB"]

FROM base AS runtime
RUN if [ "$(uname -m)" = x86_64 ]; then matcher=libhyperscan5; else matcher=libvectorscan5; fi \
    && /lab/install "$matcher" libpcap0.8 libpcre2-8-0 libsqlite3-0 libzmq5 \
        liblzma5 libmagic1 librdkafka1 libzstd1 \
        librte-mempool-ring23 librte-net-af-packet23 librte-net-pcap23 \
        curl iproute2 tcpreplay
COPY deploy/lab/bin /lab/
USER weir
WORKDIR /var/log/weir
CMD ["weir", "--help"]

FROM runtime AS prebuilt
# The pattern may match nothing, which COPY allows only beside something that exists.
COPY deploy/lab/bin/install deploy/prebuil[t]/weir /lab/
ENV PATH=$PATH:/lab

FROM ${RUST_IMAGE} AS build
WORKDIR /weir
COPY deploy/install-tools deploy/
COPY Cargo.toml ./
RUN deploy/install-tools build
COPY . .
RUN cargo build --release --locked --package weir && strip -o /usr/local/bin/weir target/release/weir \
    && rm -rf target

FROM runtime AS source
COPY --from=build /usr/local/bin/weir /usr/local/bin/
