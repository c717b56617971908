package auth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

const (
	// reviewLife is how long a success is cached, and so how long a revoked token or right may still work.
	reviewLife  = 10 * time.Second
	reviewsKept = 1024
	// reviewsAtOnce keeps a flood of invalid tokens from using up the client's requests.
	reviewsAtOnce = 8
)

var (
	tokenReviews = kube.Type[*authenticationv1.TokenReview]{
		Group: authenticationv1.GroupName, Version: "v1", Kind: "TokenReview", Resource: "tokenreviews",
	}
	accessReviews = kube.Type[*authorizationv1.SubjectAccessReview]{
		Group: authorizationv1.GroupName, Version: "v1", Kind: "SubjectAccessReview", Resource: "subjectaccessreviews",
	}
)

// Reviewer asks an API server to authenticate and authorize callers. It caches
// a success briefly and never caches a failure, so a new right works at once.
type Reviewer struct {
	client         *kube.Client
	slots          *semaphore.Weighted
	tokens, rights *cache.LRUExpireCache
}

// NewReviewer returns a Reviewer that asks the server of client.
func NewReviewer(client *kube.Client) *Reviewer {
	return &Reviewer{
		client: client, slots: semaphore.NewWeighted(reviewsAtOnce),
		tokens: cache.NewLRUExpireCache(reviewsKept), rights: cache.NewLRUExpireCache(reviewsKept),
	}
}

// AuthenticateToken is authenticator.Token, by TokenReview.
func (r *Reviewer) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	key := sha256.Sum256([]byte(token))
	if known, ok := r.tokens.Get(key); ok {
		return &authenticator.Response{User: known.(user.Info)}, true, nil
	}
	spec := authenticationv1.TokenReviewSpec{Token: token}
	review, err := submit(ctx, r, tokenReviews, &authenticationv1.TokenReview{Spec: spec})
	if err != nil {
		return nil, false, err
	}
	if !review.Status.Authenticated {
		return nil, false, errors.New("the cluster rejects the token: " + review.Status.Error)
	}
	found := review.Status.User
	caller := &user.DefaultInfo{
		Name: found.Username, UID: found.UID, Groups: found.Groups, Extra: convertExtra[[]string](found.Extra),
	}
	r.tokens.Add(key, caller, reviewLife)
	return &authenticator.Response{User: caller}, true, nil
}

// Authorize is an authorizer.AuthorizerFunc, by SubjectAccessReview.
func (r *Reviewer) Authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	caller := a.GetUser()
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(),
		Extra: convertExtra[authorizationv1.ExtraValue](caller.GetExtra()),
	}
	if a.IsResourceRequest() {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: a.GetVerb(), Group: a.GetAPIGroup(), Version: a.GetAPIVersion(), Resource: a.GetResource(),
			Subresource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
		}
	} else {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: a.GetVerb(), Path: a.GetPath()}
	}
	question, err := json.Marshal(spec)
	if err != nil {
		return authorizer.DecisionDeny, "", err
	}
	key := sha256.Sum256(question)
	if _, ok := r.rights.Get(key); ok {
		return authorizer.DecisionAllow, "", nil
	}
	review, err := submit(ctx, r, accessReviews, &authorizationv1.SubjectAccessReview{Spec: spec})
	if err != nil {
		return authorizer.DecisionDeny, "", err
	}
	if !review.Status.Allowed {
		return authorizer.DecisionDeny, "that takes the right to " + right(a), nil
	}
	r.rights.Add(key, nil, reviewLife)
	return authorizer.DecisionAllow, "", nil
}

func right(a authorizer.Attributes) string {
	if !a.IsResourceRequest() {
		return a.GetVerb() + " the non-resource URL " + a.GetPath()
	}
	return fmt.Sprintf("%s %s/%s of %q", a.GetVerb(), a.GetResource(), a.GetSubresource(), a.GetName())
}

func submit[T kube.Object](ctx context.Context, r *Reviewer, kind kube.Type[T], review T) (T, error) {
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return review, err
	}
	defer r.slots.Release(1)
	return kind.On(r.client).Create(ctx, review)
}

func convertExtra[To, From ~[]string](extra map[string]From) map[string]To {
	converted := make(map[string]To, len(extra))
	for key, values := range extra {
		converted[key] = To(values)
	}
	return converted
}
