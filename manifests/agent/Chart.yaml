apiVersion: v2
name: spokelet
description: The Spokelet agent of one managed cluster
version: 0.1.0
# Server-side apply is stable from 1.22.
kubeVersion: ">=1.22.0-0"
