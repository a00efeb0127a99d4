/* DPDK's inline functions and structures, behind calls that Rust can make. sys.rs mirrors this. */

#define _GNU_SOURCE
#include <rte_config.h>

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_prefetch.h>

#define BURST 32
#define POOL_CACHE 256

struct weir_bytes {
    const uint8_t *start;
    size_t length;
};

/* A received frame. `first` is shorter than `length` if the frame takes several buffers. */
struct weir_view {
    struct weir_bytes first;
    size_t length;
};

struct weir_frame {
    struct weir_bytes head;
    struct weir_bytes body;
};

struct weir_queue {
    struct rte_mempool *receive_pool;
    struct rte_mempool *send_pool;
    uint16_t port;
    uint16_t index;
    /* The driver copies a frame before it returns, so it may read the caller's memory. */
    bool lends;
};

struct weir_layout {
    uint16_t queues;
    uint16_t receive_ring;
    uint16_t receive_buffer;
    uint16_t send_ring;
    uint16_t send_buffer;
    uint16_t mtu;
    bool promiscuous;
};

struct weir_abilities {
    char driver[32];
    uint16_t max_queues;
    uint16_t max_mtu;
    bool is_virtual;
    bool scatters;
    bool hashes_addresses;
};

struct weir_tuning {
    struct weir_layout layout;
    bool scatter;
    bool needs_hash_rules;
};

static void (*log_line)(const char *text, size_t length);

static ssize_t write_log(void *cookie, const char *text, size_t length)
{
    (void)cookie;
    log_line(text, length);
    return length;
}

int weir_start(int argc, char **argv, void (*log)(const char *, size_t))
{
    log_line = log;
    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_log}));
    return rte_eal_init(argc, argv) < 0 ? -rte_errno : 0;
}

/* Gives the calling thread its own cache in each pool. It works without one too. */
void weir_register_thread(void)
{
    if (rte_lcore_id() == LCORE_ID_ANY)
        rte_thread_register();
}

/* Returns the port's number. */
int weir_probe(const char *name, const char *arguments)
{
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(name, &port) == 0)
        return port;
    int error = rte_dev_probe(arguments);
    if (error == 0)
        error = rte_eth_dev_get_port_by_name(name, &port);
    return error == 0 ? port : -abs(error);
}

static bool is_virtual(const struct rte_eth_dev_info *info)
{
    return strncmp(rte_dev_name(info->device), "net_", 4) == 0;
}

int weir_abilities(uint16_t port, struct weir_abilities *abilities)
{
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port, &info);
    if (error < 0)
        return error;
    *abilities = (struct weir_abilities){
        .max_queues = info.max_rx_queues,
        .max_mtu = info.max_mtu,
        .is_virtual = is_virtual(&info),
        .scatters = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER,
        .hashes_addresses = info.flow_type_rss_offloads & RTE_ETH_RSS_IPV4,
    };
    snprintf(abilities->driver, sizeof abilities->driver, "%s", info.driver_name);
    return 0;
}

/* Spreads frames over the queues by their two addresses, the same in both directions. */
static void spread_symmetrically(struct rte_eth_conf *conf, const struct rte_eth_dev_info *info)
{
    static uint8_t key[UINT8_MAX];
    uint64_t kinds = RTE_ETH_RSS_IP & info->flow_type_rss_offloads;
    if (kinds == 0)
        return;
    /* Toeplitz's hash is symmetric with a key that repeats every 16 bits. */
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = i % 2 == 0 ? 0x6d : 0x5a;
    conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf->rx_adv_conf.rss_conf.rss_hf = kinds;
    conf->rx_adv_conf.rss_conf.rss_key = info->hash_key_size > 0 ? key : NULL;
    conf->rx_adv_conf.rss_conf.rss_key_len = info->hash_key_size;
}

/* For NICs such as Intel's 700 series, which hash each transport protocol in its own way, with its
 * ports. A rule for each leaves the ports out, so that fragments stay with their flow. */
int weir_hash_by_rules(uint16_t port)
{
    static const enum rte_flow_item_type transports[] = {
        RTE_FLOW_ITEM_TYPE_END, RTE_FLOW_ITEM_TYPE_TCP, RTE_FLOW_ITEM_TYPE_UDP,
        RTE_FLOW_ITEM_TYPE_SCTP};
    const struct rte_flow_attr ingress = {.ingress = 1};
    struct rte_flow_error error;
    for (size_t rule = 0; rule < 2 * RTE_DIM(transports); rule++) {
        bool is_v6 = rule % 2;
        const struct rte_flow_item pattern[] = {
            {.type = RTE_FLOW_ITEM_TYPE_ETH},
            {.type = is_v6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4},
            {.type = transports[rule / 2]},
            {.type = RTE_FLOW_ITEM_TYPE_END}};
        /* The port's key stays, and makes this hash symmetric too. */
        const struct rte_flow_action_rss hash = {.types = is_v6 ? RTE_ETH_RSS_IPV6 : RTE_ETH_RSS_IPV4};
        const struct rte_flow_action actions[] = {{.type = RTE_FLOW_ACTION_TYPE_RSS, .conf = &hash},
                                                  {.type = RTE_FLOW_ACTION_TYPE_END}};
        if (rte_flow_create(port, &ingress, pattern, actions, &error) == NULL) {
            int cause = rte_errno > 0 ? rte_errno : ENOTSUP;
            rte_flow_flush(port, &error);
            return -cause;
        }
    }
    return 0;
}

/* The NUMA node for a port's rings and buffers. */
static int node_of(uint16_t port)
{
    return rte_eal_has_hugepages() ? rte_eth_dev_socket_id(port) : SOCKET_ID_ANY;
}

/* Whether the driver only copies, so that no device and no kernel needs a buffer's pages to be adjacent. */
static bool only_copies(uint16_t port)
{
    static const char *const drivers[] = {"net_af_packet", "net_null", "net_pcap", "net_vhost"};
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port, &info) != 0)
        return false;
    for (size_t i = 0; i < RTE_DIM(drivers); i++)
        if (strcmp(info.driver_name, drivers[i]) == 0)
            return true;
    return false;
}

/* DPDK lets no buffer span two pages. With small pages each then starts one, and all compete for the same few
 * places in the CPU's caches. These lie end to end. */
static struct rte_mempool *make_packed_pool(const char *name, unsigned count, unsigned cache, uint16_t room)
{
    struct rte_pktmbuf_pool_private private = {.mbuf_data_room_size = room};
    return rte_mempool_create(name, count, sizeof(struct rte_mbuf) + room, cache, sizeof private,
                              rte_pktmbuf_pool_init, &private, rte_pktmbuf_init, NULL, SOCKET_ID_ANY,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

static struct rte_mempool *make_pool(const struct weir_queue *queue, const char *use, unsigned ring,
                                     uint16_t buffer)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "%s_%u_%u", use, queue->port, queue->index);
    /* A long ring serves a NIC, which holds as many buffers again while it refills. */
    bool is_long = ring > 4 * POOL_CACHE;
    /* The cache hands out the buffers that were used last, which are still in the CPU's. */
    unsigned cache = is_long ? POOL_CACHE : BURST;
    unsigned count = (is_long ? 2 * ring : ring) + 4 * cache + 2 * BURST;
    uint16_t room = RTE_PKTMBUF_HEADROOM + buffer;
    if (!rte_eal_has_hugepages() && only_copies(queue->port))
        return make_packed_pool(name, count, cache, room);
    return rte_pktmbuf_pool_create(name, count, cache, 0, room, node_of(queue->port));
}

static int set_up_queue(struct weir_queue *queue, const struct weir_layout *layout, bool sends)
{
    uint16_t receive_ring = layout->receive_ring, send_ring = layout->send_ring;
    int error = rte_eth_dev_adjust_nb_rx_tx_desc(queue->port, &receive_ring, &send_ring);
    if (error < 0)
        return error;
    queue->receive_pool = make_pool(queue, "receive", receive_ring, layout->receive_buffer);
    queue->send_pool = make_pool(queue, "send", send_ring, layout->send_buffer);
    if (queue->receive_pool == NULL || queue->send_pool == NULL)
        return -rte_errno;
    error = rte_eth_rx_queue_setup(queue->port, queue->index, receive_ring, node_of(queue->port), NULL,
                                   queue->receive_pool);
    if (error < 0 || !sends)
        return error;
    return rte_eth_tx_queue_setup(queue->port, queue->index, send_ring, node_of(queue->port), NULL);
}

/* Fills in the layout's number of zeroed queues. Even if it fails, the caller must close the port. */
int weir_open(uint16_t port, const struct weir_tuning *tuning, struct weir_queue *queues)
{
    const struct weir_layout *layout = &tuning->layout;
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port, &info);
    if (error < 0)
        return error;
    struct rte_eth_conf conf = {0};
    if (layout->queues > 1)
        spread_symmetrically(&conf, &info);
    if (!is_virtual(&info))
        conf.rxmode.mtu = layout->mtu;
    if (tuning->scatter)
        conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER;
    /* A tap sends nothing, but most NICs refuse to start without a queue for it. */
    bool sends = layout->send_buffer > 0 || !is_virtual(&info);
    error = rte_eth_dev_configure(port, layout->queues, sends ? layout->queues : 0, &conf);
    for (uint16_t index = 0; error == 0 && index < layout->queues; index++) {
        bool lends = strcmp(info.driver_name, "net_vhost") == 0;
        queues[index] = (struct weir_queue){.port = port, .index = index, .lends = lends};
        error = set_up_queue(&queues[index], layout, sends);
    }
    if (error == 0)
        error = rte_eth_dev_start(port);
    return -abs(error);
}

/* Returns 0 if the NIC has no such mode, and 1 if it is on. */
int weir_promiscuous(uint16_t port)
{
    int error = rte_eth_promiscuous_enable(port);
    return error == 0 ? 1 : error == -ENOTSUP ? 0 : -abs(error);
}

void weir_close(uint16_t port, const struct weir_queue *queues, size_t count)
{
    struct rte_eth_dev_info info;
    bool has_device = rte_eth_dev_info_get(port, &info) == 0;
    rte_eth_dev_stop(port);
    rte_eth_dev_close(port);
    if (has_device)
        rte_dev_remove(info.device);
    for (size_t i = 0; i < count; i++) {
        rte_mempool_free(queues[i].receive_pool);
        rte_mempool_free(queues[i].send_pool);
    }
}

void weir_mac(uint16_t port, uint8_t mac[RTE_ETHER_ADDR_LEN])
{
    struct rte_ether_addr address = {0};
    rte_eth_macaddr_get(port, &address);
    memcpy(mac, address.addr_bytes, RTE_ETHER_ADDR_LEN);
}

uint64_t weir_missed(uint16_t port)
{
    struct rte_eth_stats stats;
    return rte_eth_stats_get(port, &stats) == 0 ? stats.imissed + stats.ierrors : 0;
}

/* A driver that cannot tell counts as up. */
enum weir_link { WEIR_LINK_UP, WEIR_LINK_DOWN, WEIR_LINK_REMOVED } weir_link(uint16_t port)
{
    struct rte_eth_link link;
    if (rte_eth_dev_is_removed(port))
        return WEIR_LINK_REMOVED;
    bool is_down = rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_DOWN;
    return is_down ? WEIR_LINK_DOWN : WEIR_LINK_UP;
}

/* Where in a buffer the port's driver puts the host's time of arrival, or -1 if it does not. A NIC's
 * own stamps will not do, since each has its own clock. */
int weir_stamp_offset(uint16_t port)
{
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port, &info) != 0 || strcmp(info.driver_name, "net_pcap") != 0)
        return -1;
    return rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, NULL);
}

uint64_t weir_stamp(const struct rte_mbuf *buffer, int offset)
{
    return *RTE_MBUF_DYNFIELD(buffer, offset, const rte_mbuf_timestamp_t *);
}

size_t weir_receive(const struct weir_queue *queue, struct rte_mbuf *buffers[BURST],
                    struct weir_view views[BURST])
{
    size_t count = rte_eth_rx_burst(queue->port, queue->index, buffers, BURST);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *start = rte_pktmbuf_mtod(buffers[i], const uint8_t *);
        rte_prefetch0(start);
        views[i] = (struct weir_view){{start, buffers[i]->data_len}, buffers[i]->pkt_len};
    }
    return count;
}

/* Copies a frame of several buffers to `out`, which has room for its whole length. */
void weir_gather(const struct rte_mbuf *buffer, uint8_t *out)
{
    rte_pktmbuf_read(buffer, 0, buffer->pkt_len, out);
}

void weir_release(struct rte_mbuf **buffers, size_t count)
{
    /* Drivers give plain buffers of the queue's own pool, unless a frame takes several. */
    uint64_t oddities = count == 0;
    for (size_t i = 0; i < count; i++) {
        const struct rte_mbuf *buffer = buffers[i];
        oddities |= (buffer->nb_segs ^ 1) | (rte_mbuf_refcnt_read(buffer) ^ 1) |
                    ((uintptr_t)buffer->pool ^ (uintptr_t)buffers[0]->pool) |
                    (buffer->ol_flags & (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL));
    }
    if (oddities == 0)
        rte_mempool_put_bulk(buffers[0]->pool, (void **)buffers, count);
    else
        rte_pktmbuf_free_bulk(buffers, count);
}

static void keep_lent_memory(void *start, void *context)
{
    (void)start;
    (void)context;
}

/* Returns how many of the frames, at most BURST, the port took. Each fits the send buffer. */
size_t weir_send(const struct weir_queue *queue, const struct weir_frame *frames, size_t count)
{
    struct rte_mbuf *buffers[BURST];
    struct rte_mbuf_ext_shared_info lent = {.free_cb = keep_lent_memory};
    rte_mbuf_ext_refcnt_set(&lent, count + 1);
    if (rte_pktmbuf_alloc_bulk(queue->send_pool, buffers, count) != 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        struct weir_bytes head = frames[i].head, body = frames[i].body;
        if (queue->lends && head.length == 0) {
            rte_pktmbuf_attach_extbuf(buffers[i], (void *)body.start, RTE_BAD_IOVA, body.length, &lent);
        } else {
            uint8_t *start = rte_pktmbuf_mtod(buffers[i], uint8_t *);
            memcpy(start, head.start, head.length);
            memcpy(start + head.length, body.start, body.length);
        }
        buffers[i]->pkt_len = buffers[i]->data_len = head.length + body.length;
    }
    size_t sent = rte_eth_tx_burst(queue->port, queue->index, buffers, count);
    rte_pktmbuf_free_bulk(buffers + sent, count - sent);
    return sent;
}
