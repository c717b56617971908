# The name of this cluster on the hub.
clusterName: ""
# The image that holds spokelet. There is no public one.
image: ""
# Install all but the pods, for an agent that you run yourself.
external: false

# The bootstrap credential, from `spokectl get token`. Without a token, the
# Secret bootstrap-hub-kubeconfig is yours to provide.
hub:
  server: ""
  token: ""
  # The hub's CA, as base64 of PEM. Without it the system's roots are trusted.
  caData: ""
