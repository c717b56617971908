package v1alpha1

// AnnotationFromStock marks an AppliedManifestWork whose objects may still have the ownerReferences that a stock
// agent gave them. Its value is the hub hash of the agent that should take the work over. That agent removes the
// ownerReferences first, and then this annotation.
const AnnotationFromStock = "spokelet.io/from-stock"
