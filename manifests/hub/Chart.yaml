apiVersion: v2
name: spokelet-hub
description: The hub of a Spokelet fleet
version: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
