package v1alpha1

// AnnotationFromStock is on an AppliedManifestWork whose objects may still have
// a stock agent's ownerReferences. Its value is the hub hash of the agent that
// is to take it over, which removes the annotation after them.
const AnnotationFromStock = "spokelet.io/from-stock"
