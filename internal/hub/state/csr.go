package state

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/apis/ocm"
	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
	"github.com/spokelet/spokelet/pkg/auth"
)

// maxProofBytes limits the proof of a client id that the hub keeps in memory. Every valid proof is shorter.
const maxProofBytes = 128

// CSRType reads CertificateSigningRequests as CSR.
var CSRType = kube.As[*CSR](kube.CSRs)

// CSR is the part of a CertificateSigningRequest that the hub keeps in memory. Anyone with a join token can submit a
// large CSR, so each one is validated and trimmed while it is decoded. Never write a CSR back with an update, which
// would drop the trimmed fields.
type CSR struct {
	certificatesv1.CertificateSigningRequest
	auth.Screening
}

// PageSize keeps a list from holding many untrimmed CSRs at once.
func (*CSR) PageSize() int { return 25 }

// UnmarshalJSON decodes, screens and trims a CertificateSigningRequest.
func (c *CSR) UnmarshalJSON(data []byte) error {
	var read struct {
		Metadata struct {
			Name              string      `json:"name"`
			UID               types.UID   `json:"uid"`
			ResourceVersion   string      `json:"resourceVersion"`
			CreationTimestamp metav1.Time `json:"creationTimestamp"`
			Labels            struct {
				Cluster *string `json:"open-cluster-management.io/cluster-name"`
				AddOn   *string `json:"open-cluster-management.io/addon-name"`
			} `json:"labels"`
			Annotations struct {
				Proof       string `json:"spokelet.io/client-proof"`
				Certificate string `json:"spokelet.io/certificate"`
			} `json:"annotations"`
		} `json:"metadata"`
		Spec   certificatesv1.CertificateSigningRequestSpec   `json:"spec"`
		Status certificatesv1.CertificateSigningRequestStatus `json:"status"`
	}
	if err := kube.Unmarshal(data, &read); err != nil {
		return err
	}
	meta := read.Metadata
	*c = CSR{}
	c.Name, c.UID, c.ResourceVersion = meta.Name, meta.UID, meta.ResourceVersion
	c.CreationTimestamp, c.Spec, c.Status = meta.CreationTimestamp, read.Spec, read.Status
	c.Labels = map[string]string{}
	if meta.Labels.Cluster != nil {
		c.Labels[clusterv1.ClusterNameLabelKey] = *meta.Labels.Cluster
	}
	if meta.Labels.AddOn != nil {
		c.Labels[ocm.LabelAddOn] = *meta.Labels.AddOn
	}
	c.Annotations = map[string]string{v1alpha1.AnnotationCertificate: meta.Annotations.Certificate}
	c.Screening = auth.Screen(&c.CertificateSigningRequest)

	c.Annotations = nil
	c.Spec = certificatesv1.CertificateSigningRequestSpec{SignerName: read.Spec.SignerName}
	switch {
	case c.Request != nil:
		c.Spec.Username, c.Spec.Groups = read.Spec.Username, read.Spec.Groups
		c.Spec.Extra = map[string]certificatesv1.ExtraValue{user.CredentialIDKey: read.Spec.Extra[user.CredentialIDKey]}
		// The proof is a signature of the PEM request, which nothing else needs once it is parsed.
		if proof := meta.Annotations.Proof; proof != "" && len(proof) <= maxProofBytes {
			c.Annotations, c.Spec.Request = map[string]string{v1alpha1.AnnotationClientProof: proof}, read.Spec.Request
		}
	case c.Submitter != "":
		c.Status.Certificate = nil
	default:
		c.Labels, c.Status = nil, certificatesv1.CertificateSigningRequestStatus{}
	}
	return nil
}

// CSRs watches all CSRs. It cannot use a label selector, because whoever submits a CSR can leave the labels out.
func (h *Hub) CSRs() *Shared[*CSR] { return Watch(h, CSRType, kube.Selector{}) }

// AnswerCSR approves or denies a CSR, provided that it has not changed since it was read.
func (h *Hub) AnswerCSR(
	ctx context.Context, csr *certificatesv1.CertificateSigningRequest,
	verdict certificatesv1.RequestConditionType, reason, message string,
) (*CSR, error) {
	patch := append(kube.AtVersion(csr.ResourceVersion), kube.Operation{
		Op: "add", Path: "/status/conditions", Value: auth.WithVerdict(csr, verdict, reason, message).Status.Conditions,
	})
	answered, err := CSRType.On(h.Client).Patch(ctx, csr.Name, types.JSONPatchType, patch, "approval")
	if err != nil {
		return nil, fmt.Errorf("answer CSR %s: %w", csr.Name, err)
	}
	h.Log.Info("answered CSR", zap.String("cluster", csr.Labels[clusterv1.ClusterNameLabelKey]),
		zap.String("csr", csr.Name), zap.String("verdict", string(verdict)), zap.String("reason", reason))
	return answered, nil
}
