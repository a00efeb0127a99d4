"""Stands in for Prometheus and its adapter: serves a controller's `weir_sensors_wanted` as an external metric."""

import http.client
import json
import re
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GROUP, VERSION, METRIC = "external.metrics.k8s.io", "v1beta1", "weir_sensors_wanted"
API = f"{GROUP}/{VERSION}"


def sensors_wanted(node, controller):
    connection = http.client.HTTPConnection(controller, 9310, timeout=10)
    with node.network():
        connection.request("GET", "/metrics")
    return re.search(rf"^{METRIC} (\d+)$", connection.getresponse().read().decode(), re.MULTILINE)[1]


@contextmanager
def external_metrics(node, controller):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if METRIC in self.path:
                item = {"metricName": METRIC, "value": sensors_wanted(node, controller)}
                answer = {"kind": "ExternalMetricValueList", "apiVersion": API, "items": [item]}
            elif self.path.split("?")[0] == f"/apis/{API}":
                resource = {"name": METRIC, "namespaced": True, "kind": "ExternalMetricValueList", "verbs": ["get"]}
                answer = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": API, "resources": [resource]}
            else:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    tls, pki = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), node.state / "etc" / "pki"
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    with node.network():
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    node.create("v1", "Service", "adapter", spec={"type": "ExternalName", "externalName": "localhost"})
    service = {"namespace": "default", "name": "adapter", "port": server.server_port}
    spec = {"group": GROUP, "version": VERSION, "service": service, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    node.create("apiregistration.k8s.io/v1", "APIService", f"{VERSION}.{GROUP}", spec=spec)
    try:
        yield
    finally:
        node.run("kubectl", "delete", f"apiservice/{VERSION}.{GROUP}")
        server.shutdown()
        server.server_close()
