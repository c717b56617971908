// Package unfetched names the links that a checkout writes in place of what it
// does not fetch. No checkout has a .git, so they lead nowhere, and reading one fails.
package unfetched

// The links' targets.
const (
	Submodule = ".git/submodules are not fetched"
	LFS       = ".git/files in Git LFS are not fetched"
)
