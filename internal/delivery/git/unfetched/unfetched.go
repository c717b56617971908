// Package unfetched names the symbolic links that a checkout writes in place of
// submodules and Git LFS files, which it does not fetch. A checkout has no .git
// folder, so these links dangle and reading one fails.
package unfetched

// The targets of the symbolic links.
const (
	Submodule = ".git/submodules are not fetched"
	LFS       = ".git/files in Git LFS are not fetched"
)
