package main

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokelet/spokelet/internal/platform/kube"
)

// batchLabel is on every work and delivered object, with the name of its batch.
const batchLabel = "bench.spokelet.io/batch"

// manifest is an encoded object, with what it takes to find it.
type manifest struct {
	metav1.TypeMeta
	Metadata kube.Meta `json:"metadata"`
	body     json.RawMessage
}

func (m manifest) MarshalJSON() ([]byte, error) { return m.body.MarshalJSON() }

func (m *manifest) UnmarshalJSON(data []byte) error {
	type head manifest
	m.body = append(json.RawMessage(nil), data...)
	return kube.Unmarshal(data, (*head)(m))
}

// encoded is written as body, and read as no more than its identity.
type encoded struct {
	identity `json:"metadata"`
	body     json.RawMessage
}

type identity struct {
	kube.Meta
	UID types.UID `json:"uid"`
}

func (e *encoded) MarshalJSON() ([]byte, error) { return e.body.MarshalJSON() }

// FromMetadata lets the server answer in protobuf.
func (*encoded) FromMetadata(m *metav1.ObjectMeta) *encoded {
	return &encoded{
		identity: identity{kube.Meta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}, m.UID},
	}
}

// work is an input: a ManifestWork, encoded before any clock starts.
type work struct {
	name      string
	manifests []manifest
	body      json.RawMessage
}

// batch is works that are written together, as they are at one generation.
type batch struct {
	name       string
	generation int64
	works      []work

	contents contents
	configs  []workv1.ManifestConfigOption
}

// contents returns the manifests of one work of a batch.
type contents func(source) []manifest

// newBatch returns the first generation of some works.
func newBatch(name string, works int, contents contents, configs ...workv1.ManifestConfigOption) *batch {
	b := &batch{name: name, generation: 1, works: make([]work, works), contents: contents, configs: configs}
	for i := range b.works {
		b.revise(i, 1)
	}
	return b
}

// next returns the same works with other contents.
func (b *batch) next() *batch {
	next := *b
	next.generation, next.works = b.generation+1, make([]work, len(b.works))
	for i := range next.works {
		next.revise(i, next.generation)
	}
	return &next
}

// nextOf changes one work of b, and returns a batch of that work alone.
func (b *batch) nextOf(i int) *batch {
	one := *b
	one.generation, one.works = b.generation+1, b.works[i:i+1]
	b.revise(i, one.generation)
	return &one
}

func (b *batch) revise(i int, generation int64) {
	name := fmt.Sprintf("%s-%04d", b.name, i)
	manifests := b.contents(newSource(b.name, name, generation))
	b.works[i] = work{name: name, manifests: manifests, body: encode(fields{
		"apiVersion": workv1.GroupVersion.String(), "kind": kube.ManifestWorks.Kind,
		"metadata": fields{"name": name, "labels": fields{batchLabel: b.name}},
		"spec": struct {
			Workload fields                        `json:"workload"`
			Configs  []workv1.ManifestConfigOption `json:"manifestConfigs,omitempty"`
		}{fields{"manifests": manifests}, b.configs},
	})}
}

func (b *batch) manifests() (all []manifest) {
	for _, w := range b.works {
		all = append(all, w.manifests...)
	}
	return all
}

// fields is a JSON object.
type fields = map[string]any

// encode is for values that this program builds, so a failure is a bug.
func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	must(err)
	return data
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
