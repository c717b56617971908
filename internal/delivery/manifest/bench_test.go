package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkDecode(b *testing.B) {
	const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-%d
  labels: &labels {app: web, tier: front}
spec:
  replicas: 3
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
      - name: web
        image: example.com/web:1.2.3
        ports: [{containerPort: 8080}]
`
	repeat := func(format string, count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	for name, text := range map[string]string{
		"1 object":     repeat(deployment, 1),
		"5000 objects": repeat(deployment, 5000),
		"100000 keys":  configMap("a") + "data:\n" + repeat("  key%d: value\n", 100_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := Decode("f", strings.NewReader(text))
				require.NoError(b, err)
			}
		})
	}
}
