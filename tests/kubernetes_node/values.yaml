# What any release needs on this small node.
image: weir-kubernetes-test:weir
imagePullPolicy: Never
etcd: {image: "weir-kubernetes-test:etcd"}
sensor:
  resources: {requests: {cpu: 100m, memory: 128Mi}}
balancer:
  resources: {requests: {cpu: 100m}}
# Waiting for a core counts as load, so on a busy host a sensor would shed work that it has time for.
config: {sensor: {overload: {shed: []}}}
