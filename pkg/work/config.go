package work

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
)

// config is what a work's manifestConfigs say of one object.
type config struct {
	strategy   *workv1.UpdateStrategy
	feedback   []workv1.FeedbackRule
	conditions []workv1.ConditionRule
}

// configFor takes each setting from the first option that matches and has it.
// feedbackScrapeType needs none: every object is watched.
func configFor(options []workv1.ManifestConfigOption, id objectID) config {
	var c config
	for i := range options {
		option := &options[i]
		target := &option.ResourceIdentifier
		if target.Group != id.group || target.Resource != id.resource || !glob(target.Name, id.name) ||
			id.namespace != "" && !glob(target.Namespace, id.namespace) {
			continue
		}
		c.strategy = cmp.Or(c.strategy, option.UpdateStrategy)
		if len(c.feedback) == 0 {
			c.feedback = option.FeedbackRules
		}
		if len(c.conditions) == 0 {
			c.conditions = option.ConditionRules
		}
	}
	return c
}

var onlyStars = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`)

// glob matches a pattern in which * alone is special.
func glob(pattern, name string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == name
	}
	matched, _ := path.Match(onlyStars.Replace(pattern), name) // escaped, so well-formed
	return matched
}

func (c config) is(strategy workv1.UpdateStrategyType) bool {
	return c.strategy != nil && c.strategy.Type == strategy
}

func (c config) hasRules() bool { return len(c.feedback)+len(c.conditions) > 0 }

// serverSide returns the settings of the ServerSideApply strategy, or nil under another.
func (c config) serverSide() *workv1.ServerSideApplyConfig {
	if !c.is(workv1.UpdateStrategyTypeServerSideApply) {
		return nil
	}
	return cmp.Or(c.strategy.ServerSideApply, &workv1.ServerSideApplyConfig{})
}

// executorOf returns the user that a work acts as, or "" for the agent itself.
func executorOf(spec *workv1.ManifestWorkSpec) (string, error) {
	if spec.Executor == nil {
		return "", nil
	}
	subject := spec.Executor.Subject
	if account := subject.ServiceAccount; subject.Type == workv1.ExecutorSubjectTypeServiceAccount && account != nil && account.Namespace != "" && account.Name != "" {
		return "system:serviceaccount:" + account.Namespace + ":" + account.Name, nil
	}
	return "", errors.New("spec.executor names no ServiceAccount: set subject.serviceAccount's namespace and name")
}

// stage orders the objects of a work. Those of one stage are written together,
// after all of the stages before it; removal goes the other way.
type stage int

const (
	stageContainers stage = iota
	stagePrerequisites
	stageBindings
	stageWorkloads
	stageExtensions
	stageCustom
	stages
)

const crdGroup = "apiextensions.k8s.io"

func stageOf(kind schema.GroupKind) stage {
	switch kind.Group {
	case crdGroup:
		return stageContainers
	case "":
		switch kind.Kind {
		case "Namespace":
			return stageContainers
		case "Pod", "ReplicationController":
			return stageWorkloads
		}
		return stagePrerequisites
	case "rbac.authorization.k8s.io":
		if strings.HasSuffix(kind.Kind, "Binding") {
			return stageBindings
		}
		return stagePrerequisites
	case "scheduling.k8s.io", "storage.k8s.io", "node.k8s.io", "networking.k8s.io", "policy":
		return stagePrerequisites
	case "apps", "batch", "autoscaling":
		return stageWorkloads
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return stageExtensions
	}
	return stageCustom
}

// isContainer reports an object whose deletion takes others with it.
func isContainer(id objectID) bool {
	return id.group == crdGroup || id.group == "" && id.resource == "namespaces"
}
