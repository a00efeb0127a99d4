apiVersion: v2
name: weir
description: A cluster network intrusion detection system
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
