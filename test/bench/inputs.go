package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"sigs.k8s.io/yaml"
)

// source makes the manifests of one work. They depend on its name and
// generation alone, so every subject and every run gets the same.
type source struct {
	batch, work string
	random      *rand.ChaCha8
}

func newSource(batch, work string, generation int64) source {
	return source{batch, work, rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%s/%d", work, generation)))}
}

// noise returns text that compresses no further than base64 does.
func (s source) noise(length int) string {
	data := make([]byte, length)
	_, _ = s.random.Read(data) // It never fails.
	return base64.RawStdEncoding.EncodeToString(data)[:length]
}

// object completes body with its type and metadata.
func (s source) object(apiVersion, kind, namespace, name string, body fields) (m manifest) {
	metadata := fields{"name": name, "labels": fields{batchLabel: s.batch}}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	body["apiVersion"], body["kind"], body["metadata"] = apiVersion, kind, metadata
	must(json.Unmarshal(encode(body), &m))
	return m
}

// parse reads YAML, after filling in its verbs.
func parse(format string, args ...any) (body fields) {
	must(yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &body))
	return body
}

// configMaps fills each work with n ConfigMaps of 1 KB.
func configMaps(n int) contents {
	return func(s source) []manifest {
		manifests := make([]manifest, n)
		for i := range manifests {
			manifests[i] = s.object("v1", "ConfigMap", namespace, fmt.Sprintf("%s-%d", s.work, i),
				fields{"data": fields{"value": s.noise(1024)}})
		}
		return manifests
	}
}

const inputGroup = "bench.spokelet.io"

func (s source) crd(kind, plural string, schema fields) manifest {
	return s.object(
		"apiextensions.k8s.io/v1",
		"CustomResourceDefinition",
		"",
		plural+"."+inputGroup,
		fields{"spec": fields{
			"group": inputGroup, "scope": "Namespaced", "names": fields{"kind": kind, "plural": plural},
			"versions": []fields{{
				"name": "v1", "served": true, "storage": true,
				"subresources": fields{"status": fields{}}, "schema": fields{"openAPIV3Schema": schema},
			}},
		}},
	)
}

// widgetCRD is on every cluster from the start.
func widgetCRD() manifest {
	return source{batch: "set-up"}.crd("Widget", "widgets", parse(`
type: object
properties:
  status: {type: object, properties: {phase: {type: string}}}
  spec:
    type: object
    properties:
      mode: {type: string, default: steady}
      parts:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items: {type: object, required: [name], properties: {name: {type: string}, size: {type: integer}, key: {type: string}}}`))
}
