package auth

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

const (
	minClientID = 16
	// clientIDRounds makes guessing slow. Whoever has a join token can read the public key, and test ids against it.
	clientIDRounds = 600_000
)

// compact is an encoding in which a 32-byte key fits in a label's value.
var compact = base32.StdEncoding.WithPadding(base32.NoPadding)

// clientKey derives a key pair from a client id. The id is a secret that an operator gives to both the hub and a
// cluster, so that the hub can approve the cluster's CSR on its own. The hub stores only the public key.
func clientKey(id string) (ed25519.PrivateKey, error) {
	if id = strings.TrimSpace(id); len(id) < minClientID {
		return nil, fmt.Errorf("a client id admits a cluster, so it must be hard to guess: "+
			"use %d characters or more, such as a random UUID", minClientID)
	}
	seed, err := pbkdf2.Key(sha256.New, id, []byte(v1alpha1.LabelClientKey), clientIDRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// ClientKey returns the value of v1alpha1.LabelClientKey for a client id.
func ClientKey(id string) (string, error) {
	key, err := clientKey(id)
	if err != nil {
		return "", err
	}
	return compact.EncodeToString(key[ed25519.SeedSize:]), nil
}

// ProveClientID signs csr's request with the id. Others can read the CSR, but
// the signature is not valid for any other key or name.
func ProveClientID(csr *certificatesv1.CertificateSigningRequest, id string) error {
	key, err := clientKey(id)
	if err != nil {
		return err
	}
	proof := compact.EncodeToString(ed25519.Sign(key, csr.Spec.Request))
	csr.Annotations = map[string]string{v1alpha1.AnnotationClientProof: proof}
	return nil
}

// HasClientID reports whether the requester has proven the cluster's client id.
func (r Request) HasClientID(cluster *clusterv1.ManagedCluster) bool {
	key, _ := compact.DecodeString(cluster.Labels[v1alpha1.LabelClientKey])
	proof, _ := compact.DecodeString(r.CSR.Annotations[v1alpha1.AnnotationClientProof])
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, r.CSR.Spec.Request, proof)
}
