// Package manifests embeds the Helm charts. Everything that Spokelet installs is defined in them.
package manifests

import "embed"

//go:generate sh generate.sh

// Charts holds the folders hub, agent and gce.
//
//go:embed all:hub all:agent all:gce
var Charts embed.FS
