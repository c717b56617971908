# The image that holds spokelet-hub. There is no public one.
image: ""
# Install all but the pods, for a spokelet-hub that you run yourself.
external: false

gateway:
  # With external, the host at which the hub's API server reaches
  # `spokelet-hub --gateway-addr`. Without one there is no gateway.
  host: ""
  port: 8443
  # CIDR ranges in which the gateway's pods may dial an agent's TLS port.
  agentNetworks: []
