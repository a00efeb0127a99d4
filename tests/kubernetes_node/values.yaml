# What any release needs on this small node.
image: weir-kubernetes-test:weir
imagePullPolicy: Never
etcd: {image: "weir-kubernetes-test:etcd"}
sensor:
  resources: {requests: {cpu: 100m, memory: 128Mi}}
balancer:
  resources: {requests: {cpu: 100m}}
