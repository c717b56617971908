apiVersion: v2
name: spokelet-gce
description: Creates clusters on Google Compute Engine that join a Spokelet hub
version: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
