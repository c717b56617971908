package bundle

import (
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// GroupPicks is the task that returns, for each of a Request's Paths, the targets in its fleet.yaml that select
// clusters by group. The hub needs them to notice when such a group has been deleted.
var GroupPicks = task.Kind[Request, map[string][]v1alpha1.Target]{Name: "group-picks"}
