package fakegce

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDescriptionRefusesWhatDepartsFromIt(t *testing.T) {
	described, err := loadDescription()
	require.NoError(t, err)
	instance := described.Resources["instances"].Methods["insert"].Request
	require.NoError(t,
		described.checkJSON(instance, []byte(`{"name": "a", "id": "1", "labels": {"k": "v"}, "disks": [{"boot": true}]}`)))
	for body, want := range map[string]string{
		`{"title": "a"}`:               "Instance.title is not described",
		`{"name": "A"}`:                "Instance.name cannot be A",
		`{"id": 1}`:                    "Instance.id cannot be 1",
		`{"id": "x"}`:                  "Instance.id cannot be x",
		`{"status": "UP"}`:             "Instance.status cannot be UP",
		`{"disks": [{"boot": "yes"}]}`: "Instance.disks[].boot cannot be yes",
	} {
		assert.EqualError(t, described.checkJSON(instance, []byte(body)), want)
	}
}
