package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AnnotationFetch has a GitRepo fetched whenever its value changes.
const AnnotationFetch = "spokelet.io/fetch"

// GitRepo delivers what a Git repository holds to the clusters that its targets
// select. Its fields have the names of Rancher Fleet's.
//
// +kubebuilder:resource:path=gitrepos
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",message="a GitRepo's name has at most 63 characters, and no dot"
// +kubebuilder:printcolumn:name=Repo,type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name=Commit,type=string,JSONPath=`.status.commit`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.clusters.ready`
// +kubebuilder:printcolumn:name=Clusters,type=integer,JSONPath=`.status.clusters.total`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GitRepo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GitRepoSpec `json:"spec"`
	// +optional
	Status GitRepoStatus `json:"status,omitzero"`
}

// GitRepoSpec says what to fetch, and for whom. Secrets are in the GitRepo's namespace.
type GitRepoSpec struct {
	// Repo is the repository's URL.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Repo string `json:"repo"`
	// Branch is followed, unless Revision is set.
	// +optional
	Branch string `json:"branch,omitempty"`
	// Revision is a tag or a commit.
	// +optional
	Revision string `json:"revision,omitempty"`
	// Paths are folders or globs for them. The default is the top.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Paths []string `json:"paths,omitempty"`
	// Targets select a cluster if any of them does. The default is the group default.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Targets []Target `json:"targets,omitempty"`
	// TargetNamespace is forced on all objects.
	// +optional
	TargetNamespace string `json:"targetNamespace,omitempty"`

	// ClientSecretName names the credentials for Repo.
	// +optional
	ClientSecretName string `json:"clientSecretName,omitempty"`
	// HelmSecretName names the credentials for the chart URLs that HelmRepoURLRegex matches.
	// +optional
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// +optional
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`
	// CABundle is PEM, trusted besides the system's roots.
	// +optional
	CABundle []byte `json:"caBundle,omitempty"`
	// WebhookSecret names the Secret that signs the webhook's requests.
	// +optional
	WebhookSecret string `json:"webhookSecret,omitempty"`

	// Paused stops fetching, and leaves the works as they are.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// ForceSyncGeneration has the repository fetched and read again whenever it changes.
	// +optional
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// KeepResources leaves every object on a cluster when it is no longer delivered.
	// +optional
	KeepResources bool `json:"keepResources,omitempty"`
	// PollingInterval is 15s by default, and no less than 1s.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="give a duration such as 30s or 5m"
	PollingInterval *metav1.Duration `json:"pollingInterval,omitempty"`
	// +optional
	DisablePolling bool `json:"disablePolling,omitempty"`

	FleetOnly `json:",inline"`
}

// FleetOnly has the fields of Fleet's GitRepo that Spokelet lacks. They are
// declared so that the API server cannot drop them in silence. Those that narrow
// what is delivered are refused, and the others are named in the status.
type FleetOnly struct {
	// +optional
	// +kubebuilder:validation:XValidation:rule="size(self) == 0",message="serviceAccount is not supported: objects are written with the agent's own rights; remove the field if that is what you want"
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// +optional
	// +kubebuilder:validation:XValidation:rule="size(self) == 0",message="bundles is not supported: list the folders in paths"
	Bundles []runtime.RawExtension `json:"bundles,omitempty"`
	// +optional
	HelmSecretNameForPaths string `json:"helmSecretNameForPaths,omitempty"`
	// +optional
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// +optional
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// +optional
	CorrectDrift *runtime.RawExtension `json:"correctDrift,omitempty"`
	// +optional
	OCIRegistrySecret string `json:"ociRegistrySecret,omitempty"`
	// +optional
	ImageScanInterval string `json:"imageScanInterval,omitempty"`
	// +optional
	ImageScanCommit *runtime.RawExtension `json:"imageScanCommit,omitempty"`
}

// GitRepoStatus says how far the latest commit has come.
type GitRepoStatus struct {
	RolloutStatus `json:",inline"`

	// Commit is the last one fetched.
	// +optional
	Commit string `json:"commit,omitempty"`
	// AppliedCommit is the last one that every cluster but the stale ones had applied.
	// +optional
	AppliedCommit string `json:"appliedCommit,omitempty"`
	// LastPoll is when the Git server last answered. While nothing else changes, it lags by up to five minutes.
	// +optional
	LastPoll *metav1.Time `json:"lastPoll,omitempty"`
}
