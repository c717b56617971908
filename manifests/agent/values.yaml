# The name of this cluster on the hub.
clusterName: ""
# The image that holds spokelet. There is no public one.
image: ""
# Install all but the pods, for an agent that you run yourself.
external: false

proxy:
  # Keep a tunnel open to the hub's gateway.
  tunnel: true
  # Also serve on this TLS port of the pod. Exposing it is up to you.
  port: 0
  # The IP address and port at which the hub can reach that port.
  advertise: ""

# The bootstrap credential, from `spokectl get token`. Without a token, the
# Secret bootstrap-hub-kubeconfig is yours to provide.
hub:
  server: ""
  token: ""
  # The hub's CA, as base64 of PEM. Without it the system's roots are trusted.
  caData: ""
