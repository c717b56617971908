package bundle

import (
	"github.com/spokelet/spokelet/internal/platform/task"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

// GroupPicks is the task that finds, for each of a Request's Paths, the targets in its
// fleet.yaml that go by a group. The hub must know them to tell that one was deleted.
var GroupPicks = task.Kind[Request, map[string][]v1alpha1.Target]{Name: "group-picks"}
