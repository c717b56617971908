# The image that holds spokelet-hub. There is no public one.
image: ""
# Install all but the pods, for a spokelet-hub that you run yourself.
external: false
